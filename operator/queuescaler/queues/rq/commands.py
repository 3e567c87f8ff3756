"""Sends read commands in one pipeline, and checks what comes back."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from queuescaler.queues.redis.connections import Client
from queuescaler.queues.redis.errors import explain, explained
from queuescaler.queues.redis.replies import expect, malformed, optional
from queuescaler.scaling.sample import Problem, UnmeasurableError

Command = tuple[str, str | bytes, *tuple[str | float, ...]]  # its name, its key, and the rest

_TYPE_READ_BY = {"H": "hash", "L": "list", "S": "set", "Z": "sorted set"}


async def send(client: Client, commands: Sequence[Command]) -> Iterator[object]:
    if not commands:
        return iter(())
    batch: Any = client.pipeline(transaction=False)
    for command in commands:
        batch.execute_command(*command)
    with explained(commands[0][0]):
        replies: list[object] = await batch.execute(raise_on_error=False)
    for (name, key, *_), reply in zip(commands, replies, strict=True):
        if isinstance(reply, Exception):
            raise _refusal(reply, name, key)
    return iter(replies)


def _refusal(error: Exception, command: str, key: str | bytes) -> UnmeasurableError:
    if "WRONGTYPE" not in str(error) or command[0] not in _TYPE_READ_BY:
        return explain(error, command)
    which = f"The key {key!r}" if isinstance(key, str) else "A job's or a worker's key"  # the server gave that name
    return UnmeasurableError(Problem.WRONG_TYPE, f"{which} is not a {_TYPE_READ_BY[command[0]]}, as RQ's would be.")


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


def age(timestamp: str, now: float) -> float | None:
    """RQ writes UTC, by the writer's clock."""
    try:
        return max(0, now - datetime.fromisoformat(timestamp).replace(tzinfo=UTC).timestamp())
    except ValueError:
        return None
