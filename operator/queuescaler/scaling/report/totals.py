"""What the account of waits and cost shows: running totals, and the last hour."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import chain, repeat
from operator import add
from typing import NamedTuple

from queuescaler.scaling.report.spread import Spread

WAIT_BOUNDS = (1, 2, 5, 10, 20, 30, 45, 60, 120, 300, 600, 1800, 3600, 21600)  # seconds
HOUR, PERIOD_SECONDS = 3600.0, 600.0
MAX_UNCOUNTED = 0.01  # of the hour's messages; past it, the share that was on time is unknown


class Totals(NamedTuple):
    started: int = 0
    late: int = 0
    uncounted: int = 0  # begun while samples were missed, or with ids that are not times
    wait_seconds: float = 0.0
    waits_up_to: tuple[int, ...] = (0,) * len(WAIT_BOUNDS)
    pod_seconds: float = 0.0
    busy_pod_seconds: float = 0.0

    def with_pods(self, paid: float, busy: float, seconds: float) -> "Totals":
        return Totals(*self[:5], self.pod_seconds + paid * seconds, self.busy_pod_seconds + min(busy, paid) * seconds)

    def with_waits(self, spreads: Sequence[Spread], uncounted: int, drain_time: float) -> "Totals":
        started, late, _, seconds, up_to, *pods = self
        for waits in spreads:
            started, late = started + waits.messages, late + waits.messages - waits.at_most(drain_time)
            seconds += waits.messages * (waits.first + waits.last) / 2
            shortest, longest = (bisect_left(WAIT_BOUNDS, wait) for wait in sorted(waits[:2]))
            within = [waits.at_most(bound) for bound in WAIT_BOUNDS[shortest:longest]]
            up_to = tuple(map(add, up_to, chain([0] * shortest, within, repeat(waits.messages))))
        return Totals(started, late, self.uncounted + uncounted, seconds, up_to, *pods)

    def since(self, before: "Totals") -> "Period":
        return Period(0, self.started - before.started, self.late - before.late, self.uncounted - before.uncounted)


class Period(NamedTuple):
    """The messages that were begun in up to ten minutes."""

    age: float  # seconds since it began
    started: int
    late: int
    uncounted: int = 0


def last_hour_with(periods: Sequence[Period], seconds: float, new: Period) -> tuple[Period, ...]:
    """After that many more seconds."""
    periods = [Period(each.age + seconds, *each[1:]) for each in periods if each.age + seconds < HOUR]
    if not (new.started or new.uncounted):
        return tuple(periods)
    if not periods or periods[-1].age >= PERIOD_SECONDS:
        return (*periods, new)
    age, started, late, uncounted = periods[-1]
    return (*periods[:-1], Period(age, started + new.started, late + new.late, uncounted + new.uncounted))


def on_time_percent(counts: Sequence[Period | Totals]) -> float | None:
    """Rounded down, so that 100 means that none was late. None if none was begun, or too many were not counted."""
    started, uncounted = sum(each.started for each in counts), sum(each.uncounted for each in counts)
    if not started or uncounted > MAX_UNCOUNTED * (started + uncounted):
        return None
    return math.floor(10_000 * (started - sum(each.late for each in counts)) / started) / 100
