"""λ, the arrival rate: an even flow, plus lumps if they keep coming. A single lump is backlog, and not a rate."""

import math
from typing import NamedTuple

from queuescaler.scaling.estimate.average import SURPRISE_SIGMAS, Average, Tally
from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.settings import MIN_HISTORY_SECONDS, TOLERATED

MEMORY_DRAIN_TIMES = 4
MEMORY_LUMPS = 10


class Lump(NamedTuple):
    time: float
    messages: float


class Arrivals(NamedTuple):
    latest: tuple[float, ...] = ()  # the rates of the last two intervals
    flow: Average = Average()
    flow_before_change: float = math.inf
    lumps: tuple[Lump, ...] = ()

    def learn(self, interval: Interval, drain_time: float) -> "Arrivals":
        latest = (*self.latest[-1:], interval.arrivals / interval.seconds)
        if not self.latest:  # the first could be a flow or a lump
            return self._replace(latest=latest)
        expected = min(self.latest) * interval.seconds  # of two, since a lump may straddle a sample
        even = min(interval.arrivals, expected + SURPRISE_SIGMAS * (math.sqrt(expected) + 1))
        if interval.arrivals > 3 * even:  # clearly a lump, which must not look like a rise either
            even = expected
        memory = max(MEMORY_DRAIN_TIMES * drain_time, MIN_HISTORY_SECONDS)
        flow = self.flow.add(Tally(even, interval.seconds, interval.seconds), seconds=memory)
        lumps = self._lumps_with(Lump(interval.end, interval.arrivals - even), interval.seconds, memory)
        changed = flow.since_change()
        if changed and changed.total.rate > flow.total.rate:  # the first moments of a rise looked like a lump
            return Arrivals(latest, changed, self._believed_flow(drain_time))
        if changed and len(changed.tallies) > 1:  # one empty interval may be chance, or a producer's hiccup
            return Arrivals(latest, changed, self._believed_flow(drain_time), lumps)
        return Arrivals(latest, flow, self.flow_before_change, lumps)

    def rate(self, time: float, drain_time: float) -> float:
        return self._believed_flow(drain_time) + self._lump_rate(time) if self.flow.tallies else 0

    def _believed_flow(self, drain_time: float) -> float:
        """Up to a doubling is believed at once. More is believed as it lasts, since a spike may pass."""
        rate, lasted = self.flow.total.rate, self.flow.total.seconds / (TOLERATED * drain_time)
        return rate - max(0, rate - 2 * self.flow_before_change) * max(0, 1 - lasted)

    def _lumps_with(self, new: Lump, interval: float, memory: float) -> tuple[Lump, ...]:
        lumps = [lump for lump in self.lumps if new.time - lump.time <= memory]
        if new.messages:
            rest = lumps.pop().messages if lumps and new.time - lumps[-1].time < 1.5 * interval else 0
            lumps.append(Lump(new.time, rest + new.messages))
        return tuple(lumps[-MEMORY_LUMPS:])

    def _lump_rate(self, time: float) -> float:
        """From the third lump on, and without the largest. It fades once the next is overdue."""
        if len(self.lumps) < 3:
            return 0
        sizes, (first, second, *_, last) = [lump.messages for lump in self.lumps], self.lumps
        return (sum(sizes) - max(sizes)) / max(last.time - first.time, time - second.time)
