"""When the waiting messages arrived, so that their deadlines don't recede.

A backlog belongs to one queue and its drain time. The forecast sees only deadlines, so those of several can be merged.
"""

from collections.abc import Iterator
from typing import NamedTuple

from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.sample import Reading
from queuescaler.scaling.settings import AIM

COHORTS_PER_DRAIN_TIME = 30


class Deadline(NamedTuple):
    messages: int  # a cohort, and all that is ahead of it
    seconds: float  # until its promise is broken; negative once it is
    drain_time: float

    @property
    def margin(self) -> float:
        """Seconds before the deadline by which we aim to begin it."""
        return (1 - AIM) * self.drain_time


class Cohort(NamedTuple):
    """Messages that arrived at about the same time."""

    arrived_at: float
    messages: int


class Backlog(NamedTuple):
    cohorts: tuple[Cohort, ...] = ()  # oldest first

    @classmethod
    def at_first_sight(cls, time: float, queue: Reading, arrival_rate: float, drain_time: float) -> "Backlog":
        """What the arrival rate explains came evenly, and the rest came with the oldest message.

        If that is overdue already, all get one whole drain time from now.
        """
        age = queue.oldest_age if queue.oldest_age and queue.oldest_age < drain_time else 0
        steps = COHORTS_PER_DRAIN_TIME
        each = min(queue.waiting, round(arrival_rate * age)) // steps
        even = (Cohort(time - age * (1 - step / steps), each) for step in range(steps))
        cohorts = (Cohort(time - age, queue.waiting - each * steps), *even)
        return cls(tuple(cohort for cohort in cohorts if cohort.messages))

    def learn(self, interval: Interval, drain_time: float) -> "Backlog":
        cohorts, since = list(self.cohorts), interval.end - interval.seconds
        known = sum(cohort.messages for cohort in cohorts)
        added = max(interval.arrivals, interval.after.waiting - known)
        if cohorts and since - cohorts[-1].arrived_at < drain_time / COHORTS_PER_DRAIN_TIME:
            cohorts[-1] = Cohort(cohorts[-1].arrived_at, cohorts[-1].messages + added)
        elif added:
            cohorts.append(Cohort(since, added))

        taken = known + added - interval.after.waiting
        while cohorts and taken >= cohorts[0].messages:
            taken -= cohorts.pop(0).messages
        if taken:
            cohorts[0] = Cohort(cohorts[0].arrived_at, cohorts[0].messages - taken)
        if len(cohorts) > 2 * COHORTS_PER_DRAIN_TIME:  # the oldest are overdue, and so all alike
            cohorts[:2] = [Cohort(cohorts[0].arrived_at, cohorts[0].messages + cohorts[1].messages)]
        return Backlog(tuple(cohorts))

    def deadlines(self, time: float, drain_time: float) -> Iterator[Deadline]:
        ahead = 0
        for arrived_at, messages in self.cohorts:
            ahead += messages
            yield Deadline(ahead, arrived_at + drain_time - time, drain_time)
