"""Reads the keys of one queue, and checks the replies."""

import math
from collections.abc import Sequence
from typing import Any

from redis.asyncio import RedisCluster
from redis.exceptions import NoPermissionError

from queuescaler.queues.redis.connections import Client
from queuescaler.queues.redis.errors import explain, explained
from queuescaler.queues.redis.pipeline import exchange
from queuescaler.queues.redis.replies import expect, malformed, optional, pair
from queuescaler.scaling.sample import Problem, UnmeasurableError

# Its name, the end of its key, and its other arguments. That end is bytes if it holds a job's id.
Command = tuple[str, str | bytes, *tuple[str | float, ...]]


class Keys:
    def __init__(self, client: Client, start: str) -> None:
        """`start` begins each key, as in "bull:mail:". On a Cluster its hash tag puts them all on one node."""
        self.client, self.start = client, start

    async def time(self) -> float:
        with explained("TIME"):
            if isinstance(self.client, RedisCluster):
                await self.client.initialize()
                reply = await self.client.time(target_nodes=self.client.get_node_from_key(self.start))
            else:
                reply = await self.client.time()
        seconds, microseconds = map(count, pair(reply))
        return seconds + microseconds / 1e6

    async def read(self, commands: Sequence[Command], *, dispensable: str = "") -> list[Any]:
        """In one pipeline, which Redis runs without a break if it arrives in one piece.

        A refusal of the `dispensable` command stands in its reply's place.
        """
        replies = await exchange(self.client, [(name, self._key(end), *rest) for name, end, *rest in commands])
        for (name, end, *_), reply in zip(commands, replies, strict=True):
            if isinstance(reply, Exception) and name != dispensable:
                raise self._refusal(name, end, reply)
        return replies

    def _refusal(self, name: str, end: str | bytes, error: Exception) -> UnmeasurableError:
        if isinstance(error, NoPermissionError):
            key = repr(self.start + end) if isinstance(end, str) else f"a job's key under {self.start!r}"
            return UnmeasurableError(Problem.AUTH_FAILED, f"The Redis user may not run {name} on {key}.")
        return self.wrong_type(end) if "WRONGTYPE" in str(error) else explain(error, name)

    def _key(self, end: str | bytes) -> bytes:
        return self.start.encode() + (end.encode() if isinstance(end, str) else end)

    def wrong_type(self, end: str | bytes) -> UnmeasurableError:
        key = f"The key {self.start + end!r}" if isinstance(end, str) else f"A job's key under {self.start!r}"
        return UnmeasurableError(Problem.WRONG_TYPE, f"{key} does not hold what BullMQ keeps there.")


def count(reply: object) -> int:
    if not 0 <= (value := expect(reply, int)) < 2**63:
        raise malformed()
    return value


def ids(reply: object) -> list[bytes]:
    return [expect(each, bytes) for each in expect(reply, list)]


def fields(reply: object, asked: int) -> list[bytes | None]:
    values = [optional(each, bytes) for each in expect(reply, list)]
    if len(values) != asked:
        raise malformed()
    return values


def number(field: bytes | None) -> float | None:
    """None for what is not a number, since users can put anything into a job's options."""
    try:
        value = float(field or b"")
    except ValueError:
        return None
    return value if math.isfinite(value) and value >= 0 else None
