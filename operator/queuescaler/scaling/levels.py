"""What fleets of different sizes did in one spell of saturation.

A level is a Tally of the completions and busy pod-seconds of one size.
"""

import math
from collections.abc import Iterator

from queuescaler.scaling.history import Tally

SAME = 1.1  # fleets within this factor of each other are one level
MEMORY = 600  # completions at a level
MOST_LEVELS = 40
JOBS_CHANGED = 0.6  # the same pods falling to this share of their throughput make the past useless
SIGMAS = 2.5


def pods(level: Tally) -> float:
    return level.exposure / level.seconds


def throughput(level: Tally) -> float:
    return level.events / level.seconds


def per_pod(level: Tally) -> float:
    return level.events / level.exposure


def slower_per_pod(level: Tally, than: Tally, scatter: float) -> bool:
    if not level.events or not than.events:
        return False
    return math.log(per_pod(than) / per_pod(level)) > SIGMAS * scatter * math.sqrt(1 / level.events + 1 / than.events)


def remember(level: Tally, tally: Tally) -> Tally:
    """What is old fades, because jobs change."""
    return tally.plus(level, min(1, MEMORY / max(level.events, 1)))


class Levels:
    def __init__(self) -> None:
        self._levels: list[Tally] = []  # newest first
        self._size = self._settled_at = 0.0

    def __iter__(self) -> Iterator[Tally]:
        return iter(self._levels)

    def record(self, now: float, tally: Tally, job: float, scatter: float) -> bool:
        """Returns False if jobs have changed, and all else was forgotten."""
        if not self._size / SAME < pods(tally) < self._size * SAME:
            self._size, self._settled_at = pods(tally), now + job - tally.seconds
        if now < self._settled_at:  # completions still come from the fleet as it was
            return True
        newest = self._levels[0] if self._levels else None
        if not newest or not 1 / SAME < pods(tally) / pods(newest) < SAME:
            self._levels = [tally, *self._levels[: MOST_LEVELS - 1]]
        elif slower_per_pod(tally, newest, scatter) and per_pod(tally) < JOBS_CHANGED * per_pod(newest):
            self._levels = [tally]
            return False
        else:
            self._levels[0] = remember(newest, tally)
        return True

    def latest(self, fewest: float, most: float, shortest: float) -> Tally | None:
        """The newest levels in that range of sizes, pooled. None if they span less than `shortest` seconds."""
        total = Tally()
        for level in self._levels:
            if fewest <= pods(level) <= most:
                total = total.plus(level)
                if total.events >= MEMORY / 4 and total.seconds >= shortest:
                    break
        return total if total.events and total.seconds >= shortest else None
