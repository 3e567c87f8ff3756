"""Learns how much completions vary by chance. Jobs of very unequal length make runs of luck look like change."""

import math

from queuescaler.scaling.history import Tally

BLOCK = 10.0  # seconds, and
BLOCK_EVENTS = 20  # completions, over which they are counted
MEMORY = 20  # blocks
LEAST = 0.7
OUTLIER = 6  # times the scatter so far; more is a real change


class Scatter:
    def __init__(self) -> None:
        self._variance = 1.0
        self._block = self._previous = Tally()

    @property
    def sigmas(self) -> float:
        """The standard deviation of a count, over that of a Poisson count.

        A long tail shows only faintly in blocks this short, so any excess is taken to be worse than it looks.
        """
        return max(LEAST, math.sqrt(self._variance), self._variance**1.5)

    def learn(self, tally: Tally) -> None:
        block, previous = self._block.plus(tally), self._previous
        if block.seconds < BLOCK or block.events < BLOCK_EVENTS or not block.exposure:
            self._block = block
            return
        self._block, self._previous = Tally(), block
        if previous.events:
            difference = math.log((block.events / block.exposure) / (previous.events / previous.exposure))
            variance = difference**2 / (1 / block.events + 1 / previous.events)
            self._variance += (min(variance, OUTLIER * max(self._variance, LEAST)) - self._variance) / MEMORY
