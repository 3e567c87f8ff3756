"""How long entries are held, and which are held for far longer than that.

A long-held entry may be a long job, a hung one, or a failure that nobody will acknowledge. The queue tells them
apart: if messages wait while a pod holds nothing newer, that pod is caught in a job.
"""

import math
from itertools import islice
from typing import NamedTuple

from queuescaler.scaling.estimate.average import Tally
from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.estimate.survival import Span, Survival
from queuescaler.scaling.sample import Fleet, Held, Reading
from queuescaler.scaling.settings import MIN_HISTORY_SECONDS

USUAL, LONG = 0.75, 3  # a long job takes this many times as long as this share of them do
MIN_LONG_SECONDS = 4.0  # shorter jobs change hands faster than samples can follow
MAX_FIRST_JOB_SECONDS = 900.0  # of patience, while nothing says how long a job takes
MEMORY_HOLDINGS = 50
ROUNDS = 4  # of jobs, that make a habit: one stall of all the pods leaves the usual length as it is
FADING = 0.9  # of the evidence that pods are caught, at each sample
LARGEST_USUAL_READ = 100  # entries; no library that sets a COUNT takes more


class Occupancy(NamedTuple):
    """What the pods are doing at one sample."""

    working: int = 0  # pods that have started
    in_progress: int = 0  # entries that have been held for a usual time
    caught: int = 0  # of the working pods, those that take nothing: in a long job, or deaf
    caught_per_entry: float = 0.0  # of the long-held ones: 1 for long jobs, and 0 for failures


class Jobs(NamedTuple):
    curve: Survival = Survival()
    holding_time: float = 0.0  # the mean, without the rest of each long-held one; 0 until one has finished
    long_after: float = math.inf
    reads_without_ack: int = 0
    failures: Tally = Tally()  # among the last few to finish
    longest: float | None = None  # that was seen, once one was seen to end. It does not fade

    @property
    def failing(self) -> bool:
        """Then their lengths say nothing of jobs that succeed."""
        return self.failures.events > max(ROUNDS, self.failures.exposure - self.failures.events)

    @property
    def acknowledging(self) -> bool:
        return self.reads_without_ack < ROUNDS

    def learn(self, interval: Interval, ready_before: int, ready: int) -> "Jobs":
        if not (interval.acknowledged or interval.after.in_flight):
            return self
        new = Tally(max(0, interval.after.failed - interval.before.failed), interval.acknowledged)
        failures = self.failures.faded(exposure=ROUNDS * ROUNDS).plus(new)
        seen = [age + interval.seconds / 2 for age, _ in islice(interval.gone(), 1)]
        seen += [min(held.seconds, MAX_FIRST_JOB_SECONDS) for held in interval.after.held if self.longest]
        jobs = self._replace(failures=failures, longest=max([self.longest or 0, *seen]) or None)
        if jobs.failing:
            return jobs
        reads = self.reads_without_ack + (ready <= ready_before and _took_more_with_no_room(interval, ready))
        memory = max(MEMORY_HOLDINGS, ROUNDS * max(interval.acknowledged, interval.after.in_flight))
        curve, reads = self.curve.add(_spans(interval), memory), 0 if interval.acknowledged else reads
        if curve.longest is None:
            return jobs._replace(curve=curve, reads_without_ack=reads)
        long_after = max(LONG * curve.quantile(USUAL), MIN_LONG_SECONDS)
        return Jobs(curve, curve.mean(long_after), long_after, reads, failures, jobs.longest)

    def longest_stall(self, slots: float, rate: float | None, queue: Reading) -> float:
        """For which it is usual that nothing finishes. Until a job has, `rate` is a hint."""
        if self.long_after < math.inf:  # the more jobs there are, the sooner one ends, unless all end together
            seconds = self.holding_time * (1 + 2 * ROUNDS / max(1, queue.in_flight))
            return min(self.long_after, max(seconds, MIN_LONG_SECONDS))
        unknown = MAX_FIRST_JOB_SECONDS if queue.in_flight else MIN_HISTORY_SECONDS
        return max(LONG * slots / rate, MIN_LONG_SECONDS) if rate else unknown

    def newly_long(self, interval: Interval) -> int:
        held = interval.after.held if self.acknowledging else ()
        return sum(each.entries for each in held if 0 < self._overrun(each) <= interval.seconds)

    def occupancy(self, queue: Reading, fleet: Fleet, working: int, before: Occupancy, judge: bool) -> Occupancy:
        """Unless it may `judge`, no more pods are caught than before."""
        if not self.acknowledging:
            return Occupancy(working)
        abandoned = abandoned_entries(queue, fleet)
        long = max(0, sum(held.entries for held in queue.held if self._overrun(held) > 0) - abandoned)
        in_progress = max(0, queue.in_flight - abandoned - long)
        per_entry = before.caught_per_entry * (FADING if queue.waiting else 1)  # while the queue could show it again
        if queue.waiting and long and judge:
            per_entry = max(per_entry, min(1, (working - in_progress - queue.deaf) / long))
        most = min(working - bool(in_progress), working if judge else before.caught)
        return Occupancy(working, in_progress, max(0, min(round(per_entry * long) + queue.deaf, most)), per_entry)

    def _overrun(self, held: Held) -> float:
        """The entries of one read may be worked through in turn."""
        return held.seconds - self.long_after * (held.entries if held.consumer else 1)


def abandoned_entries(queue: Reading, fleet: Fleet) -> int:
    """Those that nobody has touched since before any present pod started."""
    return sum(held.entries for held in queue.held if held.idle > fleet.oldest_pod_age)


def _spans(interval: Interval) -> list[Span]:
    seconds, gone = interval.seconds, list(interval.gone())
    seen = sum(entries for _, entries in gone)
    # Some came and went unseen. Others may have left without an acknowledgement, claimed by another consumer.
    share = min(1, interval.acknowledged / max(1, seen))
    return [
        *((age - seconds, age, entries, False) for consumer, age, entries, _ in interval.after.held if consumer),
        *((age, age + seconds / 2, share * entries, True) for age, entries in gone),
        (0, 0, max(0, interval.acknowledged - seen), True),
    ]


def _took_more_with_no_room(interval: Interval, pods: int) -> bool:
    """Whether pods that had no room took more messages, which they do only when they are done with others."""
    if interval.acknowledged or interval.after.in_flight <= pods:
        return False
    before, after = ({held.consumer for held in each.held} for each in (interval.before, interval.after))
    overfull = interval.after.held_longer_than(MAX_FIRST_JOB_SECONDS) > LARGEST_USUAL_READ * pods
    return len(after) <= len(before) and interval.delivered > 0 and (interval.backlogged or overfull)
