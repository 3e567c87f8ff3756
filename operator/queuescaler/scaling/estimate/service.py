"""μ, the service rate: the messages that finished, over the pod-seconds for which pods were busy.

A slot is busy while it holds a message, if pods hold one at a time or their slots are known. Any other pod is known to
be busy only while it is full. At other times it gives only a floor for μ.
"""

import math
from typing import NamedTuple

from queuescaler.scaling.estimate.average import Average, Tally
from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.estimate.jobs import Occupancy
from queuescaler.scaling.estimate.work import GROWTH, Work
from queuescaler.scaling.sample import Reading
from queuescaler.scaling.settings import MIN_HISTORY_SECONDS, MIN_WINDOW_SECONDS, RETRY_SECONDS

MIN_JOBS, MEMORY_JOBS = 30, 1000  # to base a figure on, and to be good to about 3%
SEVERAL = 1.5  # entries for each pod, from which pods are concurrent, prefetch or take batches
MAX_VISIBLE_RATE = 100  # above it, much of a pod's time passes between an ack and the next read
IN_STEP = 0.75  # of arrivals, found just after they came: samples in step with a producer. Chance gives a half
MEMORY_SAMPLES = 8  # of what a full pod holds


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
    def one_at_a_time(self) -> bool:
        return 1 / SEVERAL < self.entries < SEVERAL

    def most_pods_reading(self, occupancy: Occupancy) -> float:
        """Under a backlog, every pod that reads is full. Until that has been measured, it is at least one entry."""
        if not (self.measured or occupancy.in_progress) or self.entries < 1 / SEVERAL:
            return math.inf
        return round(occupancy.in_progress / (self.entries if self.several and self.measured else 1)) + occupancy.caught

    def learn(self, held: float, *, full: bool) -> "Concurrency":
        """`held` is the entries in progress for each pod."""
        if full:
            return Concurrency(self.entries + (held - self.entries) / (MEMORY_SAMPLES if self.measured else 1), True)
        if held >= SEVERAL * (self.slots if self.measured else 1):
            return Concurrency(max(held, self.entries), measured=False)
        return self


class Visibility(NamedTuple):
    """Whether samples show how busy pods are. They don't if they never catch a job, or fall in step with a timer."""

    caught_a_job: bool = False
    young: Tally = Tally()  # of the arrivals

    def learn(self, interval: Interval) -> "Visibility":
        queue, half = interval.after, interval.seconds / 2
        young = sum(held.entries for held in queue.held if held.seconds < half)
        young += queue.waiting if (queue.oldest_age or math.inf) < half else 0
        new = Tally(min(young, interval.arrivals), interval.arrivals).faded(exposure=MIN_JOBS)
        caught_a_job = self.caught_a_job or interval.before.in_flight > 0
        return Visibility(caught_a_job, self.young.faded(exposure=MEMORY_JOBS).plus(new))

    def holds(self, queue: Reading, concurrency: Concurrency, rate: float | None) -> bool:
        """Slots that are free while messages are held back are not idle for want of work."""
        all_running = queue.in_flight >= queue.slots or not queue.claimed if queue.slots else concurrency.one_at_a_time
        in_step = self.young.events > IN_STEP * self.young.exposure + math.sqrt(self.young.exposure)
        return self.caught_a_job and all_running and (rate or 0) < MAX_VISIBLE_RATE and not in_step


class ServiceRate(NamedTuple):
    average: Average = Average()
    measured: bool = False  # if not, the average is only a least rate: a floor for μ. A guess counts as measured
    next_floor: Tally = Tally()
    seconds_with_room: float = math.inf  # since the pods were last full

    @classmethod
    def guessed(cls, rate: float | None) -> "ServiceRate":
        """A guess weighs as much as a pod's first half minute, or its first job."""
        weight = min(max(MIN_HISTORY_SECONDS * (rate or 0), 1), MIN_JOBS)
        return cls(Average().add(Tally(weight, weight / rate)), measured=True, seconds_with_room=0) if rate else cls()

    @property
    def rate(self) -> float | None:
        total = self.average.total
        return total.rate if total.events and total.exposure else None

    def learn(self, work: Work, pod: Concurrency, trial: float, full: bool, exact: bool, seen: bool) -> "ServiceRate":
        """It is `exact` if the fleet was steady all through, and `seen` if samples show how busy the pods were."""
        tally, with_room = work.done, 0 if full and exact else self.seconds_with_room + work.done.seconds
        if not exact and (self.measured or not full):
            return self
        if seen and full:
            tally = tally._replace(exposure=min(work.held_seconds, tally.exposure))
        elif seen:  # short jobs come and go between samples, so a sight of them says less than their number suggests
            weight = 1 / (1 + (self.rate or tally.events / max(work.held_seconds, 1)))
            tally = Tally(weight * tally.events, weight * work.held_seconds / pod.slots, tally.seconds)
        elif not full:
            return self._replace(seconds_with_room=with_room)._raise_floor(work, pod, trial)
        # Until it is exact, the last round of jobs is kept, since one interval may hold all of a round or none.
        kept = MIN_JOBS / 2 if exact else work.held + 1
        average = self.average if self.measured else Average().add(self.average.total.faded(kept))
        average = average.add(tally, events=max(MEMORY_JOBS, MIN_JOBS * work.held))
        changed = average.since_change(max(work.job, MIN_WINDOW_SECONDS), math.sqrt(pod.slots))
        return ServiceRate(changed or average, measured=exact, seconds_with_room=with_room)

    def _raise_floor(self, work: Work, concurrency: Concurrency, trial: float) -> "ServiceRate":
        """Takes it that a share `trial` of the pods could have done this work, which tries that out."""
        pods = work.done.pods
        if self.seconds_with_room > RETRY_SECONDS:  # again, since jobs may have become faster
            pods = max(math.floor(trial * pods), min(pods, 1 / GROWTH))
        if concurrency.several:  # a pod that holds nothing is idle, and none can hold more than a full one
            pods = max(min(pods, work.held), min(work.done.pods, work.held / concurrency.slots) * concurrency.measured)
        floor = self.next_floor.plus(work.done._replace(exposure=pods * work.done.seconds))
        to_outweigh = self.average.total.events if self.measured and self.seconds_with_room <= RETRY_SECONDS else 0
        enough_jobs = floor.events >= max(MIN_JOBS, to_outweigh)
        if not (enough_jobs and floor.exposure and floor.seconds >= 2 * max(work.job, MIN_WINDOW_SECONDS)):
            return self._replace(next_floor=floor)
        if floor.rate > (self.rate or 0) * (GROWTH if self.measured else 1):
            return ServiceRate(Average().add(floor), seconds_with_room=self.seconds_with_room)
        return self._replace(next_floor=Tally())
