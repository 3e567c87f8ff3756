"""What the real core learns about the workers from a recording."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from queuescaler.scaling.decision import Estimates, rounded
from queuescaler.scaling.sample import Reading, Sample
from queuescaler.scaling.settings import Settings
from queuescaler.simulation.core import Core


class Learned(NamedTuple):
    service_rate: float | None = None
    concurrency: float | None = None
    startup: float | None = None
    rate_is_a_floor: bool = False  # the pods were seldom seen full, so they may be faster


class Learner:
    """Estimates move, so it takes the one that held for the median message, and not the last."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._core = settings, Core()
        self._rates: Counter[float] = Counter()
        self._concurrencies: Counter[float] = Counter()
        self._completed: int | None = None
        self._while_measured = 0
        self._latest = Estimates()
        self._sees_pods = False

    def watch(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        """Passes them on, so that a recording is read only once."""
        epoch = None
        for sample in samples:
            self._latest = self._core.decide(self._settings, sample).estimates
            # `queuescaler watch` counts consumers as pods, and each of those seems to start in no time.
            self._sees_pods |= sample.fleet.ready < sample.fleet.replicas or sample.fleet.oldest_pod_age is not None
            if isinstance(queue := sample.queue, Reading):
                if self._completed is not None and queue.epoch == epoch:
                    self._count(max(0, queue.completed - self._completed))
                self._completed, epoch = queue.completed, queue.epoch
            yield sample

    def learned(self) -> Learned:
        return Learned(
            _median(self._rates),
            _median(self._concurrencies),
            self._latest.startup if self._sees_pods else None,
            rate_is_a_floor=2 * self._while_measured < self._rates.total(),
        )

    def _count(self, messages: int) -> None:
        if messages and self._latest.service_rate:
            self._rates[rounded(self._latest.service_rate)] += messages
            self._concurrencies[round(self._latest.concurrency or 1)] += messages
            self._while_measured += messages * self._core.state.service.measured


def _median(counts: Counter[float]) -> float | None:
    rest = counts.total() / 2
    for value in sorted(counts):
        if (rest := rest - counts[value]) <= 0:
            return value
    return None
