"""A rate that is averaged over a long time, and yet follows a real change at once."""

import math
from typing import NamedTuple

SIGMAS = 3.8  # a count this far from what was expected is not chance
GRAIN = 0.5  # a bucket may span this share of its own age, so n samples take O(log n) buckets


class Tally(NamedTuple):
    events: float = 0.0
    exposure: float = 0.0  # what the rate is per: seconds, or busy pod-seconds
    seconds: float = 0.0

    def plus(self, other: "Tally", share: float = 1.0) -> "Tally":
        return Tally(
            self.events + share * other.events,
            self.exposure + share * other.exposure,
            self.seconds + share * other.seconds,
        )


def surprise(events: float, expected: float) -> float:
    """Standard deviations between a Poisson count and its mean. Square roots make it hold for small counts."""
    return 2 * abs(math.sqrt(events + 3 / 8) - math.sqrt(expected + 3 / 8))


class History:
    def __init__(self) -> None:
        self._buckets: list[Tally] = []  # newest first
        self.total = Tally()

    @property
    def doubt(self) -> float:
        """One standard deviation, as a share of the rate."""
        return 1 / math.sqrt(max(self.total.events, 1))

    def add(
        self, tally: Tally, *, keep_seconds: float = math.inf, keep_events: float = math.inf, shortest: float = 0
    ) -> None:
        buckets = [tally]
        events, exposure, seconds = tally  # plain numbers, because this is the operator's hottest loop
        for bucket in self._buckets:
            if seconds >= keep_seconds or (events >= keep_events and seconds >= shortest):
                break
            room = keep_seconds - seconds
            kept = bucket if bucket.seconds <= room else Tally().plus(bucket, room / bucket.seconds)
            newer = buckets[-1]
            if newer.seconds + bucket.seconds <= GRAIN * (seconds - newer.seconds):
                buckets[-1] = newer.plus(kept)
            else:
                buckets.append(kept)
            events, exposure, seconds = events + kept.events, exposure + kept.exposure, seconds + kept.seconds
        self._buckets, self.total = buckets, Tally(events, exposure, seconds)

    def forget_if_surprised(self, shortest: float = 0.0, scatter: float = 1.0) -> bool:
        """Drops all before the stretch, of at least `shortest` seconds, that most disagrees with the whole."""
        if not self.total.exposure:
            return False
        rate = self.total.events / self.total.exposure
        recent, worst, cut = Tally(), SIGMAS * scatter, None
        for count, bucket in enumerate(self._buckets, 1):
            recent = recent.plus(bucket)
            score = surprise(recent.events, rate * recent.exposure)
            if score > worst and recent.seconds >= shortest and recent.exposure:
                worst, cut = score, (count, recent)
        if cut:
            count, self.total = cut
            del self._buckets[count:]
        return cut is not None
