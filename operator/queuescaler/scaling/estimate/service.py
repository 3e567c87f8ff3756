"""μ, the service rate: the messages that finished, over the pod-seconds for which pods were busy.

A pod that holds one message at a time is busy while it holds one. Any other pod is known to be busy only while it
is full. At other times it gives only a floor for μ.
"""

import math
from typing import NamedTuple

from queuescaler.scaling.estimate.average import Average, Estimate, Tally
from queuescaler.scaling.estimate.jobs import MEMORY_JOBS, Occupancy
from queuescaler.scaling.estimate.work import GROWTH, Work
from queuescaler.scaling.settings import MIN_WINDOW_SECONDS, RETRY_SECONDS

MIN_JOBS = 30  # to base a floor on
SEVERAL = 1.5  # entries for each pod, from which pods are concurrent, prefetch or take batches
MIN_VISIBLE_JOB_SECONDS = 0.01  # below it, much of a pod's time passes between an ack and the next read


class Concurrency(NamedTuple):
    entries: float = 1.0  # that a full pod holds: many with prefetch, and none with NOACK
    measured: bool = False  # if not, it is only the most that was seen

    @property
    def slots(self) -> float:
        return max(1, self.entries)

    @property
    def several(self) -> bool:
        return self.entries >= SEVERAL

    @property
    def holds_nothing(self) -> bool:
        return self.entries < 0.25

    def pods_reading(self, occupancy: Occupancy, *, backlogged: bool) -> tuple[int, float]:
        """At least and at most, by what is held. Under a backlog, every pod that reads is full."""
        if not self.measured or self.holds_nothing:
            return 0, math.inf
        least = 0 if self.several else math.floor(occupancy.in_progress / self.slots)
        least_held = 0.9 * self.entries if self.several else min(1, self.entries)
        return least, math.ceil(occupancy.in_progress / least_held) + occupancy.caught if backlogged else math.inf

    def learn(self, held: float, *, full: bool) -> "Concurrency":
        """`held` is the entries in progress for each pod."""
        if full:
            return Concurrency(self.entries + (held - self.entries) / 8 if self.measured else held, measured=True)
        if held >= SEVERAL * (self.slots if self.measured else 1):
            return Concurrency(max(held, self.entries), measured=False)
        return self


