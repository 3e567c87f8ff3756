"""Sends commands to Celery's broker, and says what a refusal means there."""

from collections.abc import Sequence
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import NoPermissionError

from queuescaler.queues.redis import pipeline
from queuescaler.queues.redis.pipeline import Command, expected_type
from queuescaler.queues.redis.replies import expect
from queuescaler.scaling.sample import Problem, UnmeasurableError

NO_CLUSTER = "Celery does not run on a Redis Cluster. Give the address of its broker, without redis.cluster."


async def send(client: Redis, commands: Sequence[Command]) -> list[Any]:
    return await pipeline.send(client, commands, _refusal)


def strings(reply: object) -> list[bytes]:
    return [expect(each, bytes) for each in expect(reply, list)]


def _refusal(command: Command, error: Exception) -> UnmeasurableError | None:
    name, key = command[0], command[1] if command[1:] else None
    if kind := expected_type(command, error):
        return UnmeasurableError(Problem.WRONG_TYPE, f"The key {key!r} is not a {kind}, so it is not Celery's.")
    if isinstance(error, NoPermissionError):
        where = f" on {key!r}" if key and name != "SRANDMEMBER" else ""  # that key's name came from a message
        return UnmeasurableError(Problem.AUTH_FAILED, f"The Redis user may not run {name}{where}.")
    if type(error).__name__ in ("MovedError", "ClusterDownError", "ClusterCrossSlotError"):
        return UnmeasurableError(Problem.UNSUPPORTED_SERVER, NO_CLUSTER)
    return None
