"""What happened in the queue between two readings."""

from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from queuescaler.scaling.sample import Reading

MAX_GAP_SECONDS = 90.0  # longer than any spec's `interval`; past it, too much may have happened unseen


class Interval(NamedTuple):
    end: float
    seconds: float
    before: Reading
    after: Reading

    @property
    def arrivals(self) -> int:
        return self.after.arrived - self.before.arrived

    @property
    def acknowledged(self) -> int:
        return self.after.completed - self.before.completed

    @property
    def delivered(self) -> int:
        return max(0, self.acknowledged + self.after.in_flight - self.before.in_flight)

    @property
    def arrivals_are_known(self) -> bool:
        return 0 <= self.seconds <= MAX_GAP_SECONDS and self.arrivals >= 0

    @property
    def is_comparable(self) -> bool:
        """False across a gap, or a reset of the counters."""
        same_counters = self.after.epoch == self.before.epoch and self.acknowledged >= 0
        return self.seconds > 0 and self.arrivals_are_known and same_counters

    @property
    def saturated(self) -> bool:
        """Messages waited at both ends."""
        return self.before.waiting > 0 and self.after.waiting > 0

    @property
    def backlogged(self) -> bool:
        """Some message waited all through."""
        return self.saturated and self.after.waiting > self.arrivals

    @property
    def read_partly_acknowledged(self) -> bool:
        """As happens with prefetch, and never with a batch that is handled as one."""
        before = {(each.consumer, round(each.seconds + self.seconds)): each.entries for each in self.before.held}
        after = {(each.consumer, round(each.seconds)): each.entries for each in self.after.held}
        left = {seconds: entries for (consumer, seconds), entries in before.items() if (consumer, seconds) not in after}
        return any(entries < before.get(read, left.get(read[1], 0)) for read, entries in after.items())

    def gone(self) -> Iterator[tuple[float, int]]:
        """The entries that were held before and are not now, oldest first: their age then, and how many."""
        before, remaining = (
            sorted((each for each in reading.held if each.consumer), key=attrgetter("seconds"))
            for reading in (self.before, self.after)
        )
        missing = 0
        for held in reversed(before):
            missing += held.entries
            while remaining and remaining[-1].seconds >= held.seconds + 0.9 * self.seconds:  # clocks differ a little
                missing -= remaining.pop().entries
            if missing > 0:
                yield held.seconds, missing
                missing = 0
