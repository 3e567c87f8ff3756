"""Follows the pods that are starting, and learns how long a start takes."""

import bisect

from queuescaler.scaling.sample import Fleet

FIRST_GUESS = 30.0  # seconds
MEMORY = 10  # starts to average over
OVERDUE = 2  # start-up times after which a pod is no longer counted on
PATIENCE_UNMEASURED = 600.0  # seconds before a first pod is called stuck: its node may have to be made
LEAST_PATIENCE = 120.0


class Startup:
    def __init__(self, guess: float | None) -> None:
        self.known = guess
        self._starts = 0
        self._ready: int | None = None
        self._asked_at: list[float] = []  # for each pod that is not ready, oldest first

    @property
    def seconds(self) -> float:
        return self.known or FIRST_GUESS

    def learn(self, now: float, since: float, fleet: Fleet) -> None:
        """`since` is the time of the previous sample, or `now` if there was none lately."""
        became_ready = fleet.ready - self._ready if self._ready is not None else 0
        self._ready = fleet.ready
        for _ in range(min(became_ready, len(self._asked_at))):
            # A pod that is overdue is the least likely to be the one that made it. If it was, the mean evens out.
            asked_at = self._asked_at.pop(self.overdue(now) % len(self._asked_at))
            if since < now:
                self._starts += 1
                self.known = self.seconds + (now - asked_at - self.seconds) / min(self._starts, MEMORY)
        starting = max(0, fleet.replicas - fleet.ready)
        self._asked_at += [since] * (starting - len(self._asked_at))
        del self._asked_at[starting:]

    def seconds_to_go(self, now: float) -> float:
        """Summed over the pods that are on their way. One that is overdue is taken to need a whole new start."""
        overdue = self.overdue(now)
        on_time = sum(max(0.0, asked_at + self.seconds - now) for asked_at in self._asked_at[overdue:])
        return on_time + overdue * self.seconds

    def overdue(self, now: float) -> int:
        return bisect.bisect_left(self._asked_at, now - OVERDUE * self.seconds)

    def stuck(self, now: float) -> int:
        patience = max(2 * OVERDUE * self.seconds, LEAST_PATIENCE if self.known else PATIENCE_UNMEASURED)
        return bisect.bisect_left(self._asked_at, now - patience)
