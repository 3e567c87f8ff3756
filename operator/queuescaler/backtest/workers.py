"""What the simulated workers are like: by the flags, or else the manifest, or else the recording."""

from typing import NamedTuple

from queuescaler.backtest.errors import BacktestError
from queuescaler.backtest.learning import Learned
from queuescaler.resource.spec import Spec
from queuescaler.simulation.behaviour import Behaviour

_NO_JOB = (
    "How long a job takes is not known. Give --job-duration, or set spec.workers.jobDuration. To have it measured, run "
    "`queuescaler watch -f FILE --record R` while the workers are busy, and give `--recording R`."
)
_NO_STARTUP = (
    "How long a pod takes to start is not known. Give --startup-time, or set spec.workers.startupTime. It is the time "
    "from a pod's creation to its first read: delete one, and time its successor with `kubectl get pods --watch`. "
    "A recording has it only if it shows pods starting, which one from `queuescaler watch` does not."
)


class Flags(NamedTuple):
    job_duration: float | None = None
    concurrency: int | None = None
    startup_time: float | None = None


class Figure(NamedTuple):
    value: float
    source: str


class Workers(NamedTuple):
    job: Figure
    concurrency: Figure
    startup: Figure

    def behaviour(self) -> Behaviour:
        return Behaviour(job=self.job.value, slots=int(self.concurrency.value), startup=self.startup.value)


def leaves_something_to_learn(flags: Flags, spec: Spec) -> bool:
    hints = spec.workers
    has_job = flags.job_duration or hints.job_duration or spec.service_rate
    return not (has_job and (flags.concurrency or hints.concurrency) and (flags.startup_time or hints.startup_time))


def choose_workers(flags: Flags, spec: Spec, learned: Learned) -> Workers:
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
    return Workers(job, concurrency, startup)


def _first(*candidates: tuple[float | None, str]) -> Figure | None:
    return next((Figure(value, source) for value, source in candidates if value), None)
