import asyncio
import math
import time
from collections.abc import Mapping
from typing import Any, Literal, get_args

from queuescaler.backpressure import metrics
from queuescaler.backpressure.bound import FULL_FOR, Bound, Priority
from queuescaler.backpressure.keys import beside, check_client
from queuescaler.backpressure.message import KEY_FIELD
from queuescaler.queues.redis.connections import Client

WhenFull = Literal["block", "reject", "drop_oldest"]
Value = bytes | str | int | float

# Dropping reads the cursor in the same script, so that no entry can be delivered in between.
_SEND = """
local group, key_ms, drop, max_age_ms = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local sent = KEYS[2] and redis.call('GET', KEYS[2])
if sent then return {sent, 0, 1} end
local id, dropped = redis.call('XADD', KEYS[1], '*', unpack(ARGV, 5)), 0
if KEYS[2] then redis.call('SET', KEYS[2], id, 'PX', key_ms) end
for _, info in ipairs(drop >= 0 and redis.call('XINFO', 'GROUPS', KEYS[1]) or {}) do
  if info[2] == group then
    local too_old = tonumber(string.match(id, '%d+')) - max_age_ms
    while dropped < 100 do
      local oldest = redis.call('XRANGE', KEYS[1], '(' .. info[8], '(' .. id, 'COUNT', 1)[1]
      if not oldest or (dropped >= drop and tonumber(string.match(oldest[1], '%d+')) >= too_old) then break end
      dropped = dropped + redis.call('XDEL', KEYS[1], oldest[1])
    end
  end
end
return {id, dropped, 0}
"""


class Producer:
    """Adds messages to a stream, of which at most `max_waiting` may wait, or none for longer than `max_age` seconds."""

    def __init__(
        self,
        redis: Client,
        stream: str,
        group: str,
        *,
        max_waiting: float = math.inf,
        max_age: float = math.inf,
        when_full: WhenFull = "reject",
        block_for: float = 30,
        remember_keys_for: float = 3600,
    ) -> None:
        check_client(redis)
        if math.isinf(min(max_waiting, max_age)) or not (max_waiting >= 1 and max_age > 0):
            raise ValueError("give a max_waiting of at least 1, a max_age above 0, or both")
        if when_full not in get_args(WhenFull):
            raise ValueError(f"when_full must be one of {get_args(WhenFull)}")
        if remember_keys_for < 1:
            raise ValueError("remember_keys_for must be at least a second")
        self._redis, self._stream, self._group, self._when_full = redis, stream, group, when_full
        self._block_for, self._key_ms = block_for, round(1000 * remember_keys_for)
        self._max_age_ms = round(1000 * min(max_age, 1e12))
        self._bound = Bound(redis, stream, group, max_waiting, max_age)
        self._script = redis.register_script(_SEND)
        self._accepted = metrics.ACCEPTED.labels(stream)

    async def send(
        self, fields: Mapping[str, Value], *, priority: Priority = Priority.HIGH, key: str | None = None
    ) -> bytes:
        """Returns the entry's id, which is the earlier one's if `key` was sent before. Raises QueueFullError."""
        if not fields:
            raise ValueError("a message needs at least one field")
        give_up_at = time.monotonic() + self._block_for if self._when_full == "block" else -math.inf
        while not await self._bound.has_room(priority):
            if self._when_full == "drop_oldest" and priority is Priority.HIGH:  # a lesser one evicts nothing
                return await self._add(fields, key, make_room=True)
            if key is not None and (sent := await self._redis.get(self._sent_key(key))):
                metrics.DUPLICATES.labels(self._stream).inc()
                return bytes(sent)  # type: ignore[arg-type]
            if time.monotonic() >= give_up_at:
                metrics.SHED.labels(self._stream).inc()
                raise self._bound.refusal(priority)
            await asyncio.sleep(FULL_FOR)
        return await self._add(fields, key, make_room=False)

    async def _add(self, fields: Any, key: str | None, *, make_room: bool) -> bytes:
        self._bound.take()
        drop = min(self._bound.excess(), 2) if make_room else -1
        self._bound.waiting -= max(drop, 0)
        self._bound.sending += 1
        try:
            if key is None and not make_room:
                entry_id: Any = await self._redis.xadd(self._stream, fields)
                duplicate = False
            else:
                entry_id, duplicate = await self._run_script(fields, key, drop)
        finally:
            self._bound.sending -= 1
        (metrics.DUPLICATES.labels(self._stream) if duplicate else self._accepted).inc()
        return bytes(entry_id)

    async def _run_script(self, fields: Mapping[Any, Value], key: str | None, drop: int) -> tuple[bytes, bool]:
        keys = [self._stream]
        if key is not None:
            keys, fields = [*keys, self._sent_key(key)], {**fields, KEY_FIELD: key}
        pairs = (part for pair in fields.items() for part in pair)
        entry_id, dropped, duplicate = await self._script(
            keys, [self._group, self._key_ms, drop, self._max_age_ms, *pairs]
        )
        metrics.DROPPED.labels(self._stream).inc(dropped)
        return entry_id, bool(duplicate)

    def _sent_key(self, key: str) -> str:
        return beside(self._stream, f"sent:{key}")
