"""What the core answers: a replica count, and why."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

from queuescaler.scaling.report.totals import Period, Totals
from queuescaler.scaling.sample import QueueKey


class Reason(StrEnum):
    """What set the count: the forecast, or the last guard that moved it."""

    STEADY = "Steady"
    DRAINING = "Draining"
    LEARNING = "Learning"
    FEW_MESSAGES = "FewMessages"
    TARGET_UTILIZATION = "TargetUtilization"
    HEADROOM = "Headroom"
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


class Trouble(StrEnum):
    """Why the promise is not being kept."""

    MESSAGES_LOST = "MessagesLost"
    WORKERS_STALLED = "WorkersStalled"
    PODS_NOT_READY = "PodsNotReady"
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


class QueueOutlook(NamedTuple):
    """Of one queue among several."""

    pressure: Pressure
    started: int  # running totals
    late: int


class Alarm(NamedTuple):
    trouble: Trouble
    message: str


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
    last_hour: tuple[Period, ...] = ()
    hours_by_queue: Mapping[QueueKey, tuple[Period, ...]] = field(default_factory=dict, hash=False)  # if several


@dataclass(frozen=True, slots=True)
class Decision:
    replicas: int
    reason: Reason
    message: str
    estimates: Estimates
    abandoned: int = 0
    alarm: Alarm | None = None
    busy_pods: frozenset[str] = frozenset()  # remove the others first
    pressure: Pressure | None = None
    totals: Totals = Totals()  # noqa: RUF009 (it is immutable)
    knows_waits: bool = False  # of the messages that were begun since the last sample
    queues: Mapping[QueueKey, QueueOutlook] = field(default_factory=dict)  # if there are several


def rounded(number: float) -> float:
    """Three significant figures."""
    return float(f"{number:.3g}")


def figure(number: float) -> str:
    """Three significant figures, with no exponent."""
    text = f"{number:.3g}"
    return f"{Decimal(text):f}" if "e" in text else text


def several(count: float, noun: str) -> str:
    return f"{count:.0f} {noun}{'' if round(count) == 1 else 's'}"
