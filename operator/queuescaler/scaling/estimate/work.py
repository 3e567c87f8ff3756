"""What the pods did, and when that would mislead: in a stall, just after a change, and when messages are lost."""

import math
from typing import NamedTuple

from queuescaler.scaling.estimate.average import SURPRISE_SIGMAS, Tally, sigmas
from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.estimate.jobs import Jobs, Occupancy
from queuescaler.scaling.settings import MIN_HISTORY_SECONDS, MIN_WINDOW_SECONDS

GROWTH = 1.2  # a smaller change in the fleet hardly distorts its throughput
LOSSES_SHOWN_FOR_SECONDS = 300.0


class Work(NamedTuple):
    paid: Tally = Tally()  # the messages that finished, over the time of all the working pods
    done: Tally = Tally()  # without long jobs: each counts as finished once it is long-held, and its pod as gone
    held_seconds: float = 0.0  # of the entries in progress
    job: float = 0.0  # seconds

    @classmethod
    def of(cls, interval: Interval, jobs: Jobs, before: Occupancy, after: Occupancy) -> "Work":
        seconds, half = interval.seconds, interval.seconds / 2
        finished = interval.acknowledged if jobs.acknowledging else interval.delivered
        paid = Tally(finished, half * (before.working + after.working), seconds)
        uncaught = paid.exposure - half * (before.caught + after.caught)
        done = Tally(finished + jobs.newly_long(interval), uncaught, seconds)
        return cls(paid, done, half * (before.in_progress + after.in_progress), jobs.holding_time)

    @property
    def held(self) -> float:
        return self.held_seconds / self.done.seconds

    def then(self, later: "Work") -> "Work":
        return Work(later.paid, self.done.plus(later.done), self.held_seconds + later.held_seconds, later.job)


class Stall(NamedTuple):
    """The time for which pods have had work, and have finished none of it."""

    seconds: float = 0.0
    work: Work = Work()
    pods: int = 0  # that were working when it began
    unusual: bool = False  # it has lasted far longer than a job

    @property
    def lasting(self) -> bool:
        return self.unusual and self.seconds >= MIN_HISTORY_SECONDS

    def learn(self, interval: Interval, work: Work, occupancy: Occupancy, longest: float) -> "Stall":
        has_work = interval.saturated or occupancy.in_progress or (interval.after.in_flight and self.pods)
        if work.paid.events or not (occupancy.working and has_work):
            return Stall()
        seconds = self.seconds + interval.seconds
        return Stall(seconds, self.work.then(work), self.pods or occupancy.working, seconds > longest)

    def ends_as_one(self, interval: Interval) -> bool:
        """Most of the jobs that stalled end together, as when a quota is renewed."""
        ended = (entries for age, entries in interval.gone() if age >= self.seconds)
        return self.unusual and self.pods > 1 and sum(ended) > interval.before.held_longer_than(self.seconds) / 2


class Transient(NamedTuple):
    full: bool = False  # the pods could not have taken more
    drained_at: float = -math.inf  # by when removed pods have finished their last jobs
    steady_from: float = -math.inf  # from when the jobs that finish were begun by this fleet, as full as it is now

    def learn(self, interval: Interval, pods: int, after: Occupancy, jobs: Jobs, tolerated: float) -> "Transient":
        # Messages also wait for pods that take small batches, but only until the next read.
        busy = interval.backlogged if interval.delivered else self.full
        busy = busy or (interval.after.oldest_age or 0) > tolerated or not after.in_progress
        full, job = interval.saturated and (busy or interval.read_partly_acknowledged), jobs.holding_time
        drained_at = interval.end + 2 * job + interval.seconds if after.working < pods else self.drained_at
        if after.in_progress and jobs.long_after == math.inf:  # nothing says yet how long that takes
            return Transient(full, drained_at, math.inf)
        grown = after.working > GROWTH * pods > 0  # with no readiness probe, new pods may not even read yet
        changed = grown or (full and not self.full) or self.steady_from == math.inf
        steady_from = interval.end + max(job, MIN_WINDOW_SECONDS if grown else 0) if changed else self.steady_from
        return Transient(full, drained_at, max(drained_at, steady_from))


class Losses(NamedTuple):
    """Messages that a capped stream dropped unread. They leave it as finished ones do, and must not pass for them."""

    messages: int = 0
    last_at: float = -math.inf
    suspected: bool = False  # the last interval's acknowledgements may include some

    def recent(self, time: float) -> int:
        return self.messages if time - self.last_at < LOSSES_SHOWN_FOR_SECONDS else 0

    def learn(self, interval: Interval, capacity: float | None) -> "Losses":
        """Redis does not always leave proof. A trim that comes with twice what the pods can do is enough."""
        lost, suspected = max(0, interval.after.lost - interval.before.lost), False
        if interval.after.overrun and capacity is not None:
            possible = capacity * interval.seconds
            suspected = sigmas(interval.acknowledged, possible) > SURPRISE_SIGMAS
            if suspected and interval.acknowledged > 2 * possible:
                lost += round(interval.acknowledged - possible)
            suspected |= bool(lost or self.recent(interval.end))
        if lost:
            return Losses(self.recent(interval.end) + lost, interval.end, suspected)
        return self._replace(suspected=suspected)
