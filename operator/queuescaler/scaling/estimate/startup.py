"""Follows the pods that are starting, and learns how long it takes until a new pod is at work."""

from typing import NamedTuple

from queuescaler.scaling.estimate.average import Estimate
from queuescaler.scaling.sample import Fleet

FIRST_GUESS_SECONDS = 30.0
MEMORY_SCALE_UPS = 5
MIN_PATIENCE_SECONDS = 120.0  # before a pod is called stuck
_FIRST_GUESS = Estimate.exactly(FIRST_GUESS_SECONDS)


class Start(NamedTuple):
    asked_at: float
    timed: bool  # False unless we saw it asked for: a pod that has turned unready is no start


class Startup(NamedTuple):
    durations: tuple[float, ...] = ()  # one for each scale-up, so that a bad image is only one bad figure
    starts: tuple[Start, ...] = ()  # of the pods that are not at work, oldest first

    def estimate(self) -> Estimate:
        if not self.durations:
            return _FIRST_GUESS
        durations = sorted(self.durations)
        return Estimate(durations[0], durations[(len(durations) - 1) // 2], durations[-1])  # the lower median

    def learn(self, time: float, since: float, added: int, fleet: Fleet, readers: tuple[int, float]) -> "Startup":
        """`added` pods, or fewer if negative, were asked for after the sample at `since`.

        `readers` is the least and the most pods that read. The queue outranks readiness, which can come long before
        the first read if there is no probe, and long after it on a busy node.
        """
        if not (self.starts or added) and fleet.ready >= fleet.replicas:  # as at most samples
            return self
        starts = [*self.starts, *[Start(since, timed=since < time)] * added]
        del starts[max(0, len(starts) + min(added, 0)) :]
        new = sum(time - start.asked_at < MIN_PATIENCE_SECONDS for start in starts)
        (least, most), not_ready = readers, fleet.replicas - fleet.ready
        starting = min(not_ready, len(starts), fleet.replicas - least) if least > fleet.ready else not_ready
        starting = max(0, starting, round(min(max(0, fleet.replicas - most), new)))
        starts += [Start(time, timed=False)] * (starting - len(starts))

        # A pod that is overdue is the least likely to be the one that made it.
        first = min(self.overdue(time), starting)
        last = first + len(starts) - starting
        begun, starts = starts[first:last], starts[:first] + starts[last:]
        times = ((since + time) / 2 - start.asked_at for start in sorted(set(begun) - set(starts)) if start.timed)
        durations = (*self.durations, *(seconds for seconds in times if seconds < self._patience))
        return Startup(durations[-MEMORY_SCALE_UPS:], tuple(starts))

    def seconds_to_go(self, time: float) -> list[float]:
        """For each pod on its way. One that is late is taken to be as late again."""
        usual = self.estimate().mean
        return [abs(start.asked_at + usual - time) for start in self.starts]

    @property
    def new_pods(self) -> int:
        """Those that were seen asked for, and have never been at work."""
        return sum(start.timed for start in self.starts)

    def on_their_way(self, time: float) -> int:
        return len(self.starts) - self.overdue(time)

    def overdue(self, time: float) -> int:
        return self._asked_before(time - 2 * self.estimate().high)

    def stuck(self, time: float) -> int:
        return self._asked_before(time - self._patience)

    @property
    def _patience(self) -> float:
        """Longer until a start has been seen, since a node may have to be made."""
        return max(4 * self.estimate().high, MIN_PATIENCE_SECONDS * (1 if self.durations else 5))

    def _asked_before(self, time: float) -> int:
        return sum(start.asked_at < time for start in self.starts)
