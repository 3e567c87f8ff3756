"""Messages that a capped stream dropped unread. They leave the queue as completions do, and must not pass for them."""

import math

from queuescaler.scaling.history import SIGMAS, surprise
from queuescaler.scaling.intervals import Interval

SHOWN_FOR = 300.0  # seconds
IMPOSSIBLE = 2  # times what the pods can do


class Losses:
    def __init__(self) -> None:
        self.in_doubt = False  # whether the last interval's completions may include some
        self._count, self._last_at = 0, -math.inf

    def recent(self, now: float) -> int:
        return self._count if now - self._last_at < SHOWN_FOR else 0

    def learn(self, now: float, interval: Interval, service_rate: float | None) -> None:
        """Redis does not always leave proof. A trim that comes with more completions than are possible is enough."""
        lost, suspicious = interval.lost, False
        if interval.overrun and service_rate:
            possible = service_rate * interval.ready * interval.seconds
            suspicious = interval.completions > possible and surprise(interval.completions, possible) > SIGMAS
            if suspicious and interval.completions > IMPOSSIBLE * possible:
                lost += round(interval.completions - possible)
            suspicious |= bool(lost or self.recent(now))
        self.in_doubt = suspicious
        if lost:
            self._count, self._last_at = self.recent(now) + lost, now
