"""Tells messages that wait in a worker's prefetch buffer from those it is running. Redis calls both pending.

A read's *front* is the last of its entries to have been acknowledged, in id order, and a *stride* is the most entries
that any front has lately passed between two samples. A worker that runs a whole read at once soon finishes an entry
near its end, so its stride is about as long as its reads. A read shows that the workers prefetch if its front has gone
several strides with more to go, and it has been held for twice as long as its first acknowledgement took. From then on,
whatever lies more than a stride past a front is buffered, unless that front has stopped moving. The finding is dropped
if the stride more than doubles.

Workers that top up one message at a time are never found, and one very long job hides the buffer behind it.
"""

import bisect
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from queuescaler.queues.streams.entries import EntryId

MIN_HOLD = 2  # times the first acknowledgement's delay; equal jobs that run at once end in order too, but together
MAX_STRIDE_GROWTH = 2
MAX_PAUSES = 3  # times the longest pause seen, after which the worker is taken to be dead
MAX_RENEWED_TOGETHER = 100  # entries; few workers run more at once
MEMORY_MOVES = 50


@dataclass(eq=False, slots=True)
class Read:
    """Entries that one consumer was given at one time."""

    consumer: str
    delivered_at: float
    ahead: list[EntryId] = field(default_factory=list)  # pending, and past the front
    front: EntryId | None = None
    passed: int = 0  # entries up to the front, acknowledged or not
    first_pause: float = 0  # seconds until the front first moved
    longest_pause: float = 0
    moved_after: float = 0  # seconds from the delivery until the front last moved
    in_order: bool = True  # no entry was ever seen pending behind the front
    predates_us: bool = False  # it was there at the first sample
    claimed: bool = False  # another consumer has taken some of it, so its own is probably dead

    def advance(self, now: float, acknowledged: EntryId) -> int:
        """Returns how many entries the front passed."""
        distance = bisect.bisect_right(self.ahead, acknowledged)
        if distance:
            pause = self.pause(now)
            self.first_pause = self.first_pause if self.passed else pause
            self.longest_pause = max(self.longest_pause, pause)
            self.front, self.passed, self.moved_after = acknowledged, self.passed + distance, now - self.delivered_at
            del self.ahead[:distance]
        return distance

    def pause(self, now: float) -> float:
        return now - self.delivered_at - self.moved_after


class _Finding(NamedTuple):
    stride: int
    longest_pause: float


class PrefetchDetector:
    def __init__(self) -> None:
        self._moves: deque[int] = deque(maxlen=MEMORY_MOVES)
        self._finding: _Finding | None = None

    @property
    def stride(self) -> int:
        """So many entries past a front may be running."""
        return max(self._moves, default=1)

    def note_acknowledged(self, now: float, read: Read, last: EntryId) -> None:
        distance = read.advance(now, last)
        if distance and read.passed + len(read.ahead) > 1:  # a read of one says nothing about order
            self._moves.append(distance)

    def buffering(self, now: float, reads: Collection[Read]) -> list[Read]:
        """Those of the reads that a live worker is going through in turn."""
        stride = self.stride
        if self._finding and stride > MAX_STRIDE_GROWTH * self._finding.stride:
            self._finding = None
        if pauses := [read.longest_pause for read in reads if _shows_prefetching(now, read, stride)]:
            self._finding = _Finding(stride, max(pauses))
        if self._finding is None:
            return []
        return [read for read in reads if _is_moving(now, read, self._finding.longest_pause)]


def _shows_prefetching(now: float, read: Read, stride: int) -> bool:
    # Jobs that began one by one and were then renewed together look like one read, and end in order.
    if read.predates_us and read.passed + len(read.ahead) <= MAX_RENEWED_TOGETHER:
        return False
    return (
        _is_beyond_chance(read, stride)
        and now - read.delivered_at >= MIN_HOLD * read.first_pause
        and _is_moving(now, read, read.longest_pause)
    )


def _is_beyond_chance(read: Read, stride: int) -> bool:
    """The weakest case is three of six jobs ending in order, which jobs that run at once do one time in 120."""
    if read.in_order:
        return read.passed > 2 * stride and len(read.ahead) > stride + 1
    return min(read.passed, len(read.ahead)) >= 3 * stride


def _is_moving(now: float, read: Read, usual_pause: float) -> bool:
    return not read.claimed and read.pause(now) <= MAX_PAUSES * usual_pause
