"""Sends several commands in one round trip, and puts their failures in our words."""

from collections.abc import Callable, Sequence
from typing import Any

from queuescaler.queues.redis.connections import Client
from queuescaler.queues.redis.errors import explain, explained
from queuescaler.queues.redis.replies import malformed
from queuescaler.scaling.sample import UnmeasurableError

Command = tuple[Any, ...]  # its name, its key, and the rest
# Gives a reader's own words for a command that Redis refused, or None to leave it to the general ones.
Refusal = Callable[[Command, Exception], UnmeasurableError | None]

_TYPE_READ_BY = {"H": "hash", "L": "list", "S": "set", "Z": "sorted set"}


async def exchange(client: Client, commands: Sequence[Command]) -> list[Any]:
    """A refusal stands in its reply's place, since some are answers."""
    if not commands:
        return []
    batch: Any = client.pipeline(transaction=False)
    for command in commands:
        batch.execute_command(*command)
    with explained(commands[0][0]):
        replies: list[Any] = await batch.execute(raise_on_error=False)
    if len(replies) != len(commands):
        raise malformed()
    return replies


async def send(client: Client, commands: Sequence[Command], refusal: Refusal | None = None) -> list[Any]:
    """Raises the first refusal."""
    replies = await exchange(client, commands)
    for command, reply in zip(commands, replies, strict=True):
        if isinstance(reply, Exception):
            raise (refusal and refusal(command, reply)) or explain(reply, command[0])
    return replies


def expected_type(command: Command, error: Exception) -> str | None:
    """What the key should have been, if it was refused for being something else."""
    return _TYPE_READ_BY.get(command[0][0]) if "WRONGTYPE" in str(error) else None
