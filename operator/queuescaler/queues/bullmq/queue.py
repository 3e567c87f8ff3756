"""One BullMQ queue, from one reading to the next."""

import math
from collections.abc import Iterator

from queuescaler.queues.bullmq.active import held_jobs
from queuescaler.queues.bullmq.keys import Keys
from queuescaler.queues.bullmq.oldest import first_arrivals
from queuescaler.queues.bullmq.snapshot import SCORES_PER_SECOND, Snapshot, take
from queuescaler.queues.bullmq.totals import Totals
from queuescaler.queues.delayed import DelayedJobs, read_delayed
from queuescaler.queues.redis.connections import Client
from queuescaler.scaling.sample import Problem, Reading, Remark, UnmeasurableError

RATE_LIMIT_MEMORY_SECONDS = 60.0  # a worker's own limiter shows only while one of its periods runs


class Queue:
    def __init__(self, prefix: str, name: str, most_active: int) -> None:
        self.name, self._start, self._most_active = name, f"{prefix}:{name}:", most_active
        self._totals: Totals | None = None
        self._epoch = 0
        self._rate_limited_until = -math.inf

    def start_over(self) -> None:
        self._totals = None

    async def read(self, client: Client) -> Reading:
        keys = Keys(client, self._start)
        snapshot = await take(keys, self._most_active)
        if not snapshot.exists:
            raise UnmeasurableError(Problem.STREAM_MISSING, self._missing())
        totals = self._count(snapshot)
        if snapshot.rate_limited:
            self._rate_limited_until = snapshot.now + RATE_LIMIT_MEMORY_SECONDS
        held, delayed = await held_jobs(keys, snapshot), DelayedJobs()
        if snapshot.delayed and not snapshot.paused:
            delayed = await read_delayed(client, f"{self._start}delayed", snapshot.now, SCORES_PER_SECOND)
        return Reading(
            waiting=snapshot.waiting,
            in_flight=snapshot.active,
            oldest_age=await _oldest_age(keys, snapshot, totals, delayed) if snapshot.waiting else None,
            arrived=totals.arrived,
            completed=totals.completed,
            epoch=self._epoch,
            held=held,
            estimated=snapshot.torn,
            in_order=not snapshot.prioritized,
            upcoming=delayed.upcoming,
            remarks=tuple(self._remarks(snapshot)),
        )

    def _count(self, snapshot: Snapshot) -> Totals:
        if self._totals and self._totals.goes_on_with(snapshot):
            self._totals.add(snapshot)
        else:
            self._totals = Totals(snapshot, resumed=bool(self._totals and self._totals.paused))
            self._epoch += 1
        return self._totals

    def _remarks(self, snapshot: Snapshot) -> Iterator[Remark]:
        queue = f"The BullMQ queue {self.name!r}"
        if snapshot.paused:
            yield Remark("QueuePaused", f"{queue} is paused, so its jobs are not scaled for.")
        if snapshot.concurrency is not None:
            message = f"{queue} has a global concurrency of {snapshot.concurrency:g}. More pods can't run more jobs."
            yield Remark("ConcurrencyLimited", message)
        if snapshot.now < self._rate_limited_until:
            yield Remark("RateLimited", f"{queue} has a rate limit. More pods can't exceed it.")

    def _missing(self) -> str:
        hint = "Give the name that the Queue has, and not a key." if ":" in self.name else "Check the name and prefix."
        return f"The BullMQ queue {self.name!r} does not exist: there is no key {self._start + 'meta'!r}. {hint}"


async def _oldest_age(keys: Keys, snapshot: Snapshot, totals: Totals, delayed: DelayedJobs) -> float:
    arrivals = await first_arrivals(keys, snapshot, totals.oldest_arrival_if_in_order)
    oldest = min([*arrivals, snapshot.now - (delayed.overdue_for or 0)])
    return max(0.0, snapshot.now - max(oldest, totals.earliest_arrival))
