"""Sends read commands in one pipeline, and checks what comes back."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from queuescaler.queues.redis import pipeline
from queuescaler.queues.redis.connections import Client
from queuescaler.queues.redis.pipeline import Command, expected_type
from queuescaler.queues.redis.replies import expect, malformed, optional
from queuescaler.scaling.sample import Problem, UnmeasurableError


async def send(client: Client, commands: Sequence[Command]) -> Iterator[object]:
    return iter(await pipeline.send(client, commands, _wrong_type))


def _wrong_type(command: Command, error: Exception) -> UnmeasurableError | None:
    if not (kind := expected_type(command, error)):
        return None
    key = command[1]
    which = f"The key {key!r}" if isinstance(key, str) else "A job's or a worker's key"  # the server gave that name
    return UnmeasurableError(Problem.WRONG_TYPE, f"{which} is not a {kind}, as RQ's would be.")


def count(reply: object) -> int:
    if (number := expect(reply, int)) < 0:
        raise malformed()
    return number


def members(reply: object, most: int) -> list[bytes]:
    return [expect(member, bytes) for member in expect(reply, list)[:most]]


def fields(reply: object, names: Sequence[str]) -> dict[str, str]:
    """HMGET's reply. A field that is missing is empty."""
    values = [optional(value, bytes) or b"" for value in expect(reply, list)]
    if len(values) != len(names):
        raise malformed()
    return {name: value.decode(errors="replace") for name, value in zip(names, values, strict=True)}


def scored(reply: object) -> dict[bytes, float]:
    """The reply to ZRANGE with WITHSCORES."""
    flat = [expect(each, bytes) for each in expect(reply, list)]
    try:
        return {member: float(score) for member, score in zip(flat[::2], flat[1::2], strict=True)}
    except ValueError:
        raise malformed() from None


def stamp(text: str) -> float | None:
    """As Unix time. RQ writes UTC, by the writer's clock, which may be minutes from Redis's."""
    try:
        return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()
    except ValueError:
        return None
