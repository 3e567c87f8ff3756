"""Follows the pods that are starting, and learns how long it takes until a new pod is at work."""

from typing import NamedTuple

from queuescaler.scaling.estimate.survival import Survival
from queuescaler.scaling.sample import Fleet
from queuescaler.scaling.settings import RETRY_SECONDS

FIRST_GUESS_SECONDS = 30.0
MEMORY_SCALE_UPS = 3
TYPICAL, SLOW = 0.4, 0.85  # quantiles. Below the median, so that of two scale-ups the slower is not the typical one
OVERDUE = 2  # times a slow start. A pod that is overdue for as long again is stuck
MIN_STUCK_SECONDS = 120.0


class Start(NamedTuple):
    asked_at: float
    patience: float  # seconds until it is overdue
    weight: float = 0.0  # each scale-up weighs 1 in all, so that a bad image is only one bad figure


class Startup(NamedTuple):
    curve: Survival = Survival()
    starts: tuple[Start, ...] = ()  # of the pods that are not at work, oldest first

    @classmethod
    def guessed(cls, seconds: float | None) -> "Startup":
        return cls(Survival().add([(0, seconds, 1, True)] if seconds else (), MEMORY_SCALE_UPS))

    def seconds(self, share: float = TYPICAL) -> float:
        """Within which this share of the starts are over."""
        return max(self.curve.quantile(share), 0 if self.curve.longest else FIRST_GUESS_SECONDS)

    def learn(self, time: float, since: float, added: int, fleet: Fleet, reading: float | None) -> "Startup":
        """`added` pods, or fewer if negative, were asked for after the sample at `since`.

        At most `reading` pods read, which only a backlog shows. That outranks readiness, which comes long before the
        first read if there is no probe. So with no backlog, a start counts only as "at least this long".
        """
        if not (self.starts or added) and fleet.ready >= fleet.replicas:  # as at most samples
            return self
        seen, patience = since < time, OVERDUE * self.seconds(SLOW)
        weight = 1 / added if added and seen and not self.starts else 0  # an order behind another shares its delay
        starts = [*self.starts, *[Start(since, patience, weight)] * added][: max(0, len(self.starts) + added)]
        young = sum(time - start.asked_at < RETRY_SECONDS for start in starts)
        not_reading = 0 if reading is None else min(max(0, fleet.replicas - reading), young)
        starting = max(fleet.replicas - fleet.ready, round(not_reading))
        starts += [Start(time, patience)] * (starting - len(starts))  # a pod that has turned unready weighs nothing

        first = min(self.stuck(time), starting)  # a pod that is stuck is the least likely to be the one that made it
        begun, midway = range(first, first + len(starts) - starting), (since + time) / 2
        timed = reading is not None or not self.curve.longest
        spans = (
            (since - asked_at, (midway if place in begun else time) - asked_at, weight, place in begun and timed)
            for place, (asked_at, _, weight) in enumerate(starts)
        )
        return Startup(self.curve.add(spans, MEMORY_SCALE_UPS), (*starts[:first], *starts[begun.stop :]))

    def seconds_to_go(self, time: float) -> list[float]:
        """For each pod on its way. One that is late is taken to be as late again."""
        usual = self.seconds()
        return [abs(start.asked_at + usual - time) for start in self.starts]

    def overdue(self, time: float) -> int:
        return sum(time - start.asked_at > start.patience for start in self.starts)

    def stuck(self, time: float) -> int:
        least = MIN_STUCK_SECONDS if self.curve.longest else RETRY_SECONDS  # the first start may have to make a node
        return sum(time - start.asked_at > max(OVERDUE * start.patience, least) for start in self.starts)
