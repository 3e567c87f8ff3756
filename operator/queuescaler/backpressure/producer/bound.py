"""Whether a stream has room. One look at it is good for a limited number of sends, and for a short time."""

import asyncio
import math
import random
import time
from enum import Enum

from queuescaler.backpressure.link import Link
from queuescaler.backpressure.retention import Retention
from queuescaler.queues.redis.errors import ClientError
from queuescaler.queues.streams.stream import StreamSampler
from queuescaler.scaling.sample import Problem, Reading, UnmeasurableError

SENDS_PER_LOOK = 0.1  # of the bound, and at most:
MAX_SENDS_PER_LOOK = 500
FRESH_FOR, FULL_FOR = 0.25, 0.02  # seconds for which a look is believed, if it showed room and if it didn't
RATE_SPAN = 1.0  # seconds over which the drain rate is measured
ROOM_TO_RETURN_TO = 0.1  # of the bound
SOONEST_RETRY, LATEST_RETRY = 1.0, 30.0  # seconds, before the jitter


class Priority(Enum):
    """The share of the bound that a message may fill, so that the least important are shed first."""

    LOW = 0.5
    MEDIUM = 0.8
    HIGH = 1.0


class QueueFullError(Exception):
    def __init__(self, stream: str, retry_after: float) -> None:
        super().__init__(f"the stream {stream!r} is full; try again in {retry_after:.1f}s")
        self.retry_after = retry_after


def sends_per_look(bound: float) -> int:
    return max(1, int(min(SENDS_PER_LOOK * bound, MAX_SENDS_PER_LOOK)))


class Bound:
    def __init__(
        self, link: Link, retention: Retention, stream: str, group: str, max_waiting: float, max_age: float
    ) -> None:
        self.waiting = 0  # at the last look, with our own sends since
        self.sending = 0
        self._link, self._retention, self._sampler = link, retention, StreamSampler(stream, group)
        self._max_waiting, self._max_age = max_waiting, max_age
        self._oldest_age, self._sends_left, self._looked_at = 0.0, 0, -math.inf
        self._drain_rate: float | None = None
        self._rate_from: tuple[float, Reading] | None = None
        self._looking = asyncio.Lock()

    async def has_room(self, priority: Priority) -> bool:
        """A True is used up by `take`, with no await in between."""
        while self._is_stale(priority):
            async with self._looking:
                if self._is_stale(priority):
                    await self._look()
        return self._fits(priority)

    async def look_once(self) -> None:
        """So that the stream and its group are ours to create, and not the first XADD's."""
        if self._looked_at < 0:
            await self.has_room(Priority.HIGH)

    def take(self) -> None:
        self.waiting += 1
        self._sends_left -= 1

    def refusal(self, priority: Priority) -> QueueFullError:
        """Jittered, so that those who were refused together don't return together."""
        in_the_way = self.waiting - (1 - ROOM_TO_RETURN_TO) * min(self._limit(priority), self.waiting)
        seconds = in_the_way / self._drain_rate if self._drain_rate else LATEST_RETRY / 3
        return QueueFullError(
            self._sampler.stream, min(max(seconds, SOONEST_RETRY), LATEST_RETRY) * random.uniform(1, 2)
        )

    def _limit(self, priority: Priority) -> float:
        """By the time the oldest is too old, newer ones face a longer wait still, so the age bounds the count too."""
        in_time = max(1, self._max_age * self._drain_rate) if self._drain_rate else math.inf
        return float(priority.value * min(self._max_waiting, in_time))

    def _fits(self, priority: Priority) -> bool:
        return self.waiting < self._limit(priority) and self._oldest_age <= priority.value * self._max_age

    def _is_stale(self, priority: Priority) -> bool:
        believed_for = FRESH_FOR if self._fits(priority) else FULL_FOR
        return self._sends_left <= 0 or time.monotonic() - self._looked_at > believed_for

    async def _look(self) -> None:
        unseen, taken_before = self.sending, self._sends_left
        try:
            reading = await self._link.call(self._read)
        except UnmeasurableError as error:
            if error.problem not in (Problem.STREAM_MISSING, Problem.GROUP_MISSING, Problem.WRONG_TYPE):
                raise
            return await self._retention.create()  # for a key of another type, this raises Redis's own error
        unwatched, self._looked_at = time.monotonic() - self._looked_at, time.monotonic()
        self._measure_drain_rate(reading, unwatched)
        self.waiting = reading.waiting + unseen + taken_before - self._sends_left
        self._oldest_age = reading.oldest_age or 0
        self._sends_left = sends_per_look(self._limit(Priority.HIGH))

    async def _read(self) -> Reading:
        try:
            return await self._sampler.read(self._link.redis)
        except ClientError as error:
            raise error.original from None  # producers catch redis-py's errors

    def _measure_drain_rate(self, reading: Reading, unwatched: float) -> None:
        """Only while messages wait: what idle workers take says nothing of what they could."""
        may_have_been_idle = unwatched > max(RATE_SPAN, reading.oldest_age or 0)
        if not reading.waiting or may_have_been_idle:
            self._rate_from = self._drain_rate = None
        if not reading.waiting:
            return
        if self._rate_from is None or self._rate_from[1].epoch != reading.epoch:
            self._rate_from = self._looked_at, reading
        elif (seconds := self._looked_at - self._rate_from[0]) >= RATE_SPAN:
            finished = reading.completed - self._rate_from[1].completed
            if finished > 0:
                rate = finished / seconds
                self._drain_rate, self._rate_from = (rate + (self._drain_rate or rate)) / 2, (self._looked_at, reading)
