"""Reads the keys of one queue and the hashes of its jobs, and checks the replies. A job's data is never asked for."""

import json
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from redis.asyncio import RedisCluster
from redis.exceptions import NoPermissionError

from queuescaler.queues.redis.connections import Client
from queuescaler.queues.redis.errors import explain, explained
from queuescaler.queues.redis.pipeline import exchange
from queuescaler.queues.redis.replies import expect, malformed, optional, pair
from queuescaler.scaling.sample import Problem, UnmeasurableError

# Its name, the end of its key, and its other arguments. That end is bytes if it holds a job's id.
Command = tuple[str, str | bytes, *tuple[str | float, ...]]

FIELDS = "timestamp", "opts", "processedOn", "finishedOn", "atm", "attemptsMade", "deid"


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


class Job(NamedTuple):
    ready: float | None  # by its producer's clock. A retry and a flow's parent don't record it.
    delayed: bool
    attempts: int | None  # that have ended; None if the job has been removed
    unique: bool  # it has an id of its own or is deduplicated, so an add like it may be refused
    fleeting: bool  # it may be removed as soon as it ends


async def look_up(keys: Keys, jobs: Collection[bytes]) -> dict[bytes, Job]:
    commands: list[Command] = []
    for job in jobs:
        commands += [("HMGET", job, *FIELDS), ("EXISTS", job + b":processed"), ("EXISTS", job + b":lock")]
    replies = await keys.read(commands)
    return dict(zip(jobs, map(_job, replies[::3], replies[1::3], replies[2::3]), strict=True))


def _job(reply: object, had_children: object, locked: object) -> Job:
    timestamp, text, last_begun, ended, attempts, attempts_in_4, deduplication = fields(reply, len(FIELDS))
    again = last_begun and not (ended or count(locked))  # or else a worker has taken it since the snapshot
    created, options = number(timestamp), _options(text)
    delay = number(str(options.get("delay")).encode()) or 0  # the job's own field is set to 0 when it falls due
    return Job(
        ready=None if created is None or again or count(had_children) else (created + delay) / 1000,
        delayed=bool(delay),
        attempts=None if timestamp is None else int(number(attempts or attempts_in_4) or 0),
        unique=bool(deduplication or options.get("jobId")),
        fleeting=bool(options.get("removeOnComplete") or options.get("removeOnFail")),
    )


def _options(text: bytes | None) -> dict[str, Any]:
    try:
        options = json.loads(text or b"{}")
    except (ValueError, RecursionError):
        return {}
    return options if isinstance(options, dict) else {}
