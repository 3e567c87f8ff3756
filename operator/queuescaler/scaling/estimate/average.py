"""A rate that is averaged over a long time, and yet follows a real change at once."""

import math
from typing import NamedTuple

SURPRISE_SIGMAS = 3.8  # a count this far from what was expected is not chance
RANGE_SIGMAS = 0.4  # a wider range would keep the fleet steadier, at a price


class Estimate(NamedTuple):
    low: float
    mean: float
    high: float

    @classmethod
    def exactly(cls, value: float) -> "Estimate":
        return cls(value, value, value)


class Tally(NamedTuple):
    events: float = 0.0
    exposure: float = 0.0  # what the rate is per: seconds, or busy pod-seconds
    seconds: float = 0.0

    @property
    def rate(self) -> float:
        return self.events / self.exposure

    def plus(self, other: "Tally") -> "Tally":
        return Tally(self.events + other.events, self.exposure + other.exposure, self.seconds + other.seconds)

    def times(self, factor: float) -> "Tally":
        return Tally(factor * self.events, factor * self.exposure, factor * self.seconds)

    def faded(self, events: float = math.inf, seconds: float = math.inf) -> "Tally":
        """The same rate, with the weight of at most so many events and seconds."""
        return self.times(1 / max(1, self.events / events, self.seconds / seconds))

    def estimate(self) -> Estimate:
        spread = 1 + RANGE_SIGMAS / math.sqrt(max(self.events, 1))
        return Estimate(self.rate / spread, self.rate, self.rate * spread)


def sigmas(events: float, expected: float) -> float:
    """How far a Poisson count is above its mean. Square roots make it hold for small counts (Anscombe)."""
    return 2 * (math.sqrt(events + 3 / 8) - math.sqrt(expected + 3 / 8))


class Average(NamedTuple):
    """The tallies since the rate last changed, newest first. Older ones are merged, so that they stay few."""

    tallies: tuple[Tally, ...] = ()
    total: Tally = Tally()

    def add(self, tally: Tally, *, events: float = math.inf, seconds: float = math.inf) -> "Average":
        """Keeps the latest so many events, or seconds."""
        tallies, total = [tally], tally
        for older in self.tallies:
            if total.events >= events or total.seconds >= seconds:
                break
            kept = older.faded(events - total.events, seconds - total.seconds)
            if 2 * (tallies[-1].seconds + kept.seconds) <= total.seconds - tallies[-1].seconds:
                tallies[-1] = tallies[-1].plus(kept)
            else:
                tallies.append(kept)
            total = total.plus(kept)
        return Average(tuple(tallies), total)

    def since_change(self, shortest: float = 0, dispersion: float = 1) -> "Average | None":
        """The latest stretch that differs most from the whole, if beyond chance, once it is `shortest` seconds long.

        `dispersion` is the variance of a count, over that of a Poisson count.
        """
        recent, worst, found = Tally(), SURPRISE_SIGMAS, None
        for count, tally in enumerate(self.tallies[:-1], 1):
            recent = recent.plus(tally)
            if recent.exposure:
                surprise = abs(sigmas(recent.events / dispersion, self.total.rate * recent.exposure / dispersion))
                if surprise > worst:
                    worst, found = surprise, Average(self.tallies[:count], recent)
        return found if found and found.total.seconds >= shortest else None

    @classmethod
    def of(cls, tally: Tally) -> "Average":
        return cls((tally,), tally)
