"""What the account of waits and cost shows. Many messages are one value, so a sample's cost ignores the traffic."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from operator import add
from typing import NamedTuple

WAIT_BOUNDS = (1, 2, 5, 10, 20, 30, 45, 60, 120, 300, 600, 1800, 3600, 21600)  # seconds
HOUR, PERIOD_SECONDS = 3600.0, 600.0
MAX_UNCOUNTED = 0.01  # of the hour's messages; past it, the share that was on time is unknown


class Spread(NamedTuple):
    """Times or waits that run evenly from the first message's to the last one's."""

    first: float
    last: float
    messages: int

    @classmethod
    def within(cls, start: float, end: float, messages: int) -> "Spread":
        margin = (end - start) / (2 * messages)
        return cls(start + margin, end - margin, messages)

    def at(self, place: int) -> float:
        return self.first + (self.last - self.first) * place / max(1, self.messages - 1)

    def head(self, count: int) -> "Spread":
        return Spread(self.first, self.at(count - 1), count)

    def after(self, count: int) -> "Spread":
        return Spread(self.at(count), self.last, self.messages - count)

    def then(self, later: "Spread") -> "Spread":
        return Spread(self.first, later.last, self.messages + later.messages)

    def at_most(self, bound: float) -> int:
        """How many of the messages."""
        low, high = (self.first, self.last) if self.first <= self.last else (self.last, self.first)
        if bound >= high or bound < low:
            return self.messages if bound >= high else 0
        return 1 + math.floor((self.messages - 1) * (bound - low) / (high - low))


def count_of(spreads: Iterable[Spread]) -> int:
    return sum(spread.messages for spread in spreads)


def split(spreads: list[Spread], count: int) -> tuple[list[Spread], list[Spread]]:
    """The first `count` messages, and the rest."""
    for place, spread in enumerate(spreads):
        if count <= 0:
            return spreads[:place], spreads[place:]
        if count < spread.messages:
            return [*spreads[:place], spread.head(count)], [spread.after(count), *spreads[place + 1 :]]
        count -= spread.messages
    return spreads, []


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
