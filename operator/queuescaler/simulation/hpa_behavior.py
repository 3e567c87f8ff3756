"""A HorizontalPodAutoscaler's `behavior`: stabilization windows, and policies that limit the rate of change."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Literal, NamedTuple

from queuescaler.simulation.hpa import SCALE_UP_PODS, SYNC_SECONDS, TOLERANCE


class Policy(NamedTuple):
    kind: Literal["Pods", "Percent"]
    value: int
    period: float


@dataclass(frozen=True, slots=True)
class Rules:
    """For one direction."""

    window: float
    policies: tuple[Policy, ...]
    select: Literal["Max", "Min", "Disabled"] = "Max"
    tolerance: float = TOLERANCE


SCALE_UP = Rules(0, (Policy("Pods", SCALE_UP_PODS, SYNC_SECONDS), Policy("Percent", 100, SYNC_SECONDS)))
SCALE_DOWN = Rules(300, (Policy("Percent", 100, SYNC_SECONDS),))


class HpaWithBehavior:
    def __init__(self, up: Rules, down: Rules, least: int, most: int) -> None:
        self._up, self._down, self._least, self._most = up, down, least, most
        self._memory = max(up.window, down.window, *(policy.period for policy in up.policies + down.policies))
        self._syncs: deque[tuple[float, int, int]] = deque()  # when, the recommendation, and the change that was made

    def sync(self, now: float, replicas: int, wanted: float) -> int:
        """`wanted` is the pods that would bring the metric to its target. There is at least one replica."""
        while self._syncs and now - self._syncs[0][0] >= self._memory:
            self._syncs.popleft()
        tolerated = -self._down.tolerance * replicas <= wanted - replicas <= self._up.tolerance * replicas
        recommended = replicas if tolerated else math.ceil(wanted)
        if recommended >= replicas:
            stable = min([recommended, *self._recommendations(now, self._up)])
            desired = replicas + max(0, min(stable - replicas, self._allowed(now, replicas, self._up, 1)))
        else:
            stable = max([recommended, *self._recommendations(now, self._down)])
            desired = replicas - max(0, min(replicas - stable, self._allowed(now, replicas, self._down, -1)))
        desired = min(self._most, max(self._least, desired))
        self._syncs.append((now, recommended, desired - replicas))
        return desired

    def _recommendations(self, now: float, rules: Rules) -> list[int]:
        return [recommended for time, recommended, _ in self._syncs if now - time < rules.window]

    def _allowed(self, now: float, replicas: int, rules: Rules, direction: int) -> int:
        """How many pods may still come or go. A policy counts from the size at the start of its period."""
        if rules.select == "Disabled":
            return 0
        steps = []
        for kind, value, period in rules.policies:
            changed = sum(change for time, _, change in self._syncs if now - time < period)
            step = value if kind == "Pods" else math.ceil((replicas - changed) * value / 100)
            steps.append(step - direction * changed)
        return max(steps) if rules.select == "Max" else min(steps)
