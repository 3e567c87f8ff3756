"""More pods must buy more throughput. When they don't, the limit is downstream, and more pods make it worse.

A level is what a fleet of one size did while messages waited: a Tally of completions and busy pod-seconds.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from queuescaler.scaling.history import Tally
from queuescaler.scaling.intervals import Interval

SAME = 1.1  # fleets within this factor of each other are one level
STEP = 1.15  # growth by this factor must show in the throughput
WORTHWHILE = 0.2  # the least share of the growth that must show
SIGMAS = 2.5
JOBS = 2  # job lengths, and
SHORTEST = 8.0  # seconds, that each side of a comparison must span
ENOUGH = 600  # completions to remember at a level
MOST_LEVELS = 40
JOBS_CHANGED = 0.6  # the same pods falling to this share of their throughput make the past useless
MARGIN = 1.1  # above the knee, where an error costs less throughput than below it
RETRY = 600.0  # seconds for which a limit is believed
WIDEN = 1.5  # how far each new try goes


class Ceiling(NamedTuple):
    pods: int
    tried: int
    throughput: float  # with `tried` pods


class Limit:
    def __init__(self) -> None:
        self.ceiling: Ceiling | None = None
        self._levels: list[Tally] = []  # of this spell of saturation, newest first
        self._uncrowded = Tally()  # what pods did when they were few, or the queue was empty
        self._size = self._settled_at = self._retry_at = 0.0
        self._trying = False

    def learn(self, now: float, interval: Interval, busy: float | None, job: float, startup: float) -> None:
        if self.ceiling and now >= self._retry_at:
            self._try_again(self.ceiling, now, interval, startup)
        tally = Tally(interval.completions, (busy or 0) * interval.seconds, interval.seconds)
        if not interval.saturated or not busy:
            self._levels, self._size = [], 0
            self._uncrowded = _remember(self._uncrowded, tally) if busy else self._uncrowded
            return
        if not self._size / SAME < busy < self._size * SAME:
            self._size, self._settled_at = busy, now + job - interval.seconds
        if now < self._settled_at:  # completions still come from the fleet as it was
            return
        self._record(tally)
        shortest = max(JOBS * job, SHORTEST)
        if self.ceiling and not self._trying and self._levels[0].seconds >= shortest:
            self._check_the_retreat(self.ceiling, self._levels[0])
        self._check_the_growth(now, shortest)

    def _record(self, tally: Tally) -> None:
        if not self._levels or not 1 / SAME < _pods(tally) / _pods(self._levels[0]) < SAME:
            self._levels = [tally, *self._levels[: MOST_LEVELS - 1]]
        elif _slower_per_pod(tally, self._levels[0]) and _per_pod(tally) < JOBS_CHANGED * _per_pod(self._levels[0]):
            self._levels, self._uncrowded = [tally], Tally()
        else:
            self._levels[0] = _remember(self._levels[0], tally)

    def _check_the_growth(self, now: float, shortest: float) -> None:
        pods = _pods(self._levels[0])
        here = _pool((level for level in self._levels if _pods(level) >= pods / SAME), shortest)
        was = _pool((level for level in self._levels if _pods(level) <= pods / STEP), shortest)
        if min(here.seconds, was.seconds) < shortest or not _slower_per_pod(here, was):
            return
        if _throughput(here) / _throughput(was) - 1 >= WORTHWHILE * (_pods(here) / _pods(was) - 1):
            return
        best = max(_throughput(here), _throughput(was))
        for level in sorted(self._levels, key=_pods):
            if self._uncrowded.events and _pods(level) * _per_pod(self._uncrowded) > best:
                break
            self._uncrowded = self._uncrowded.plus(level)
        self.ceiling = Ceiling(
            min(self._knee(best), math.ceil(SAME * _pods(was))), round(_pods(here)), _throughput(here)
        )
        self._levels, self._retry_at, self._trying = [], now + RETRY, False

    def _knee(self, throughput: float) -> int:
        """The fewest pods that can do that much, at the rate that pods have when they are not crowded."""
        return max(1, round(MARGIN * throughput / _per_pod(self._uncrowded)))

    def _check_the_retreat(self, ceiling: Ceiling, here: Tally) -> None:
        if not ceiling.pods / SAME <= _pods(here) <= ceiling.pods * SAME or not here.events:
            return
        if math.log(ceiling.throughput / _throughput(here)) > SIGMAS * math.sqrt(2 / here.events):
            # Fewer pods do less: the knee is higher than it seemed, or jobs only became slower.
            self._uncrowded = here
            pods = self._knee(ceiling.throughput)
            self.ceiling = ceiling._replace(pods=pods) if STEP * pods < ceiling.tried else None

    def _try_again(self, ceiling: Ceiling, now: float, interval: Interval, startup: float) -> None:
        """By steps, so that a limit which is still there meets no stampede."""
        in_doubt = interval.saturated and ceiling.pods <= WIDEN * ceiling.tried
        self.ceiling = ceiling._replace(pods=math.ceil(WIDEN * ceiling.pods)) if in_doubt else None
        self._retry_at, self._trying = now + 2 * startup + ENOUGH / ceiling.throughput, True


def _pods(level: Tally) -> float:
    return level.exposure / level.seconds


def _throughput(level: Tally) -> float:
    return level.events / level.seconds


def _per_pod(level: Tally) -> float:
    return level.events / level.exposure


def _slower_per_pod(level: Tally, than: Tally) -> bool:
    if not level.events or not than.events:
        return False
    return math.log(_per_pod(than) / _per_pod(level)) > SIGMAS * math.sqrt(1 / level.events + 1 / than.events)


def _remember(level: Tally, tally: Tally) -> Tally:
    """What is old fades, because jobs change."""
    return tally.plus(level, min(1, ENOUGH / max(level.events, 1)))


def _pool(levels: Iterable[Tally], shortest: float) -> Tally:
    total = Tally()
    for level in levels:
        total = total.plus(level)
        if total.events >= ENOUGH / 4 and total.seconds >= shortest:
            break
    return total
