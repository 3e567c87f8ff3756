"""Messages come whole, arguments and all. So their sizes are asked first, and what we read is rationed by bytes."""

from collections.abc import Sequence
from typing import Any

from redis.asyncio import Redis

from queuescaler.queues.redis import pipeline
from queuescaler.queues.redis.pipeline import Command
from queuescaler.queues.redis.replies import expect
from queuescaler.scaling.sample import Problem, UnmeasurableError

BYTES_PER_READING = 256 * 1024
LARGE = BYTES_PER_READING / 8
MAX_BATCH, MAX_UNSIZED_BATCH = 256, 32  # messages
ASK_AGAIN_AFTER = 300  # readings, since each refusal goes to Redis's ACL log


class Wire:
    def __init__(self) -> None:
        self.left = self._debt = self._asks_again_in = 0
        self._usual = BYTES_PER_READING // 4  # to expect of a message; a cautious guess until one is seen
        self.refused: str | None = None  # a command that tells sizes

    def begin(self, client: Redis) -> None:
        """After a reading that went over its budget, no large message is read until that is paid off."""
        self._debt = max(0, self._debt - self.left)
        self._client, self.left, self._asks_again_in = client, BYTES_PER_READING, self._asks_again_in - 1

    async def send(self, *commands: Command) -> list[Any]:
        return await pipeline.send(self._client, commands, _wrong_type)

    async def sizes(self, commands: Sequence[Command]) -> list[int]:
        """0 where it is not known."""
        if not commands or self._asks_again_in > 0:
            return [0] * len(commands)
        replies = await pipeline.exchange(self._client, commands)
        self.refused = commands[0][0] if isinstance(replies[0], Exception) else None
        self._asks_again_in = ASK_AGAIN_AFTER if self.refused else 0
        return [reply if isinstance(reply, int) else 0 for reply in replies]

    def allows(self, messages: int, size: float, sharers: int = 1) -> int:
        """At least one, unless it is large and the last is not paid for. Or whoever asks last would get no turn."""
        most, size = (MAX_BATCH, size) if size else (MAX_UNSIZED_BATCH, self._usual)
        if size > LARGE and (self._debt or self.left < 0):
            return 0
        return min(messages, most, max(1, int(self.left / size / sharers)))

    def paid(self, reply: object) -> list[bytes]:
        messages = [expect(each or b"", bytes) for each in expect(reply, list)]
        self.left -= sum(map(len, messages))
        self._usual = max(map(len, messages), default=0) or self._usual
        return messages


def _wrong_type(command: Command, error: Exception) -> UnmeasurableError | None:
    if kind := pipeline.expected_type(command, error):
        return UnmeasurableError(Problem.WRONG_TYPE, f"The key {command[1]!r} is not a {kind}, so it is not Celery's.")
    return None
