"""Messages, made one at a time so that a long run needs no more memory than a short one."""

import bisect
import heapq
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

Curve = Sequence[tuple[float, float]]  # (second, value) points with straight lines between them


class Message(NamedTuple):
    arrival: float
    size: float = 1.0  # its work takes this many times `Behaviour.job`


@dataclass(frozen=True, slots=True, kw_only=True)
class Traffic:
    rate: Curve = ()  # messages a second, at random moments; none after the last point
    bursts: Sequence[tuple[float, int]] = ()  # (second, messages that arrive together)
    work: Curve = ((0, 1),)  # the mean size of a message, by its time of arrival
    work_spread: float = 0.5  # σ of the logarithm of the sizes
    long_share: float = 0.0  # of messages, whose mean size is `long_work` instead
    long_work: float = 0.0

    def messages(self, seed: int) -> Iterator[Message]:
        sizes, spread = Random(f"sizes {seed}"), self.work_spread
        bursts = (time for time, count in sorted(self.bursts) for _ in range(count))
        for time in heapq.merge(poisson_times(self.rate, Random(f"arrivals {seed}")), bursts):
            mean = self.long_work if sizes.random() < self.long_share else interpolate(self.work, time)
            yield Message(time, mean * math.exp(spread * (sizes.gauss() - spread / 2)))


def poisson_times(rate: Curve, random: Random) -> Iterator[float]:
    """Arrivals are a unit-rate process in the area under the curve, so solve for the time that gives each area."""
    for (start, first), (end, last) in itertools.pairwise(rate):
        whole, area = (first + last) / 2 * (end - start), 0.0
        while (area := area + random.expovariate(1)) < whole:
            rate_then = math.sqrt(first**2 + 2 * area * (last - first) / (end - start))
            yield start + 2 * area / (first + rate_then)


def interpolate(curve: Curve, time: float) -> float:
    after = bisect.bisect_right(curve, time, key=lambda point: point[0])
    if after in (0, len(curve)):
        return curve[max(0, after - 1)][1]
    (start, first), (end, last) = curve[after - 1], curve[after]
    return first + (last - first) * (time - start) / (end - start)
