"""How long the messages that were just begun had waited, for one stream.

A stream is read in order. So the messages that left it between two samples are the oldest that waited, and the oldest
message's age at each sample says when they had arrived.
"""

from collections.abc import Iterator
from typing import NamedTuple

from queuescaler.scaling.estimate.arrivals import COHORTS_PER_DRAIN_TIME
from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.report.buffers import Buffers
from queuescaler.scaling.report.totals import Spread, count_of, split
from queuescaler.scaling.sample import Reading


class Begun(NamedTuple):
    waits: list[Spread]
    uncounted: int = 0  # messages whose waits can't be told


class Waits(NamedTuple):
    time: float
    queue: Reading
    arrivals: tuple[Spread, ...] = ()  # of the waiting messages, oldest first
    buffers: Buffers = Buffers()
    ids_are_times: bool = True

    @classmethod
    def at_first_sight(cls, time: float, queue: Reading) -> "Waits":
        oldest_at = time - (queue.oldest_age or 0)
        arrivals = (
            (Spread(oldest_at, time if queue.waiting > 1 else oldest_at, queue.waiting),) if queue.waiting else ()
        )
        return cls(time, queue, arrivals, ids_are_times=not queue.waiting or queue.oldest_age is not None)

    def follow(
        self, time: float, queue: Reading, drain_time: float, *, missed: bool, holders: int | None
    ) -> tuple["Waits", Begun]:
        """`missed` says that samples are missing. `holders` is the number of pods, or None if they never ack."""
        if queue is self.queue and not queue.waiting and not queue.in_flight:  # an idle stream among a pattern's many
            return self._replace(time=time), Begun([])
        interval, known = Interval(time, time - self.time, self.queue, queue), count_of(self.arrivals)
        leaving = known + interval.arrivals - queue.waiting
        if interval.arrivals < 0 or (leaving < 0 and queue.epoch != self.queue.epoch):  # made anew, or rewound
            return Waits.at_first_sight(time, queue), Begun([])

        arrivals = list(self.arrivals)
        if interval.arrivals:
            arrivals = _with_newest(arrivals, Spread.within(self.time, time, interval.arrivals), drain_time)
        left, arrivals = _split_at(arrivals, leaving, None if queue.oldest_age is None else time - queue.oldest_age)
        _, delivered = split(left, queue.lost - self.queue.lost)
        waits = list(_waits_of(delivered, interval))

        ids_are_times = queue.oldest_age is not None if queue.waiting else self.ids_are_times
        some_may_be_late = interval.seconds + (self.queue.longest_wait or 0) > drain_time
        followed = not missed and queue.in_order and self.queue.in_order
        if not (ids_are_times and self.ids_are_times) or (some_may_be_late and not followed):
            uncounted = count_of([*waits, *self.buffers.waits])
            return Waits(time, queue, tuple(arrivals), Buffers(), ids_are_times), Begun([], uncounted)
        if holders is None:  # what they hold says nothing of what they have begun
            return Waits(time, queue, tuple(arrivals)), Begun([*waits, *self.buffers.waits])
        buffers, waits = self.buffers.follow(interval, waits, holders)
        return Waits(time, queue, tuple(arrivals), buffers), Begun(waits)


def _with_newest(arrivals: list[Spread], newest: Spread, drain_time: float) -> list[Spread]:
    if arrivals and newest.last - arrivals[-1].first < drain_time / COHORTS_PER_DRAIN_TIME:
        return [*arrivals[:-1], arrivals[-1].then(newest)]
    if len(arrivals) >= 4 * COHORTS_PER_DRAIN_TIME:  # the oldest are all late, and their age corrects them anyway
        return [arrivals[0].then(arrivals[1]), *arrivals[2:], newest]
    return [*arrivals, newest]


def _split_at(arrivals: list[Spread], leaving: int, oldest_at: float | None) -> tuple[list[Spread], list[Spread]]:
    """Those that left, and those that wait. The oldest of these arrived at `oldest_at`, which corrects both."""
    left, waiting = split(arrivals, leaving)
    if not waiting or oldest_at is None:
        return left, waiting
    if len(left) + len(waiting) > len(arrivals):  # a spread was cut, and now runs up to that message
        left[-1] = Spread(left[-1].first, oldest_at, left[-1].messages + 1).head(left[-1].messages)
    left = [Spread(min(each.first, oldest_at), min(each.last, oldest_at), each.messages) for each in left]
    head = waiting[0]
    head = Spread(oldest_at, max(head.last, oldest_at) if head.messages > 1 else oldest_at, head.messages)
    return left, [head, *waiting[1:]]


def _waits_of(arrivals: list[Spread], interval: Interval) -> Iterator[Spread]:
    """Those that are still held say when they were delivered. Others are taken to have been delivered evenly."""
    if not arrivals:
        return
    count, end, place = count_of(arrivals), interval.end, 0
    new = [held for held in interval.after.held if held.seconds < interval.seconds]
    if sum(held.entries for held in new) == count:
        deliveries = Spread(end - max(held.seconds for held in new), end - min(held.seconds for held in new), count)
    else:
        deliveries = Spread.within(end - interval.seconds, end, count)
    for each in arrivals:
        first, last = deliveries.at(place) - each.first, deliveries.at(place + each.messages - 1) - each.last
        yield Spread(max(0, first), max(0, last), each.messages)
        place += each.messages
