"""Learns λ. A fall is believed at once, and a rise as it lasts."""

import math

from queuescaler.scaling.history import SIGMAS, History, Tally
from queuescaler.scaling.intervals import Interval

PROOF = 0.35  # drain times after which a rise is believed in full
MEMORY = 2.5  # drain times over which λ is averaged
SHORTEST_MEMORY = 30.0  # seconds; less is mostly noise


class Arrivals:
    def __init__(self) -> None:
        self.rate: float | None = None
        self.latest = 0.0  # with a new rise counted in full
        self._since_change = History()
        self._last_drain_time = History()
        self._previous: float | None = None

    @property
    def doubt(self) -> float:
        return self._since_change.doubt

    def learn(self, interval: Interval, drain_time: float) -> None:
        # A lump in one sample is backlog, not a rate: count only what the sample before makes plausible.
        previous, self._previous = self._previous, interval.arrivals / interval.seconds
        if previous is None:  # the first could be either
            return
        expected = previous * interval.seconds
        flow = min(interval.arrivals, expected + SIGMAS * math.sqrt(expected) + 3)

        tally = Tally(flow, interval.seconds, interval.seconds)
        self._since_change.add(tally, keep_seconds=max(MEMORY * drain_time, SHORTEST_MEMORY))
        self._since_change.forget_if_surprised()
        self._last_drain_time.add(tally, keep_seconds=max(PROOF * drain_time, SHORTEST_MEMORY))

        current, lasting = self._since_change.total, self._last_drain_time.total
        self.rate = self.latest = current.events / current.seconds
        if current.seconds < PROOF * drain_time:  # the queue can absorb a rise for that long, and it may pass
            self.rate = min(self.rate, lasting.events / lasting.seconds)
