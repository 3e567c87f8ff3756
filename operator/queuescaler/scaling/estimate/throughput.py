"""What fleets of different sizes did under one backlog. Each tally's exposure is the pod-seconds of full pods."""

import math
from itertools import accumulate
from typing import NamedTuple

from queuescaler.scaling.estimate.average import Average, Tally
from queuescaler.scaling.estimate.service import MIN_JOBS

SAME_SIZE = 1.1  # fleets within this factor count as one size
CROWDED = 0.85  # pods that do less than this share of their former rate
WORTHWHILE = 1 / 3  # of a pod's rate: even a pod that is still warming up adds that much
TRIAL_JOBS = 100  # that a size is judged on


def pods(tally: Tally) -> float:
    return tally.exposure / tally.seconds


def throughput(tally: Tally) -> float:
    return tally.events / tally.seconds


class ThroughputBySize(NamedTuple):
    history: Average = Average()
    uncrowded: Tally = Tally()  # what pods did before the fleet grew
    proven: float = 0.0  # the latest size at which they still kept that rate
    latest: Tally = Tally()  # all that was done at the present size

    @classmethod
    def starting_with(cls, known: Tally, size: float) -> "ThroughputBySize":
        """`known` is what μ rests on so far."""
        known = known.faded(3 * TRIAL_JOBS)
        return cls(uncrowded=known._replace(seconds=known.exposure / size), proven=size)

    def add(self, tally: Tally, dispersion: float) -> "ThroughputBySize":
        trial, uncrowded = TRIAL_JOBS * dispersion, self.uncrowded
        if pods(tally) < math.sqrt(SAME_SIZE) * pods(uncrowded):
            uncrowded = uncrowded.faded(4 * trial).plus(tally)
        history = self.history.add(tally, events=30 * trial)
        latest = _at_the_latest_size(history)
        kept_its_rate = latest.events >= trial and latest.rate >= CROWDED * uncrowded.rate
        return ThroughputBySize(history, uncrowded, pods(latest) if kept_its_rate else self.proven, latest)

    def is_crowded(self, sigmas: float = 0) -> bool:
        """Whether the fleet has grown, and each pod has become slower, with so many standard deviations to spare."""
        latest = self.latest
        if not latest.seconds or pods(latest) < SAME_SIZE * pods(self.uncrowded):
            return False
        # A job that began before the count did is in it too, which matters where there were only a few.
        former_rate = (self.uncrowded.events - 1) / self.uncrowded.exposure
        return latest.rate * (1 + sigmas / math.sqrt(latest.events + 1)) < CROWDED * former_rate

    def jobs_have_changed(self, rate: float, size: float) -> bool:
        """Whether `rate` is further below the uncrowded one than the growth could explain."""
        return rate < CROWDED**2 * self.uncrowded.rate * min(1, self.proven / size) ** 2

    def is_rising(self) -> bool:
        """Whether the present fleet is getting faster, as when new pods warm up."""
        latest = self.latest
        stretches = accumulate(self.history.tallies, Tally.plus)
        newer = next(stretch for stretch in stretches if stretch.seconds >= latest.seconds / 3)
        older = latest.plus(newer.times(-1))
        return older.events >= 1 and newer.rate > older.rate * (1 + 1.5 * _relative_error(newer, older))

    def as_good_with_fewer(self, dispersion: float) -> tuple[Tally, Tally] | None:
        """An earlier, smaller fleet and the latest one, if the growth between them has clearly bought nothing."""
        tallies = self.history.tallies
        sizes = [pods(tally) for tally in tallies]
        if max(sizes) < SAME_SIZE * min(sizes):
            return None
        for cut, larger in enumerate(accumulate(tallies, Tally.plus), 1):
            if larger.events >= TRIAL_JOBS * dispersion:
                for smaller in accumulate(tallies[cut:], Tally.plus):
                    if _bought_nothing(smaller, larger, dispersion):
                        return smaller, larger
        return None


def _at_the_latest_size(history: Average) -> Tally:
    events = exposure = seconds = 0.0
    for tally in history.tallies:
        if seconds and not 1 / SAME_SIZE < pods(tally) * seconds / exposure < SAME_SIZE:
            break
        events, exposure, seconds = events + tally.events, exposure + tally.exposure, seconds + tally.seconds
    return Tally(events, exposure, seconds)


def _bought_nothing(smaller: Tally, larger: Tally, dispersion: float) -> bool:
    growth = pods(larger) / pods(smaller)
    if growth < SAME_SIZE or smaller.events < MIN_JOBS:
        return False
    gain = throughput(larger) / throughput(smaller)
    at_most = gain * (1 + 2 * math.sqrt(dispersion) * _relative_error(smaller, larger))
    # If the throughput fell by more than the fleet grew, jobs have changed.
    return at_most - 1 < WORTHWHILE * (growth - 1) and gain > 1 / growth


def _relative_error(one: Tally, other: Tally) -> float:
    """One standard deviation of the ratio of two rates."""
    return math.sqrt(1 / max(one.events, 1) + 1 / max(other.events, 1))
