"""A worker's commands to Redis."""

from collections.abc import Collection, Sequence
from typing import Any

from queuescaler.backpressure.keys import beside, create_group
from queuescaler.backpressure.message import Message
from queuescaler.queues.redis.connections import Client

BLOCK_MS = 500  # how long a read waits, and so how late a stop, a claim or a retry can be
LONGEST_ERROR = 1000

# The copy comes first: a script that fails halfway is not undone.
_DEAD_LETTER = """
if #redis.call('XPENDING', KEYS[1], ARGV[1], ARGV[2], ARGV[2], 1) == 0 then return 0 end
redis.call('XADD', KEYS[2], '*', unpack(ARGV, 3))
return redis.call('XACK', KEYS[1], ARGV[1], ARGV[2])
"""


class Group:
    def __init__(self, redis: Client, stream: str, name: str, consumer: str, claim_after: float) -> None:
        self.stream, self.consumer = stream, consumer
        self._redis, self._name, self._claim_ms = redis, name, round(1000 * claim_after)
        self._dead_letter = redis.register_script(_DEAD_LETTER)

    async def create(self) -> None:
        await create_group(self._redis, self.stream, self._name)

    async def read(self, count: int) -> list[Message]:
        reply: Any = await self._redis.xreadgroup(self._name, self.consumer, {self.stream: ">"}, count, BLOCK_MS)
        if isinstance(reply, dict):  # a client made with protocol=3
            reply = [(stream, entries[0]) for stream, entries in reply.items()]
        return [Message(*entry) for entry in reply[0][1]] if reply else []

    async def claim(self, count: int) -> list[Message]:
        """What dead workers left. Each earlier delivery counts as an attempt: it may be what killed them."""
        rows: Any = await self._redis.xpending_range(self.stream, self._name, "-", "+", count, idle=self._claim_ms)
        deliveries = {row["message_id"]: row["times_delivered"] for row in rows}
        if not deliveries:
            return []
        entries: Any = await self._redis.xclaim(
            self.stream, self._name, self.consumer, self._claim_ms, list(deliveries)
        )
        return [Message(entry_id, fields, deliveries[entry_id] + 1) for entry_id, fields in entries]

    async def keep(self, ids: Collection[bytes]) -> None:
        """Resets their idle time, so that no one takes a long job for a dead worker's."""
        await self._redis.xclaim(self.stream, self._name, self.consumer, 0, list(ids), justid=True)

    async def give_back(self, ids: Collection[bytes]) -> None:
        """Makes them look idle, so that another worker claims them at once."""
        await self._redis.xclaim(self.stream, self._name, self.consumer, 0, list(ids), idle=self._claim_ms, justid=True)

    async def acknowledge(self, messages: Sequence[Message], *, remember_for: float | None, delete: bool) -> None:
        ids = [message.id for message in messages]
        keys = [self._done_key(message.key) for message in messages if remember_for and message.key is not None]
        if not keys and not delete:
            await self._redis.xack(self.stream, self._name, *ids)
            return
        transaction: Any = self._redis.pipeline(transaction=True)
        transaction.xack(self.stream, self._name, *ids)
        for key in keys:
            transaction.set(key, 1, px=round(1000 * (remember_for or 0)), nx=True)
        if delete:
            transaction.xdel(self.stream, *ids)
        await transaction.execute()

    async def is_done(self, key: bytes) -> bool:
        return bool(await self._redis.exists(self._done_key(key)))

    async def dead_letter(self, message: Message, error: str) -> bool:
        """False if someone else has finished it meanwhile."""
        about = {
            b"_id": message.id,
            b"_group": self._name,
            b"_attempts": message.attempt,
            b"_error": error[:LONGEST_ERROR],
        }
        pairs: Any = (part for pair in {**message.fields, **about}.items() for part in pair)
        return bool(
            await self._dead_letter([self.stream, beside(self.stream, "dead")], [self._name, message.id, *pairs])
        )

    def _done_key(self, key: bytes) -> bytes:
        return beside(self.stream, f"done:{self._name}:").encode() + key
