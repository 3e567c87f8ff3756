"""What the core answers: a replica count and why, and the floors and caps that lead to it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

from queuescaler.scaling.estimate.reserve import Reserve
from queuescaler.scaling.report.account import Account
from queuescaler.scaling.report.totals import Period
from queuescaler.scaling.sample import QueueKey


class Reason(StrEnum):
    """What set the count: the forecast, or the last bound that moved it."""

    STEADY = "Steady"
    DRAINING = "Draining"
    LEARNING = "Learning"
    FEW_MESSAGES = "FewMessages"
    TARGET_UTILIZATION = "TargetUtilization"
    HEADROOM = "Headroom"
    RESERVE = "Reserve"
    LONG_JOBS = "LongJobs"
    WAITING_FOR_IDLE = "WaitingForIdle"
    HOLDING = "Holding"
    WORKERS_STALLED = "WorkersStalled"
    PODS_NOT_READY = "PodsNotReady"
    SCALING_INEFFECTIVE = "ScalingIneffective"
    MAX_STEP = "MaxStep"
    FALLING_DUE = "FallingDue"
    UNSEEN_WORK = "UnseenWork"
    AWAKE = "Awake"
    ASLEEP = "Asleep"
    UNMEASURED = "Unmeasured"
    FALLBACK = "Fallback"
    SCHEDULED = "Scheduled"
    AT_MIN_REPLICAS = "AtMinReplicas"
    AT_MAX_REPLICAS = "AtMaxReplicas"
    PAUSED = "Paused"


_NAMED_EVEN_IF_THEY_AGREE = Reason.ASLEEP, Reason.SCHEDULED, Reason.WORKERS_STALLED


class Choice(NamedTuple):
    replicas: int
    reason: Reason
    message: str


class Floor(Choice):
    """At least so many. The message is a clause that says why."""


class Cap(Choice):
    """At most so many."""


def resolve(choice: Choice, *tier: Floor | Cap | None) -> Choice:
    """The lowest cap applies, and then the highest floor, in whatever order they are given.

    Each of the two that moves the count adds its sentence to the message.
    """
    cap = min((each for each in tier if isinstance(each, Cap)), default=None)
    floor = max((each for each in tier if isinstance(each, Floor)), default=None)
    for bound, sign in ((cap, -1), (floor, 1)):
        if bound and sign * (bound.replicas - choice.replicas) + (bound.reason in _NAMED_EVEN_IF_THEY_AGREE) > 0:
            choice = Choice(bound.replicas, bound.reason, f"{choice.message} {bound.message}, so {bound.replicas}.")
    return choice


class Trouble(StrEnum):
    """Why the promise is not being kept."""

    MESSAGES_LOST = "MessagesLost"
    WORKERS_STALLED = "WorkersStalled"
    PODS_NOT_READY = "PodsNotReady"
    JOBS_FAILING = "JobsFailing"
    NOT_CONSUMED = "NotConsumed"
    RATE_LIMITED = "RateLimited"
    PREFETCHING = "Prefetching"
    SCALING_INEFFECTIVE = "ScalingIneffective"
    AT_MAX_REPLICAS = "AtMaxReplicas"
    NOT_ACKNOWLEDGING = "NotAcknowledging"
    BEHIND = "Behind"


class PressureState(StrEnum):
    OK = "ok"
    DEGRADE = "degrade"  # the drain time is at risk
    SHED = "shed"  # it will be missed, and scaling can't prevent that

    @property
    def rank(self) -> int:
        return ("ok", "degrade", "shed").index(self)


class Pressure(NamedTuple):
    state: PressureState
    retry_after: int
    expected_wait: float
    since: float = -math.inf  # when this state began


class Alarm(NamedTuple):
    trouble: Trouble
    message: str


class RunningJobs(NamedTuple):
    holders: Mapping[str | None, float] = {}  # the age of each pod's oldest job. None is any pod
    grace: float | None = None  # the seconds to give a pod that goes, if its own grace period may be too short


class DownstreamLimit(NamedTuple):
    """Something that the workers depend on lets only so much through."""

    replicas: int  # enough to use all of it
    tried: int  # the pods that did no more
    throughput: float  # messages a second, with those
    uncrowded_rate: float  # of one pod, while there were few


@dataclass(frozen=True, slots=True)
class Estimates:
    """What is shown in status, and so outlives a failover. None is "not known yet"."""

    arrival_rate: float | None = None
    service_rate: float | None = None
    concurrency: float | None = None
    startup: float | None = None
    limit: DownstreamLimit | None = None
    reserve: Reserve = Reserve()  # noqa: RUF009 (it is immutable)
    last_hour: tuple[Period, ...] = ()
    hours_by_queue: Mapping[QueueKey, tuple[Period, ...]] = field(default_factory=dict, hash=False)  # if several
    longest_job: float | None = None


@dataclass(frozen=True, slots=True)
class Decision:
    replicas: int
    reason: Reason
    message: str
    estimates: Estimates
    reserve: int = 0  # the spare pods that are kept at this minute
    abandoned: int = 0
    alarm: Alarm | None = None
    jobs: RunningJobs = RunningJobs()  # noqa: RUF009 (it is immutable)
    pressure: Pressure | None = None
    account: Account = Account()  # noqa: RUF009 (it is immutable)
    pressures: Mapping[QueueKey, Pressure] = field(default_factory=dict)  # of each queue

    @property
    def is_the_users_word(self) -> bool:
        """Then pods go at once, with their own grace period."""
        return self.reason in (Reason.PAUSED, Reason.AT_MAX_REPLICAS)

    @property
    def busy_pods(self) -> frozenset[str]:
        """Remove the others first."""
        return frozenset(filter(None, self.jobs.holders))


def whole_pods(need: float) -> int:
    """Rounds up, but not for floating-point dust: 2.1 / 0.3 is 7.000000000000001."""
    return math.ceil(round(need, 9))


def rounded(number: float) -> float:
    """Three significant figures."""
    return float(f"{number:.3g}")


def figure(number: float) -> str:
    """Three significant figures, with no exponent."""
    return format(Decimal(f"{number:.3g}"), "f")


def several(count: float, noun: str) -> str:
    return f"{count:.0f} {noun}{'' if round(count) == 1 else 's'}"
