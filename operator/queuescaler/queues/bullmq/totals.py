"""Running totals of arrivals and completions, and what they say of when the waiting jobs arrived."""

from queuescaler.queues.bullmq.snapshot import Snapshot
from queuescaler.queues.delayed import GRACE_SECONDS

MAX_MARKS = 256


class Totals:
    """They last for one epoch. A pause and a resumption each end one, since no job arrives or finishes by them."""

    def __init__(self, first: Snapshot, *, resumed: bool) -> None:
        self._last = first
        self.completed = 0 if resumed or first.paused else max(0, first.gone)
        self.arrived = self.completed + first.waiting + first.active
        self._resumed_at = first.now if resumed else 0.0
        self._empty_at = 0.0 if first.waiting else first.now
        self._marks = [(first.now, self.arrived)]  # when `arrived` rose, as far back as jobs still wait

    @property
    def paused(self) -> bool:
        return self._last.paused

    @property
    def earliest_arrival(self) -> float:
        """No waiting job arrived before this, whatever its timestamp says."""
        return max(self._resumed_at, self._empty_at - GRACE_SECONDS)

    @property
    def oldest_arrival_if_in_order(self) -> float:
        return self._marks[0][0] if self._marks else self._last.now

    def goes_on_with(self, snapshot: Snapshot) -> bool:
        return snapshot.added >= self._last.added and snapshot.paused == self._last.paused

    def add(self, snapshot: Snapshot) -> None:
        last, self._last = self._last, snapshot
        growth = snapshot.waiting + snapshot.active - last.waiting - last.active
        gone = 0 if snapshot.paused else snapshot.gone - last.gone
        # A job that backs off has left without being gone. That attempt is complete, and the next will arrive.
        completed = max(0, gone, -growth)
        self.completed += completed
        self.arrived += completed + growth

        if not snapshot.waiting:
            self._empty_at = snapshot.now
        if completed + growth:
            self._marks.append((snapshot.now, self.arrived))
        self._marks = [(time, arrived) for time, arrived in self._marks if arrived > self.arrived - snapshot.waiting]
        if len(self._marks) > MAX_MARKS:
            del self._marks[1:-1:2]
