"""What the simulated workers are like: by the flags, or else the manifest, or else what a recording shows."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from queuescaler.backtest import BacktestError
from queuescaler.resource.spec import Spec
from queuescaler.scaling.decision import Estimates, rounded
from queuescaler.scaling.sample import Reading, Sample
from queuescaler.scaling.settings import Settings
from queuescaler.simulation.behaviour import Behaviour
from queuescaler.simulation.core import Core

_NO_JOB = (
    "How long a job takes is not known. Give --job-duration, or set spec.workers.jobDuration. To have it measured, run "
    "`queuescaler watch -f FILE --record R` while the workers are busy, and give `--recording R`."
)
_NO_STARTUP = (
    "How long a pod takes to start is not known. Give --startup-time, or set spec.workers.startupTime. It is the time "
    "from a pod's creation to its first read: delete one, and time its successor with `kubectl get pods --watch`. "
    "A recording has it only if it shows pods starting, which one from `queuescaler watch` does not."
)


class Learned(NamedTuple):
    service_rate: float | None = None
    concurrency: float | None = None
    startup: float | None = None
    rate_is_a_floor: bool = False  # the pods were seldom seen full, so they may be faster


class Learner:
    """Shows the real core a recording. Estimates move, so it takes those that held for the median message."""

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
            self._sees_pods |= sample.fleet.ready < sample.fleet.replicas or sample.fleet.oldest_pod_age < math.inf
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


class Flags(NamedTuple):
    job_duration: float | None = None
    concurrency: int | None = None
    startup_time: float | None = None


class Figure(NamedTuple):
    value: float
    source: str


class WorkerProfile(NamedTuple):
    job: Figure
    concurrency: Figure
    startup: Figure

    def behaviour(self) -> Behaviour:
        return Behaviour(job=self.job.value, slots=int(self.concurrency.value), startup=self.startup.value)


def leaves_something_to_learn(flags: Flags, spec: Spec) -> bool:
    hints = spec.workers
    has_job = flags.job_duration or hints.job_duration or spec.service_rate
    return not (has_job and (flags.concurrency or hints.concurrency) and (flags.startup_time or hints.startup_time))


def choose_workers(flags: Flags, spec: Spec, learned: Learned) -> WorkerProfile:
    hints, recording = spec.workers, "from the recording"
    concurrency = _first(
        (flags.concurrency, "--concurrency"),
        (hints.concurrency, "workers.concurrency"),
        (learned.concurrency, recording),
    ) or Figure(1, "assumed; see --concurrency")
    job = _first(
        (flags.job_duration, "--job-duration"),
        (hints.job_duration, "workers.jobDuration"),
        (spec.service_rate and concurrency.value / spec.service_rate, "from serviceRate"),
        (
            learned.service_rate and concurrency.value / learned.service_rate,
            recording + ", in which pods were seldom full, so it may be less" * learned.rate_is_a_floor,
        ),
    )
    startup = _first(
        (flags.startup_time, "--startup-time"),
        (hints.startup_time, "workers.startupTime"),
        (learned.startup, recording),
    )
    if not (job and startup):
        raise BacktestError("\n".join(text for found, text in ((job, _NO_JOB), (startup, _NO_STARTUP)) if not found))
    return WorkerProfile(job, concurrency, startup)


def _first(*candidates: tuple[float | None, str]) -> Figure | None:
    return next((Figure(value, source) for value, source in candidates if value), None)
