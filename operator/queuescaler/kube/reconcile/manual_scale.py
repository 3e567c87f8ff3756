"""Tells a replica count that someone else set from one that we or our HPA did."""

from collections import deque

from queuescaler.kube.reconcile.target import Scale

HPA_MEMORY = 60.0  # seconds for which the HPA might still act on an earlier decision


class ManualScaleDetector:
    def __init__(self) -> None:
        self._before: Scale | None = None
        self._desired: deque[tuple[float, int]] = deque()

    def expect(self, replicas: int, now: float) -> None:
        """A step on the way to the desired count."""
        self._desired.append((now, replicas))

    def count_set_by_hand(self, scale: Scale, desired: int, now: float) -> int | None:
        before, self._before = self._before, scale
        self._desired.append((now, desired))
        while len(self._desired) > 2 and self._desired[0][0] < now - HPA_MEMORY:
            self._desired.popleft()
        if before is None or before.uid != scale.uid:
            return None
        counts = [scale.replicas]
        if scale.former and scale.former != before.former:  # the HPA may have undone it since we last looked
            counts.append(scale.former.replicas)
        # During a rollout, the HPA may write the number of pods that exist.
        expected = {before.replicas, before.existing, *(replicas for _, replicas in self._desired)}
        return next((count for count in counts if count not in expected), None)
