"""A rate that is averaged over a long time, and yet follows a real change at once."""

import math
from typing import NamedTuple

SURPRISE_SIGMAS = 3.8  # a count this far from what was expected is not chance
ANSCOMBE = 0.375


class Tally(NamedTuple):
    events: float = 0.0
    exposure: float = 0.0  # what the rate is per: seconds, or busy pod-seconds
    seconds: float = 0.0

    @property
    def rate(self) -> float:
        return self.events / self.exposure

    @property
    def pods(self) -> float:
        return self.exposure / self.seconds

    @property
    def throughput(self) -> float:
        return self.events / self.seconds

    def plus(self, other: "Tally") -> "Tally":
        return Tally(self.events + other.events, self.exposure + other.exposure, self.seconds + other.seconds)

    def faded(self, events: float = math.inf, seconds: float = math.inf, exposure: float = math.inf) -> "Tally":
        """The same rate, with the weight of at most so much."""
        factor = 1 / max(1, self.events / events, self.seconds / seconds, self.exposure / exposure)
        return Tally(factor * self.events, factor * self.exposure, factor * self.seconds)


def sigmas(events: float, expected: float) -> float:
    """How far a Poisson count is above its mean. Square roots make it hold for small counts (Anscombe)."""
    return 2 * (math.sqrt(events + ANSCOMBE) - math.sqrt(expected + ANSCOMBE))


class Average(NamedTuple):
    """The tallies since the rate last changed, newest first. Older ones are merged, so that they stay few."""

    tallies: tuple[Tally, ...] = ()
    total: Tally = Tally()

    def add(self, tally: Tally, *, events: float = math.inf, seconds: float = math.inf) -> "Average":
        """Keeps the latest so many events, or seconds."""
        tallies = [tally]
        count, exposure, age = tally  # plain numbers, because this is the operator's hottest loop
        for older in self.tallies:
            if count >= events or age >= seconds:
                break
            fits = count + older.events <= events and age + older.seconds <= seconds
            kept, newer = older if fits else older.faded(events - count, seconds - age), tallies[-1]
            if 2 * (newer.seconds + kept.seconds) <= age - newer.seconds:  # so n samples take O(log n) tallies
                tallies[-1] = newer.plus(kept)
            else:
                tallies.append(kept)
            count, exposure, age = count + kept.events, exposure + kept.exposure, age + kept.seconds
        return Average(tuple(tallies), Tally(count, exposure, age))

    def since_change(self, shortest: float = 0, dispersion: float = 1) -> "Average | None":
        """The latest stretch that differs most from the whole, if beyond chance, once it is `shortest` seconds long.

        `dispersion` is the variance of a count, over that of a Poisson count.
        """
        if not self.total.exposure:
            return None
        events = exposure = seconds = 0.0
        worst, found, rate = SURPRISE_SIGMAS, None, self.total.rate
        for count, tally in enumerate(self.tallies[:-1], 1):
            events, exposure, seconds = events + tally.events, exposure + tally.exposure, seconds + tally.seconds
            surprise = abs(sigmas(events / dispersion, rate * exposure / dispersion)) if exposure else 0
            if surprise > worst:
                worst, found = surprise, Average(self.tallies[:count], Tally(events, exposure, seconds))
        return found if found and found.total.seconds >= shortest else None
