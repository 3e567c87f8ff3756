"""Sends several commands in one round trip, and puts their failures in our words."""

from collections.abc import Sequence
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import NoPermissionError

from queuescaler.queues.redis.errors import explain, explained
from queuescaler.queues.redis.replies import expect, malformed
from queuescaler.scaling.sample import Problem, UnmeasurableError

Command = tuple[str | bytes | int, ...]  # its name, its key, and the rest
NO_CLUSTER = "Celery does not run on a Redis Cluster. Give the address of its broker, without redis.cluster."


async def send(client: Redis, commands: Sequence[Command]) -> list[Any]:
    batch: Any = client.pipeline(transaction=False)
    for command in commands:
        batch.execute_command(*command)
    with explained(str(commands[0][0])):
        replies: list[Any] = await batch.execute(raise_on_error=False)
    if len(replies) != len(commands):
        raise malformed()
    for command, reply in zip(commands, replies, strict=True):
        if isinstance(reply, Exception):
            raise _refusal(command, reply)
    return replies


def strings(reply: object) -> list[bytes]:
    return [expect(each, bytes) for each in expect(reply, list)]


def _refusal(command: Command, error: Exception) -> UnmeasurableError:
    name, key = str(command[0]), command[1] if command[1:] else None
    if str(error).startswith("WRONGTYPE"):
        kind = {"L": "list", "Z": "sorted set", "H": "hash", "S": "set"}.get(name[0], "key")
        return UnmeasurableError(Problem.WRONG_TYPE, f"The key {key!r} is not a {kind}, so it is not Celery's.")
    if isinstance(error, NoPermissionError):
        where = f" on {key!r}" if key and name != "SRANDMEMBER" else ""  # that key's name came from a message
        return UnmeasurableError(Problem.AUTH_FAILED, f"The Redis user may not run {name}{where}.")
    if type(error).__name__ in ("MovedError", "ClusterDownError", "ClusterCrossSlotError"):
        return UnmeasurableError(Problem.UNSUPPORTED_SERVER, NO_CLUSTER)
    return explain(error, name)
