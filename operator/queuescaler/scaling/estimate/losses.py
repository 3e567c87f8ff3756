"""Messages that a capped stream dropped unread. They leave it as finished ones do, and must not pass for them."""

import math
from typing import NamedTuple

from queuescaler.scaling.estimate.average import SURPRISE_SIGMAS, sigmas
from queuescaler.scaling.estimate.interval import Interval

SHOWN_FOR_SECONDS = 300.0


class Losses(NamedTuple):
    messages: int = 0
    last_at: float = -math.inf
    suspected: bool = False  # the last interval's acknowledgements may include some

    def recent(self, time: float) -> int:
        return self.messages if time - self.last_at < SHOWN_FOR_SECONDS else 0

    def overflowing(self, time: float) -> bool:
        return self.suspected or self.last_at == time

    def learn(self, interval: Interval, capacity: float | None) -> "Losses":
        """Redis does not always leave proof. A trim that comes with twice what the pods can do is enough."""
        lost, suspected = max(0, interval.after.lost - interval.before.lost), False
        if interval.after.overrun and capacity is not None:
            possible = capacity * interval.seconds
            suspected = sigmas(interval.acknowledged, possible) > SURPRISE_SIGMAS
            if suspected and interval.acknowledged > 2 * possible:
                lost += round(interval.acknowledged - possible)
            suspected |= bool(lost or self.recent(interval.end))
        if lost:
            return Losses(self.recent(interval.end) + lost, interval.end, suspected)
        return self._replace(suspected=suspected)
