"""Adds the time that a message spends in a worker's buffer to its wait.

A message that is delivered behind others in one read may or may not be begun at once. So it is counted only when it is
the first of its read, or has evidently left the buffer.
"""

import bisect
import math
from collections.abc import Iterable
from typing import NamedTuple

from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.estimate.jobs import MAX_FIRST_JOB_SECONDS
from queuescaler.scaling.report.habit import ReadingHabit
from queuescaler.scaling.report.totals import Spread, count_of, split
from queuescaler.scaling.sample import Held


class Delivery(NamedTuple):
    """The messages of one interval that have yet to be counted."""

    after: float
    by: float
    waits: list[Spread]  # until they were delivered
    beyond_the_slots: bool = False


class Buffers(NamedTuple):
    deliveries: tuple[Delivery, ...] = ()
    habit: ReadingHabit = ReadingHabit()

    @property
    def waits(self) -> list[Spread]:
        return [waits for delivery in self.deliveries for waits in delivery.waits]

    def follow(self, interval: Interval, delivered: list[Spread], pods: int) -> tuple["Buffers", list[Spread]]:
        """Takes the waits of those that were delivered, and returns the waits of those that were begun."""
        queue, time = interval.after, interval.end
        behind_others = [each._replace(entries=each.entries - 1) for each in queue.held if each.entries > 1]
        if not behind_others and not self.deliveries:
            return self, delivered
        habit = self.habit.learn(interval, pods)
        in_turn = bool(queue.buffered or interval.before.buffered or habit.works_in_turn)
        *behind, newly_behind = self._by_delivery(behind_others, interval)
        *beyond, newly_beyond = self._by_delivery(() if in_turn else habit.beyond_the_slots(queue), interval)

        begun, still = split(delivered, count_of(delivered) - (newly_beyond or newly_behind))
        deliveries: list[Delivery] = []
        for delivery, count, excess in zip(self.deliveries, behind, beyond, strict=True):
            if excess or (delivery.beyond_the_slots and not in_turn):
                count = excess
            elif not (queue.buffered or habit.works_in_turn) and (
                interval.before.buffered or time - delivery.by > MAX_FIRST_JOB_SECONDS
            ):
                count = 0  # all are at work, or have failed
            opened, rest = split(delivery.waits, count_of(delivery.waits) - count)
            was_buffered = in_turn or delivery.beyond_the_slots
            begun += [_with_the_buffer(each, delivery, interval) for each in opened] if was_buffered else opened
            if rest:
                deliveries.append(delivery._replace(waits=rest, beyond_the_slots=bool(excess)))
        if still:
            deliveries.append(Delivery(time - interval.seconds, time, still, bool(newly_beyond)))
        return Buffers(tuple(deliveries), habit), begun

    def _by_delivery(self, rows: Iterable[Held], interval: Interval) -> list[int]:
        """The entries of each of ours, and last those of this interval."""
        starts = [*(delivery.after for delivery in self.deliveries), interval.end - interval.seconds]
        ends, counts = [*(delivery.by for delivery in self.deliveries), math.inf], [0] * len(starts)
        for held in rows:
            place = bisect.bisect_left(ends, delivered_at := interval.end - held.seconds)
            if held.consumer and delivered_at >= starts[place]:
                counts[place] += held.entries
        return counts


def _with_the_buffer(waits: Spread, delivery: Delivery, interval: Interval) -> Spread:
    seconds = interval.end - interval.seconds / 2 - (delivery.after + delivery.by) / 2
    # Entries that failed and were left pending also leave late, but they are older than anything in a buffer.
    ages = [queue.buffered_age for queue in (interval.before, interval.after) if queue.buffered_age is not None]
    longest = max(ages, default=math.inf) + interval.seconds
    first, last = (max(wait, min(wait + seconds, longest)) for wait in (waits.first, waits.last))
    return Spread(first, last, waits.messages)
