"""The HorizontalPodAutoscaler, from the algorithm and the default behaviour that Kubernetes documents."""

import math
from collections import deque

SYNC_SECONDS = 15.0
TOLERANCE = 0.1
SCALE_UP_PODS = 4  # in each sync it may add this many pods or double, whichever is more


class Hpa:
    def __init__(self, stabilization_window: float, *, limits_scale_up: bool) -> None:
        self._window, self._limits_scale_up = stabilization_window, limits_scale_up
        self._recommendations: deque[tuple[float, int]] = deque()

    def sync(self, now: float, replicas: int, metric_over_target: float) -> int:
        """For an AverageValue target and at least one replica. The caller applies the bounds."""
        desired = replicas if within_tolerance(metric_over_target, replicas) else math.ceil(metric_over_target)
        self._recommendations.append((now, desired))
        while len(self._recommendations) > 1 and now - self._recommendations[0][0] >= self._window:
            self._recommendations.popleft()
        if desired <= replicas:
            return min(replicas, max(count for _, count in self._recommendations))
        return min(desired, replicas + max(replicas, SCALE_UP_PODS)) if self._limits_scale_up else desired


def within_tolerance(desired: float, replicas: int) -> bool:
    return abs(desired - replicas) <= TOLERANCE * replicas