class ServiceRate(NamedTuple):
    average: Average = Average()
    measured: bool = False  # if not, the average is only a least rate: a floor for μ. A guess counts as measured
    next_floor: Tally = Tally()
    seconds_with_room: float = math.inf  # since the pods were last full
    unseen: int | None = 0  # jobs that finished before any sample caught one running; None once one has

    @classmethod
    def guessed(cls, rate: float | None) -> "ServiceRate":
        """A guess weighs as much as one pod's minute, within limits."""
        if not rate:
            return cls()
        weight = min(max(60 * rate, 3), 5 * MIN_JOBS)
        return cls(Average.of(Tally(weight, weight / rate)), measured=True, seconds_with_room=0)

    @property
    def rate(self) -> float | None:
        total = self.average.total
        return total.rate if total.events and total.exposure else None

    def estimate(self) -> Estimate | None:
        if self.rate is None:
            return None
        return self.average.total.estimate() if self.measured else Estimate.exactly(self.rate)

    def busy_time_is_visible(self, concurrency: Concurrency) -> bool:
        too_short = (self.rate or 0) * MIN_VISIBLE_JOB_SECONDS > 1
        return self.unseen is None and not (concurrency.several or concurrency.holds_nothing or too_short)

    def glimpse(self, work: Work) -> "ServiceRate":
        """If many jobs ended before a sample first caught one running, they are far shorter than an interval."""
        if self.unseen is None:
            return self
        if not work.held_seconds:
            return self._replace(unseen=self.unseen + work.finished)
        if self.measured or self.unseen < MIN_JOBS:
            return self._replace(unseen=None)
        few = Tally(self.unseen, work.seconds, work.seconds).faded(3)
        return self._replace(average=Average.of(few), measured=True, unseen=None)

    def for_more_slots(self, factor: float) -> "ServiceRate":
        """Pods that were timed on one job at a time turn out to run several. A full pod will show whether it holds."""
        total = self.average.total
        if not (self.rate and total.seconds):  # nothing is known, or only a hint for the whole pod
            return self
        return self._replace(average=Average.of(total._replace(exposure=total.exposure / factor)), measured=False)

    def measure(self, work: Work, concurrency: Concurrency, holding_time: float, dispersion: float) -> "ServiceRate":
        tally = self._busy(work, concurrency)
        if tally is None:
            return self
        average = self.average
        if self.rate is None:  # the first jobs can't have taken longer than all this time
            tally = tally._replace(exposure=min(tally.exposure, tally.events * tally.seconds))
        elif not self.measured:
            # One interval may hold all of a round of jobs or none of it, so the floor weighs as much as a round.
            a_round = concurrency.slots * work.pods if concurrency.several and holding_time > work.seconds else 0
            average = Average.of(average.total.faded(max(a_round, 3 * math.sqrt(concurrency.slots))))
        # Jobs that begin together end together, so remember several rounds of them.
        average = average.add(tally, events=max(MEMORY_JOBS, 4 * holding_time * tally.events / tally.seconds))
        changed = average.since_change(max(holding_time, MIN_WINDOW_SECONDS), dispersion)
        return self._replace(average=changed or average, measured=True)

    def raise_floor(self, work: Work, concurrency: Concurrency, holding_time: float, trial: float) -> "ServiceRate":
        """Takes it that a smaller fleet could have done this work, which tries one out. `trial` is its share."""
        learned = self._replace(
            next_floor=Tally(), seconds_with_room=0 if work.full else self.seconds_with_room + work.seconds
        )
        if self.busy_time_is_visible(concurrency):
            return learned
        busy = _busy_at_most(work, concurrency, _pods_to_try(work.pods, trial, learned.seconds_with_room))
        floor = self.next_floor.plus(Tally(work.finished, busy, work.seconds))
        long_enough = floor.seconds >= max(3 * holding_time, 2 * MIN_WINDOW_SECONDS)
        if floor.events < (10 * MIN_JOBS if self.measured else MIN_JOBS) or not long_enough or not floor.exposure:
            return learned._replace(next_floor=floor)
        if floor.rate > (self.rate or 0) * (1.1 if self.measured else 1):
            return learned._replace(average=Average.of(floor), measured=False)
        return learned

    def _busy(self, work: Work, concurrency: Concurrency) -> Tally | None:
        if not self.busy_time_is_visible(concurrency):
            return work.tally if work.full and work.pod_seconds else None
        busy = work.held_seconds / concurrency.slots
        if work.full:  # every pod that holds something is busy, even if dead pods' entries have made `slots` too high
            return Tally(work.finished, max(busy, min(work.held_seconds, work.pod_seconds)), work.seconds)
        # Short jobs come and go between samples, so a glimpse of them says less than their number suggests.
        weight = 1 / (1 + (self.rate or work.finished / max(busy, 1)))
        return Tally(weight * work.finished, weight * busy, work.seconds)


def _pods_to_try(pods: float, trial: float, seconds_with_room: float) -> float:
    """Pods that have never been full are cut boldly. Otherwise seldom and gently, in case jobs have become faster."""
    if seconds_with_room < RETRY_SECONDS:
        return pods
    if seconds_with_room == math.inf:
        return max(math.floor(trial * pods), 0.9)  # a lone pod that has room needs no help
    return math.ceil(trial * pods) if trial > 1 / GROWTH else max(math.floor(pods / GROWTH), 1)


def _busy_at_most(work: Work, concurrency: Concurrency, pods: float) -> float:
    """The pod-seconds that would have done, if so many pods are enough."""
    busy = pods * work.seconds
    if concurrency.several:
        busy = min(busy, work.held_seconds)  # a pod that holds nothing is idle
    if concurrency.measured:
        busy = max(busy, work.held_seconds / concurrency.slots)  # and none can hold more than a full one
    return min(busy, work.pod_seconds)
