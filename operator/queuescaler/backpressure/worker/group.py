"""A worker's commands to its consumer group."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from queuescaler.backpressure.link import EVEN_WHEN_FULL, Link, Script
from queuescaler.backpressure.schema import RETRIED, RETURNED, Message, done_key
from queuescaler.scaling.sample import OUTAGE_SUFFIX

ENTRIES_PER_SCRIPT = 500

_FORGET = """
local function forget(consumer)
  if #redis.call('XPENDING', KEYS[1], ARGV[1], '-', '+', 1, consumer) == 0 then
    redis.call('XGROUP', 'DELCONSUMER', KEYS[1], ARGV[1], consumer)
  end
end
"""
# ARGV: the group, our two names, the new owner, the idle time, and then ids, each with a delivery count or ''.
# It returns the ids that someone else owns, and leaves those alone.
HAND_OVER = f"""{EVEN_WHEN_FULL}{_FORGET}
local lost = {{}}
for place = 6, #ARGV, 2 do
  local id, deliveries = ARGV[place], ARGV[place + 1]
  local row = redis.call('XPENDING', KEYS[1], ARGV[1], id, id, 1)[1]
  if row and (row[2] == ARGV[2] or row[2] == ARGV[3]) then
    deliveries = deliveries == '' and row[4] or deliveries
    redis.call('XCLAIM', KEYS[1], ARGV[1], ARGV[4], 0, id, 'IDLE', ARGV[5], 'RETRYCOUNT', deliveries, 'JUSTID')
  elseif row then
    lost[#lost + 1] = id
  end
end
for place = 2, 3 do
  if ARGV[place] ~= ARGV[4] then forget(ARGV[place]) end
end
return lost
"""
_FORGET_ALL = "for place = 2, #ARGV do forget(ARGV[place]) end"
_FINISH = """
for place = 4, #ARGV do
  redis.call('XACK', KEYS[1], ARGV[1], ARGV[place])
  if ARGV[3] == '1' then redis.call('XDEL', KEYS[1], ARGV[place]) end
end
for place = 2, #KEYS do redis.call('SET', KEYS[place], 1, 'PX', ARGV[2], 'NX') end
"""


class Abandoned(NamedTuple):
    id: bytes
    consumer: bytes
    deliveries: int


class ConsumerGroup:
    def __init__(self, link: Link, stream: str, name: str, consumer: str, claim_after: float) -> None:
        self.link, self.stream, self.name, self.claim_after = link, stream, name, claim_after
        self.consumers = consumer, consumer + OUTAGE_SUFFIX
        self.in_an_outage = False  # the consumer's name says so, which is how QueueScaler learns of it
        self._redis: Any = link.redis
        self._claim_ms = round(1000 * claim_after)
        self._hand_over = Script(link, HAND_OVER)
        self._forget = Script(link, EVEN_WHEN_FULL + _FORGET + _FORGET_ALL)
        self._finish = Script(link, EVEN_WHEN_FULL + _FINISH)

    @property
    def consumer(self) -> str:
        return self.consumers[self.in_an_outage]

    async def read(self, count: int, seconds: float) -> list[Message]:
        block = round(1000 * seconds) or None  # 0 would mean for ever
        return _messages(
            await self.link.call(
                lambda: self._redis.xreadgroup(self.name, self.consumer, {self.stream: ">"}, count, block)
            )
        )

    async def acknowledge_and_read(self, done: Sequence[Message], count: int) -> list[Message]:
        """In one round trip."""

        def both() -> Any:
            batch = self._redis.pipeline(transaction=False)
            batch.xack(self.stream, self.name, *(message.id for message in done))
            return batch.xreadgroup(self.name, self.consumer, {self.stream: ">"}, count).execute()

        return _messages((await self.link.call(both))[1])

    async def abandoned(self, count: int) -> list[Abandoned]:
        rows = await self.link.call(
            lambda: self._redis.xpending_range(self.stream, self.name, "-", "+", count, idle=self._claim_ms)
        )
        return [Abandoned(row["message_id"], row["consumer"], row["times_delivered"]) for row in rows]

    async def claim(self, rows: Sequence[Abandoned], *, as_an_attempt: bool) -> list[Message]:
        """Each earlier delivery counts as an attempt: it may be what killed its worker."""
        deliveries = {row.id: row.deliveries for row in rows}
        count = None if as_an_attempt else rows[0].deliveries
        entries = await self.link.call(
            lambda: self._redis.xclaim(
                self.stream, self.name, self.consumer, self._claim_ms, list(deliveries), retrycount=count
            )
        )
        await self._forget([self.stream], self.name, *{row.consumer for row in rows})
        sent_back = {row.id for row in rows if row.consumer == RETRIED.encode()}
        return [Message(entry, fields, deliveries[entry] + 1, entry in sent_back) for entry, fields in entries]

    async def renew(self, ids: Sequence[bytes]) -> list[bytes]:
        """Resets their idle time, so that no one takes a long job for a dead worker's. Returns those that are lost."""
        return [entry for arguments in self.renewals(ids) for entry in await self._hand_over([self.stream], *arguments)]

    def renewals(self, ids: Sequence[bytes]) -> list[list[Any]]:
        """The arguments of HAND_OVER, for each call that it takes."""
        return self._handovers([(entry_id, "") for entry_id in ids], self.consumer, 0)

    async def note_attempt(self, message: Message) -> list[bytes]:
        """So that it counts if the process dies. Returns the id if it is lost."""
        (arguments,) = self._handovers([(message.id, message.attempt)], self.consumer, 0)
        return list(await self._hand_over([self.stream], *arguments))

    async def leave(self, unfinished: Sequence[Message]) -> None:
        """They are made to look idle, so that another worker claims them at once. This attempt does not count."""
        counted = [(message.id, message.attempt - 1) for message in unfinished]
        for arguments in self._handovers(counted, RETURNED, self._claim_ms):
            await self._hand_over([self.stream], *arguments)

    async def acknowledge(self, messages: Sequence[Message], *, remember_for: float | None, delete: bool) -> None:
        ids = [message.id for message in messages]
        keys = [self._done_key(message.key) for message in messages if message.key is not None] if remember_for else []
        if keys or delete:
            await self._finish([self.stream, *keys], self.name, round(1000 * (remember_for or 0)), int(delete), *ids)
        else:
            await self.link.call(lambda: self._redis.xack(self.stream, self.name, *ids))

    async def is_done(self, key: bytes) -> bool:
        return bool(await self.link.call(lambda: self._redis.exists(self._done_key(key))))

    def _handovers(self, counted: Sequence[tuple[bytes, int | str]], owner: str, idle_ms: int) -> list[list[Any]]:
        parts, step = [part for pair in counted for part in pair], 2 * ENTRIES_PER_SCRIPT
        firsts = range(0, len(parts) or 1, step)
        return [[self.name, *self.consumers, owner, idle_ms, *parts[first : first + step]] for first in firsts]

    def _done_key(self, key: bytes) -> bytes:
        return done_key(self.stream, self.name, key)


def _messages(reply: Any) -> list[Message]:
    """The shape of XREADGROUP's reply depends on the client's `protocol` and `legacy_responses`."""
    if not reply:
        return []
    entries = next(iter(reply.values())) if isinstance(reply, dict) else reply[0][1]
    return [Message(*entry) for entry in (entries[0] if isinstance(entries[0], list) else entries)]
