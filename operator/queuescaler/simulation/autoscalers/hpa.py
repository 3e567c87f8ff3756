"""The HorizontalPodAutoscaler. Its controller has one rule for an HPA with a `behavior`, and another without."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Literal, NamedTuple

SYNC_SECONDS = 15.0
TOLERANCE = 0.1
WINDOW_SECONDS = 300.0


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


SCALE_UP = Rules(0, (Policy("Pods", 4, SYNC_SECONDS), Policy("Percent", 100, SYNC_SECONDS)))
SCALE_DOWN = Rules(WINDOW_SECONDS, (Policy("Percent", 100, SYNC_SECONDS),))


class Behavior(NamedTuple):
    """The API server fills in these defaults, but only if there is a `behavior` at all."""

    up: Rules = SCALE_UP
    down: Rules = SCALE_DOWN


class Hpa:
    def __init__(self, behavior: Behavior | None, least: int, most: int) -> None:
        self._has_behavior, self._least, self._most = behavior is not None, least, most
        self._up, self._down = up, down = behavior or Behavior()
        self._memory = max(up.window, down.window, *(policy.period for policy in up.policies + down.policies))
        self._syncs: deque[tuple[float, int, int]] = deque()  # when, the recommendation, and the change that was made

    def sync(self, now: float, replicas: int, wanted: float) -> int:
        """`wanted` is the pods that would bring the metric to its target. There is at least one replica."""
        if not self._syncs:  # the controller begins its history with the count that it finds
            self._syncs.append((now, replicas, 0))
        while self._syncs and now - self._syncs[0][0] >= self._memory:
            self._syncs.popleft()
        tolerated = -self._down.tolerance * replicas <= wanted - replicas <= self._up.tolerance * replicas
        recommended = replicas if tolerated else math.ceil(wanted)
        highest = max([recommended, *self._recommendations(now, self._down)])
        if not self._has_behavior:  # the window's highest raises the count too, so it doubles on after a backlog
            desired = min(highest, max(2 * replicas, 4))
        elif recommended >= replicas:
            lowest = min([recommended, *self._recommendations(now, self._up)])
            desired = replicas + max(0, min(lowest - replicas, self._allowed(now, replicas, self._up, 1)))
        else:
            desired = replicas - max(0, min(replicas - highest, self._allowed(now, replicas, self._down, -1)))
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


def within_tolerance(desired: float, replicas: int) -> bool:
    return abs(desired - replicas) <= TOLERANCE * replicas
