"""Chooses the reader for a spec. When a queue is not what the spec says, names the library whose keys are there."""

import contextlib
import math
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from queuescaler.queues.bullmq.reader import BullMqReader
from queuescaler.queues.celery.reader import CeleryReader
from queuescaler.queues.reader import PodNames, Quota, Reader
from queuescaler.queues.redis.connections import Client
from queuescaler.queues.redis.pipeline import exchange
from queuescaler.queues.rq.reader import RqReader
from queuescaler.queues.streams.reader import StreamsReader
from queuescaler.resource.spec import Redis
from queuescaler.scaling.sample import Problem, Reading, Remark, UnmeasurableError

LOOK_AGAIN_AFTER = 60.0  # seconds
_ADVICE = {
    "streams": "a stream: list it under redis.streams",
    "celery": "a Celery queue: list {queue!r} under redis.celery.queues",
    "bullmq": "a BullMQ queue: list {queue!r} under redis.bullmq.queues",
    "rq": "an RQ queue: list {queue!r} under redis.rq.queues",
    "sidekiq": "a Sidekiq queue, which QueueScaler does not support",
    "laravel": "a Laravel queue, which QueueScaler does not support",
}


def reader_for(
    redis: Redis,
    *,
    may_sleep: bool = False,
    pods: PodNames | None = None,
    waited: Mapping[str, float] = {},
    quota: Quota | None = None,
    matches: Quota | None = None,
) -> Reader:
    """`may_sleep` says that minReplicas is 0. `waited` has the age of each queue's oldest message, if it was known.

    The `quota` is of the jobs that are followed one by one, and `matches` of the streams that patterns find.
    """
    if redis.bullmq:
        return Recognising(BullMqReader(redis.bullmq, quota), "bullmq", redis.bullmq.names)
    if redis.celery:
        return Recognising(CeleryReader(redis.celery, pods, waited, quota=quota), "celery", redis.celery.names)
    if redis.rq:
        return Recognising(RqReader(redis.rq, pods, quota), "rq", redis.rq.names)
    streams = redis.grouped_streams()
    names = [stream.name for stream in streams if stream.name]
    return Recognising(StreamsReader(streams, may_sleep=may_sleep, quota=quota, matches=matches), "streams", names)


def _signs(name: str) -> list[tuple[str, str, str, bytes]]:
    """Each kind, the queue's name in it, and a key and its type that give it away. `name` may be a key or a name."""
    bull = re.sub("^bull:|:(wait|waiting|active|prioritized)$", "", name)
    rq, sidekiq, laravel = (name.removeprefix(prefix) for prefix in ("rq:queue:", "queue:", "queues:"))
    return [
        ("streams", name, name, b"stream"),
        ("celery", name, f"_kombu.binding.{name}", b"set"),
        ("bullmq", bull, f"bull:{bull}:meta", b"hash"),
        ("rq", rq, f"rq:queue:{rq}", b"list"),
        ("rq", rq, f"rq:workers:{rq}", b"set"),
        ("sidekiq", sidekiq, f"queue:{sidekiq}", b"list"),
        ("laravel", laravel, f"queues:{laravel}", b"list"),
        ("laravel", laravel, f"laravel_database_queues:{laravel}", b"list"),
    ]


class Recognising:
    """A reader whose errors say more. It needs the right to run TYPE, and says nothing more without it."""

    def __init__(self, reader: Reader, kind: str, names: Sequence[str]) -> None:
        self._reader, self._kind, self._names = reader, kind, names
        self._hint, self._looked_at = "", -math.inf

    @property
    def improving(self) -> bool:
        return self._reader.improving

    def start_over(self) -> None:
        self._reader.start_over()

    async def aclose(self) -> None:
        await self._reader.aclose()

    async def read(self, client: Client) -> Reading:
        try:
            reading = await self._reader.read(client)
        except UnmeasurableError as error:
            if error.problem not in (Problem.WRONG_TYPE, Problem.STREAM_MISSING):
                raise
            raise UnmeasurableError(error.problem, f"{error}{await self._hint_from(client)}", error.entries) from None
        # An empty list has no key, so to some readers a missing queue is only worth a remark.
        if any(each.reason.startswith("NoSignOf") for each in reading.remarks) and await self._hint_from(client):
            return replace(reading, remarks=(*reading.remarks, Remark("AnotherKind", self._hint.strip())))
        return reading

    async def _hint_from(self, client: Client) -> str:
        if time.monotonic() - self._looked_at >= LOOK_AGAIN_AFTER:
            self._hint, self._looked_at = "", time.monotonic()
            with contextlib.suppress(UnmeasurableError):
                self._hint = await self._look(client)
        return self._hint

    async def _look(self, client: Client) -> str:
        signs = [(name, *sign) for name in self._names for sign in _signs(name) if sign[:2] != (self._kind, name)]
        types = await exchange(client, [("TYPE", key) for *_, key, _ in signs])
        for (name, kind, queue, _, expected), found in zip(signs, types, strict=True):
            if found == expected:
                return f" {name!r} looks like {_ADVICE[kind].format(queue=queue)}."
        return ""
