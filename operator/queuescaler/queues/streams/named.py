"""One stream that the spec names, together with the delayed jobs that are bound for it."""

import math
import re
import time
from dataclasses import replace
from typing import NamedTuple

from queuescaler.queues.delayed import DelayedJobs, read_delayed
from queuescaler.queues.redis.connections import Client
from queuescaler.queues.streams.stream import StreamSampler
from queuescaler.resource.queues import Delayed, Stream
from queuescaler.scaling.sample import Effect, Problem, Reading, Remark, UnmeasurableError

LOOK_AGAIN_AFTER = 5.0  # seconds, at a key that is only a guess and had nothing
ASK_AGAIN_AFTER = 300.0  # seconds, at one that was refused, since each refusal goes to Redis's ACL log
_EMPTY = Reading(0, 0, None, 0, 0, epoch=-2)


def usual_delayed_key(stream: str, group: str) -> tuple[Delayed, str | None]:
    """Where a library would keep this stream's delayed jobs, and that library if the names give it away."""
    if group == "docket-workers" or stream == "docket:stream":
        return Delayed(key=f"{stream.removesuffix(':stream')}:queue"[:512], unit="Seconds"), "docket"
    if found := re.fullmatch("(streaq:.*:queues):([^:]+)", stream):
        return Delayed(key=f"{found[1]}:delayed:{found[2]}"[:512], unit="Milliseconds"), "streaq"
    return Delayed(key=f"{stream}__queue"[:512], unit="Milliseconds"), "Symfony" if group == "symfony" else None


class _Overdue(NamedTuple):
    """Jobs that were seen overdue. Their ids will say when they were moved, and not when they fell due."""

    since: float
    through: int  # the count of arrivals that includes them all


class NamedStream:
    def __init__(self, stream: Stream, *, may_sleep: bool) -> None:
        self._name = stream.label
        self._sampler = StreamSampler(self._name, stream.group or "")
        self._delayed, self._is_a_guess, self._library = stream.delayed, False, None
        if may_sleep and not stream.delayed:
            (self._delayed, self._library), self._is_a_guess = usual_delayed_key(self._name, stream.group or ""), True
        self._look_at = -math.inf
        self._refusal: tuple[Remark, ...] = ()
        self._last: Reading | None = None
        self._cancellations = 0
        self._overdue: _Overdue | None = None

    @property
    def improving(self) -> bool:
        return self._sampler.improving

    @property
    def wanted(self) -> list[int]:
        return [self._sampler.wanted]

    def start_over(self) -> None:
        self._sampler.start_over()
        self._last = self._overdue = None

    async def read(self, client: Client, page: int) -> Reading:
        try:
            reading = await self._sampler.read(client, page)
        except UnmeasurableError as error:
            if error.problem is not Problem.STREAM_MISSING:
                raise
            # A library may create its stream only when the first job falls due.
            delayed = await self._delayed_jobs(client, time.time())
            if delayed.any_at_all or self._refusal:
                self._sampler.start_over()
                return self._with(_EMPTY, delayed)
            hint = " To match several streams, give it as pattern, and not as name." if "*" in self._name else ""
            raise UnmeasurableError(error.problem, f"{error}{hint}") from None
        return self._with(reading, await self._delayed_jobs(client, self._sampler.server_time))

    async def _delayed_jobs(self, client: Client, now: float) -> DelayedJobs:
        if not self._delayed or time.monotonic() < self._look_at:
            return DelayedJobs()
        try:
            found = await read_delayed(client, self._delayed.key, now, 1 if self._delayed.unit == "Seconds" else 1000)
        except UnmeasurableError as error:
            if not self._is_a_guess or error.problem is Problem.REDIS_UNREACHABLE:
                raise
            self._look_at = time.monotonic() + ASK_AGAIN_AFTER
            if self._library and error.problem is not Problem.WRONG_TYPE:
                message = (
                    f"{self._library} keeps delayed jobs in {self._delayed.key!r}, which this Redis user may not read. "
                    "One pod stays, so that they are not stranded."
                )
                self._refusal = (Remark("DelayedJobsUnseen", message, Effect.KEEPS_ONE_POD),)
            return DelayedJobs()
        self._refusal = ()
        if self._is_a_guess and not found.any_at_all:
            self._look_at = time.monotonic() + LOOK_AGAIN_AFTER
        return found

    def _with(self, reading: Reading, delayed: DelayedJobs) -> Reading:
        """A job arrives when it is due."""
        if not self._delayed:
            return reading
        now, arrived, waiting = time.monotonic(), reading.arrived + delayed.overdue, reading.waiting + delayed.overdue
        if self._last and arrived < self._last.arrived:  # an overdue job was cancelled, so the totals start anew
            self._cancellations, self._overdue = self._cancellations + 1, None
        if delayed.overdue_for is not None:
            self._overdue = _Overdue(now - delayed.overdue_for, arrived)
        elif self._overdue and arrived - waiting >= self._overdue.through:
            self._overdue = None
        ages = [age for age in (reading.oldest_age, self._overdue and now - self._overdue.since) if age is not None]
        self._last = replace(
            reading,
            waiting=waiting,
            oldest_age=max(ages, default=None),
            arrived=arrived,
            epoch=reading.epoch + self._cancellations,
            upcoming=delayed.upcoming,
            remarks=(*reading.remarks, *self._refusal),
        )
        return self._last
