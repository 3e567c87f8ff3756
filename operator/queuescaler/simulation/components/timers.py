"""Virtual time, and what is due to happen in it."""

import heapq
import itertools
import math
from collections.abc import Callable

Action = Callable[[], object]


class Timers:
    def __init__(self) -> None:
        self.now = 0.0
        self.next_due = math.inf
        self._heap: list[tuple[float, int, Action]] = []
        self._order = itertools.count()  # timers that are due together fire in the order they were set

    def at(self, time: float, action: Action) -> None:
        if time < math.inf:
            heapq.heappush(self._heap, (max(time, self.now), next(self._order), action))
            self.next_due = self._heap[0][0]

    def every(self, period: float, action: Action) -> None:
        def repeat() -> None:
            action()
            self.at(self.now + period, repeat)

        self.at(self.now + period, repeat)

    def fire_next(self) -> None:
        _, _, action = heapq.heappop(self._heap)
        self.next_due = self._heap[0][0] if self._heap else math.inf
        action()
