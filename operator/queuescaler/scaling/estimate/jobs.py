"""How long entries are held, and which are held for far longer than that.

A long-held entry may be a long job, a hung one, or a failure that nobody will acknowledge. The queue tells them
apart: if messages wait while a pod holds nothing newer, that pod is caught in a job.
"""

import math
from typing import NamedTuple

from queuescaler.scaling.estimate.average import Tally
from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.sample import Fleet, Held, Reading

LONG = 4  # times the usual
MIN_LONG_SECONDS = 4.0  # shorter jobs change hands faster than samples can follow
MAX_FIRST_JOB_SECONDS = 900.0  # of patience, while nothing says how long a job takes
MEMORY_HOLDINGS = 50
MEMORY_JOBS = 1000  # good to about 3%
READS_WITHOUT_ACK = 4  # after which workers are taken not to acknowledge
LARGEST_USUAL_READ = 100  # entries; no library that sets a COUNT takes more


class Occupancy(NamedTuple):
    """What the pods are doing at one sample."""

    working: int = 0  # pods that have started
    in_progress: int = 0  # entries that have been held for a usual time
    caught: int = 0  # of the working pods, those that long jobs keep from taking anything
    caught_per_entry: float = 0.0  # of the long-held ones: 1 for long jobs, and 0 for failures

    @property
    def available(self) -> int:
        return self.working - self.caught

    def no_more_caught_than(self, before: "Occupancy") -> "Occupancy":
        per_entry = min(self.caught_per_entry, before.caught_per_entry)
        return self._replace(caught=min(self.caught, before.caught), caught_per_entry=per_entry)


class Jobs(NamedTuple):
    holding: Tally = Tally()  # acknowledged messages, and the seconds for which they had been held
    longest_holding: float = 0.0
    long: Tally = Tally()  # messages that became long-held, out of all
    reads_without_ack: int = 0

    @property
    def holding_time(self) -> float | None:
        return self.holding.exposure / self.holding.events if self.holding.events else None

    @property
    def long_after(self) -> float:
        """Until a job has finished, none is unusual."""
        if self.holding_time is None:
            return math.inf
        # Where jobs are much alike, a failure shows sooner.
        beyond_all = 2 * self.longest_holding if self.holding.events >= MEMORY_HOLDINGS / 2 else math.inf
        return max(min(LONG * self.holding_time, beyond_all), MIN_LONG_SECONDS)

    @property
    def long_share(self) -> float:
        return self.long.rate if self.long.events else 0

    @property
    def acknowledging(self) -> bool:
        return self.reads_without_ack < READS_WITHOUT_ACK

    def learn(self, interval: Interval, ready_before: int, ready: int) -> "Jobs":
        jobs = self._learn_holding(interval) if interval.acknowledged else self
        if not interval.acknowledged and ready <= ready_before and _took_more_with_no_room(interval, ready):
            jobs = jobs._replace(reads_without_ack=self.reads_without_ack + 1)
        long = self._newly_long(interval)
        earlier = self.long.times(MEMORY_JOBS / max(MEMORY_JOBS, self.long.exposure))
        return jobs._replace(long=earlier.plus(Tally(long, long + interval.acknowledged)))

    def finished(self, interval: Interval) -> int:
        """A job counts as finished once it is long-held, so that the rest of it can't spoil μ."""
        return interval.acknowledged + self._newly_long(interval) if self.acknowledging else interval.delivered

    def long_held(self, queue: Reading) -> list[Held]:
        long_after = self.long_after
        return [held for held in queue.held if _overrun(held, long_after) > 0]

    def occupancy(self, queue: Reading, fleet: Fleet, working: int, before: Occupancy) -> Occupancy:
        if not self.acknowledging:
            return Occupancy(working)
        abandoned = abandoned_entries(queue, fleet)
        long = max(0, sum(held.entries for held in self.long_held(queue)) - abandoned)
        in_progress = max(0, queue.in_flight - abandoned - long)
        # What was seen fades: fast while the queue could show it again, and slowly while it is empty.
        per_entry = before.caught_per_entry * (0.9 if queue.waiting else 0.998)
        if queue.waiting and long:
            per_entry = max(per_entry, min(1, (working - in_progress) / long))
        caught = min(round(per_entry * long), working - bool(in_progress))
        return Occupancy(working, in_progress, max(0, caught), per_entry)

    def _learn_holding(self, interval: Interval) -> "Jobs":
        ended, most = list(interval.ended()), LONG * self.long_after
        seconds = sum(min(age, most) * entries for age, entries in ended)
        # Some came and went unseen. Others may have left without an acknowledgement, claimed by another consumer.
        seconds *= interval.acknowledged / max(interval.acknowledged, sum(entries for _, entries in ended))
        holding = self.holding.faded(max(MEMORY_HOLDINGS, 4 * interval.acknowledged))
        longest = max(self.longest_holding, ended[0][0] if ended else 0)
        return Jobs(holding.plus(Tally(interval.acknowledged, seconds)), longest, self.long, reads_without_ack=0)

    def _newly_long(self, interval: Interval) -> int:
        long_after = self.long_after
        return sum(held.entries for held in interval.after.held if 0 < _overrun(held, long_after) <= interval.seconds)


def abandoned_entries(queue: Reading, fleet: Fleet) -> int:
    """Those that nobody has touched since before any present pod started."""
    return 0 if fleet.oldest_pod_age is None else queue.idle_longer_than(fleet.oldest_pod_age)


def _overrun(held: Held, long_after: float) -> float:
    """The entries of one read may be worked through in turn."""
    return held.seconds - long_after * (held.entries if held.consumer else 1)


def _took_more_with_no_room(interval: Interval, pods: int) -> bool:
    """Whether pods that had no room took more messages, which they do only when they are done with others."""
    queue = interval.after
    consumers_before, consumers = ({held.consumer for held in each.held} for each in (interval.before, queue))
    if queue.in_flight <= pods or len(consumers) > len(consumers_before):
        return False
    overfull = queue.held_longer_than(MAX_FIRST_JOB_SECONDS) > LARGEST_USUAL_READ * pods
    return interval.read_from_backlog or (overfull and interval.delivered > 0)
