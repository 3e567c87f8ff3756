"""Turns intervals into stretches of work that can be learned from.

Three kinds of time would mislead: a silence in which nothing finishes, the time that new pods take to finish their
first jobs, and the time that removed pods take to finish their last.
"""

import math
from typing import NamedTuple

from queuescaler.scaling.estimate.average import Tally
from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.estimate.jobs import Occupancy
from queuescaler.scaling.settings import MIN_WINDOW_SECONDS

MAX_CYCLE_SECONDS = 120.0  # pauses that are further apart are separate outages
MAX_RECONNECT_SECONDS = 30.0  # that workers are given to find Redis again
GROWTH = 1.2  # a smaller change in the fleet hardly distorts its throughput


class Work(NamedTuple):
    seconds: float = 0.0
    finished: int = 0
    pod_seconds: float = 0.0  # of the pods that were not caught in a long job
    held_seconds: float = 0.0  # of the entries in progress
    saturated: bool = True  # messages waited at every sample
    full: bool = False  # and the pods could not have taken more

    @classmethod
    def of(cls, interval: Interval, finished: int, before: Occupancy, after: Occupancy, *, full: bool) -> "Work":
        pods, held = (before.available + after.available) / 2, (before.in_progress + after.in_progress) / 2
        return cls(
            interval.seconds, finished, pods * interval.seconds, held * interval.seconds, interval.saturated, full
        )

    @property
    def pods(self) -> float:
        return self.pod_seconds / self.seconds

    @property
    def tally(self) -> Tally:
        return Tally(self.finished, self.pod_seconds, self.seconds)

    def then(self, later: "Work") -> "Work":
        return Work(
            self.seconds + later.seconds,
            self.finished + later.finished,
            self.pod_seconds + later.pod_seconds,
            self.held_seconds + later.held_seconds,
            self.saturated and later.saturated,
            self.saturated and later.full,
        )


class Silence(NamedTuple):
    """The time for which pods have had work, and have finished none of it."""

    work: Work = Work()
    pods: int = 0  # that were working when it began
    stalled: bool = False  # it has lasted far longer than a job
    stalls_recur: bool = False  # since the last stall, only long jobs have finished

    def goes_on(self, work: Work, pods: int, stall_after: float) -> "Silence":
        work = self.work.then(work)
        return Silence(work, self.pods or pods, work.seconds > stall_after, self.stalls_recur)

    def ends(self, work: Work, *, only_long_jobs: bool) -> tuple["Silence", Work | None]:
        """Also returns what μ may learn from. One stall is an outage; a second in a row means jobs are that long."""
        after = Silence(stalls_recur=only_long_jobs and (self.stalled or self.stalls_recur))
        return after, None if self.stalled and not self.stalls_recur else self.work.then(work)


class Settling(NamedTuple):
    """From when the jobs that finish were begun under the present conditions."""

    filled_at: float = -math.inf  # after the fleet last grew
    drained_at: float = -math.inf  # after it last shrank
    full_from: float | None = None  # None while the pods have room
    reconnected_at: float = -math.inf  # after Redis was last out of reach

    def after_blind_spell(self, time: float, seconds: float) -> "Settling":
        """Workers that lost Redis too come back one by one. With backoff, that can take as long as it was away."""
        back_at = time + min(seconds, MAX_RECONNECT_SECONDS)
        return self._replace(reconnected_at=back_at, filled_at=max(self.filled_at, back_at))

    def follow_fleet(self, interval: Interval, before: int, after: int, job: float, *, visible: bool) -> "Settling":
        """Unless the pods' busy time is `visible`, new ones may not even read yet."""
        if after > GROWTH * before > 0:
            filled_at = interval.end + max(job, 0 if visible else MIN_WINDOW_SECONDS)
            return self._replace(filled_at=max(filled_at, self.reconnected_at))
        if after < before:
            return self._replace(drained_at=interval.end + 2 * job + interval.seconds / 2)
        return self

    def follow_queue(self, interval: Interval, job: float, *, full: bool) -> "Settling":
        if full:
            return self._replace(full_from=interval.end + job) if self.full_from is None else self
        return self._replace(full_from=None) if interval.delivered or not interval.saturated else self

    def is_full(self, time: float) -> bool:
        return self.full_from is not None and time >= self.full_from


class Pauses(NamedTuple):
    """A fleet that keeps pausing as one, as under a quota for each minute, is judged on whole cycles."""

    resumed_at: float = -math.inf
    cycle: Work = Work()  # since then

    def recur(self, time: float) -> bool:
        return time - self.resumed_at < MAX_CYCLE_SECONDS

    def learn(self, time: float, work: Work, *, resumed: bool) -> tuple["Pauses", Work | None]:
        """Also returns a cycle that has ended. A single pause is an outage, and says nothing."""
        if not resumed:
            return self._replace(cycle=self.cycle.then(work)), None
        return Pauses(time), self.cycle.then(work) if self.recur(time) else None
