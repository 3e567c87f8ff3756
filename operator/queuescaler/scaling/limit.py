"""More pods must buy more throughput. When they don't, the limit is downstream, and more pods make it worse.

The retreat is itself a test: if fewer pods then do less, it was chance, or jobs had only become slower.
"""

import math
from typing import NamedTuple

from queuescaler.scaling.history import Tally
from queuescaler.scaling.levels import SAME, Levels, per_pod, pods, remember, slower_per_pod, throughput

STEP = 1.15  # growth by this factor must show in the throughput
WORTHWHILE = 0.2  # the least share of the growth that must show
JOBS, SHORTEST = 2, 8.0  # job lengths and seconds that each side of a comparison must span
LOOK = 100  # completions that a fleet is judged on
NO_LIMIT = 0.5  # the share of the retreat that must show in the throughput to disprove a limit
MARGIN = 1.07  # above the knee, where an error costs less throughput than below it
RETRY = 600.0  # seconds for which a limit is believed
WIDEN = 1.5  # how far each new try goes


class Ceiling(NamedTuple):
    pods: int
    tried: int
    throughput: float  # with `tried` pods


class Traits(NamedTuple):
    job: float  # seconds
    startup: float  # seconds
    scatter: float  # of their completions, as a multiple of pure chance


class Limit:
    def __init__(self) -> None:
        self.ceiling: Ceiling | None = None
        self._levels = Levels()
        self._uncrowded = Tally()  # what pods did when they were few, or the queue was empty
        self._until = 0.0

    def learn(self, now: float, tally: Tally, saturated: bool, traits: Traits) -> None:
        if self.ceiling and now >= self._until:
            self._try_again(self.ceiling, now, saturated, traits)
        if not saturated:
            self._levels, self._uncrowded = Levels(), remember(self._uncrowded, tally)
        if not saturated or not tally.exposure:
            return
        if not self._levels.record(now, tally, traits.job, traits.scatter):
            self._uncrowded = Tally()
        shortest = max(JOBS * traits.job, SHORTEST)
        here = self._levels.latest(pods(tally) / SAME, pods(tally) * SAME, shortest)
        if here is None or here.events < LOOK:
            return
        was = self._levels.latest(0, pods(here) / STEP, shortest)
        if was and _bought_nothing(was, here, traits.scatter):
            self._retreat(was, here)
            self._until = now + RETRY
        elif self.ceiling:
            self._check_the_retreat(self.ceiling, here)

    def _retreat(self, was: Tally, here: Tally) -> None:
        best = max(throughput(here), throughput(was))
        for level in sorted(self._levels, key=pods):
            if self._uncrowded.events and pods(level) * per_pod(self._uncrowded) > best:
                break
            self._uncrowded = self._uncrowded.plus(level)
        self.ceiling = Ceiling(min(self._knee(best), math.ceil(SAME * pods(was))), round(pods(here)), throughput(here))
        self._levels = Levels()

    def _knee(self, best: float) -> int:
        """The fewest pods that can do that much, at the rate that pods have when they are not crowded."""
        return max(1, round(MARGIN * best / per_pod(self._uncrowded)))

    def _check_the_retreat(self, ceiling: Ceiling, here: Tally) -> None:
        if not ceiling.pods / SAME <= pods(here) < min(ceiling.pods * SAME, ceiling.tried):
            return
        # With a limit, throughput stays. With none, it falls as the pods did.
        if throughput(here) < ceiling.throughput * (pods(here) / ceiling.tried) ** NO_LIMIT:
            self._uncrowded = here
            knee = self._knee(ceiling.throughput)
            self.ceiling = ceiling._replace(pods=knee) if STEP * knee < ceiling.tried else None

    def _try_again(self, ceiling: Ceiling, now: float, saturated: bool, traits: Traits) -> None:
        """By steps, so that a limit which is still there meets no stampede."""
        in_doubt = saturated and ceiling.pods <= WIDEN * ceiling.tried
        self.ceiling = ceiling._replace(pods=math.ceil(WIDEN * ceiling.pods)) if in_doubt else None
        self._until = now + 2 * (traits.startup + max(SHORTEST, (JOBS + 1) * traits.job, LOOK / ceiling.throughput))


def _bought_nothing(was: Tally, here: Tally, scatter: float) -> bool:
    gain, growth = throughput(here) / throughput(was), pods(here) / pods(was)
    return gain - 1 < WORTHWHILE * (growth - 1) and slower_per_pod(here, was, scatter)
