"""A send: it is added, made to wait or refused, by whether the stream has room."""

import asyncio
import logging
import math
import time
from collections.abc import Mapping
from typing import Any, Literal, get_args

from queuescaler.backpressure import metrics
from queuescaler.backpressure.link import REDIS_FAILURES, AddingScript, Client, Link, is_permanent
from queuescaler.backpressure.producer.bound import FULL_FOR, Bound, Priority
from queuescaler.backpressure.producer.eviction import Eviction
from queuescaler.backpressure.retention import Retention
from queuescaler.backpressure.schema import KEY_FIELD, sent_key

WhenFull = Literal["block", "reject", "drop_oldest"]
Value = bytes | str | int | float

log = logging.getLogger(__name__)

_ADD_ONCE = """
local sent = redis.call('GET', KEYS[2])
if sent then return {sent, 1} end
local id = add()
redis.call('SET', KEYS[2], id, 'PX', ARGV[1])
return {id, 0}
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
        keep_finished: float | None = None,
    ) -> None:
        if math.isinf(min(max_waiting, max_age)) or not (max_waiting >= 1 and max_age > 0):
            raise ValueError("give a max_waiting of at least 1, a max_age above 0, or both")
        if when_full not in get_args(WhenFull):
            raise ValueError(f"when_full must be one of {get_args(WhenFull)}")
        if remember_keys_for < 1:
            raise ValueError("remember_keys_for must be at least a second")
        self._link, self._stream = Link(redis), stream
        self._block_for = block_for if when_full == "block" else -math.inf
        self._key_ms = round(1000 * remember_keys_for)
        self._retention = Retention(self._link, stream, group, keep_finished)
        bounded = self._link, self._retention, stream, group, max_waiting, max_age
        self._bound = Bound(*bounded)
        self._eviction = Eviction(*bounded) if when_full == "drop_oldest" else None
        self._add_once = AddingScript(self._link, _ADD_ONCE, arguments=1)
        self._accepted = metrics.ACCEPTED.labels(stream)

    async def send(
        self, fields: Mapping[str, Value], *, priority: Priority = Priority.HIGH, key: str | None = None
    ) -> bytes:
        """Returns the entry's id, which is the earlier one's if `key` was sent before. Raises QueueFullError."""
        if not fields:
            raise ValueError("a message needs at least one field")
        self._retention.note(1)
        if self._retention.trim_is_due:  # first, since it may be what makes room in Redis
            await self._retention.trim()
        if self._eviction and priority is Priority.HIGH:  # a lesser one evicts nothing
            return await self._add_and_evict(fields, key, self._eviction)
        give_up_at = time.monotonic() + self._block_for
        while not await self._bound.has_room(priority):
            if key is not None and (sent := await self._sent_before(key)):
                metrics.DUPLICATES.labels(self._stream).inc()
                return sent
            if time.monotonic() >= give_up_at:
                metrics.SHED.labels(self._stream).inc()
                raise self._bound.refusal(priority)
            await asyncio.sleep(FULL_FOR)
        return await self._add(fields, key)

    async def _add_and_evict(self, fields: Mapping[str, Value], key: str | None, eviction: Eviction) -> bytes:
        await self._bound.look_once()
        entry_id = await self._add(fields, key)
        try:
            await eviction.after_a_send()
        except REDIS_FAILURES as error:  # the entry is added, and the caller must not send it again
            if is_permanent(error):
                raise
            log.warning("can't drop the oldest entries of %s: %s", self._stream, error)
        return entry_id

    async def _add(self, fields: Any, key: str | None) -> bytes:
        self._bound.take()
        self._bound.sending += 1
        try:
            if key is None:
                entry_id: Any = await self._link.call(lambda: self._link.redis.xadd(self._stream, fields))
                duplicate = False
            else:
                keys = [self._stream, sent_key(self._stream, key)]
                entry_id, duplicate = await self._add_once({**fields, KEY_FIELD: key}, keys, self._key_ms)
        finally:
            self._bound.sending -= 1
        (metrics.DUPLICATES.labels(self._stream) if duplicate else self._accepted).inc()
        return bytes(entry_id)

    async def _sent_before(self, key: str) -> bytes | None:
        entry_id: Any = await self._link.call(lambda: self._link.redis.get(sent_key(self._stream, key)))
        return bytes(entry_id) if entry_id else None
