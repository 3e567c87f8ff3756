"""Learns how many messages a busy pod holds: one, many, or none that Redis can see.

Consumer names are never used: one name may stand for a thread, a pod or the whole fleet.
"""

from queuescaler.scaling.history import History, Tally
from queuescaler.scaling.intervals import Interval

MEMORY = 8  # samples
ROUNDS = 5  # of jobs, over which the holding time is averaged
MANY = 1.5  # messages held per pod, above which pods are concurrent or prefetch


class Habits:
    def __init__(self, concurrency: float | None) -> None:
        self.concurrency = concurrency or 1.0
        self.seen_holding = False  # it stays so with NOACK
        self._samples = 1 if concurrency else 0
        self._holding = History()

    @property
    def one_at_a_time(self) -> bool:
        return self.concurrency < MANY

    @property
    def holding_time(self) -> float:
        """From delivery to acknowledgement, by Little's law, and 0 until something has finished.

        A few completions from a large read would put it far beyond the time watched.
        """
        completions, message_seconds, watched = self._holding.total
        return min(message_seconds / completions, watched) if completions else 0

    def time_the_holding(self, interval: Interval) -> None:
        tally = Tally(interval.completions, interval.in_hand * interval.seconds, interval.seconds)
        self._holding.add(tally, keep_events=ROUNDS * max(interval.in_hand, 1))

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
        self.concurrency += (max(held, 1) - self.concurrency) / min(self._samples + 1, MEMORY)
        self._samples += interval.saturated  # the others are only floors, and must not dilute the first true one
