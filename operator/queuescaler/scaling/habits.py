"""Learns how many messages a busy pod holds: one, many, or none that Redis can see.

Consumer names are never used: one name may stand for a thread, a pod or the whole fleet.
"""

from queuescaler.scaling.intervals import Interval

MEMORY = 8  # samples
MANY = 1.5  # messages held per pod, above which pods are concurrent or prefetch


class Habits:
    def __init__(self, concurrency: float | None) -> None:
        self.concurrency = concurrency or 1.0
        self.seen_holding = False  # it stays so with NOACK
        self._samples = 1 if concurrency else 0

    @property
    def one_at_a_time(self) -> bool:
        return self.concurrency < MANY

    def learn(self, interval: Interval) -> None:
        if interval.in_hand or interval.backlogged:
            self.seen_holding = interval.in_hand > 0
        if not interval.ready:
            return
        held = interval.in_hand / interval.ready
        if not interval.saturated:
            if held <= self.concurrency:
                return
            held = max(held, 2)  # more messages than pods, with room to spare
        self._samples += 1
        self.concurrency += (max(held, 1) - self.concurrency) / min(self._samples, MEMORY)
