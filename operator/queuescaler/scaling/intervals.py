"""Compares each reading with the one before, where that is meaningful."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from queuescaler.scaling.sample import Reading

GAP = 5  # usual intervals, and
SHORTEST_GAP = 30.0  # seconds, past which too much may have happened unseen


@dataclass(frozen=True, slots=True)
class Interval:
    seconds: float
    arrivals: int
    completions: int
    ready: float  # mean pods
    in_hand: float  # mean entries that live workers held
    saturated: bool  # messages waited at both ends
    backlogged: bool  # and the queue never emptied in between
    lost: int = 0
    overrun: bool = False
    samples: int = 1

    def then(self, later: "Interval") -> "Interval":
        seconds = self.seconds + later.seconds
        return Interval(
            seconds=seconds,
            arrivals=self.arrivals + later.arrivals,
            completions=self.completions + later.completions,
            ready=(self.ready * self.seconds + later.ready * later.seconds) / seconds,
            in_hand=(self.in_hand * self.seconds + later.in_hand * later.seconds) / seconds,
            saturated=self.saturated and later.saturated,
            backlogged=self.backlogged and later.backlogged,
            samples=self.samples + later.samples,
        )


class Look(NamedTuple):
    time: float
    queue: Reading
    ready: int
    in_hand: int


class Intervals:
    def __init__(self) -> None:
        self._before: Look | None = None
        self._usual = math.inf

    def interrupt(self) -> None:
        self._before = None

    def up_to(self, after: Look) -> Interval | None:
        """None at the start, and across a gap or a reset of the counters."""
        before, self._before = self._before, after
        if before is None or after.time <= before.time:
            return None
        seconds, longest = after.time - before.time, max(GAP * self._usual, SHORTEST_GAP)
        self._usual = seconds
        old, new = before.queue, after.queue
        if seconds > longest or new.epoch != old.epoch or new.arrived < old.arrived or new.completed < old.completed:
            return None
        saturated = old.waiting > 0 and new.waiting > 0
        return Interval(
            seconds=seconds,
            arrivals=new.arrived - old.arrived,
            completions=new.completed - old.completed,
            ready=(before.ready + after.ready) / 2,
            in_hand=(before.in_hand + after.in_hand) / 2,
            saturated=saturated,
            backlogged=saturated and new.waiting > new.arrived - old.arrived,
            lost=max(0, new.lost - old.lost),
            overrun=new.overrun,
        )
