"""What the operator reports on a QueueScaler."""

from typing import Literal

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

METRICS_GROUP, METRICS_VERSION = "external.metrics.k8s.io", "v1beta1"
BEAT, IDLE_BEAT = 30.0, 300.0  # seconds after which a status with no news is written again
DESIRED_REPLICAS_METRIC = "queuescaler-desired-replicas"


class _Reported(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        allow_inf_nan=False,
        extra="ignore",  # a status is read back after upgrades and downgrades alike
        frozen=True,
        use_attribute_docstrings=True,
        validate_by_name=True,
    )


class Condition(_Reported):
    type: str
    """Ready, Measuring, Scaling or KeepingUp."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition holds."""
    reason: str
    """The cause, in one word."""
    message: str
    """The cause, as a sentence."""
    last_transition_time: str
    """When the status last changed."""
    observed_generation: int | None = None
    """The generation of the spec that was judged."""


class PressureStatus(_Reported):
    state: str
    """ok; degrade if the drain time is at risk; shed if it will be missed and scaling can't prevent that."""
    retry_after_seconds: int
    """How long a producer should hold off."""
    expected_wait_seconds: float
    """How long a message sent now would wait."""


class DownstreamLimitStatus(_Reported):
    replicas: int
    """The pods that the fleet is held to."""
    tried_replicas: int
    """The pods that did no more."""
    throughput: float
    """Messages per second that those did."""
    uncrowded_rate: float
    """Messages per second that one pod did while there were few."""


class ReserveStatus(_Reported):
    pods: float
    """The spare pods that late messages have called for. It fades, and is rounded up when it is used."""
    by_the_clock: bool
    """True while lumps come at the same minutes of each hour, so that the pods are kept only for those."""
    arrivals_by_minute: list[int]
    """The messages that arrived in each minute of the hour (UTC), when it last went by."""


class PeriodStatus(_Reported):
    since: str
    """When the period began."""
    started: int
    """Messages that were begun in it, and whose waits are known."""
    late: int
    """Those of them that had waited longer than drainTime."""
    uncounted: int | None = None
    """Others, whose waits are not known: samples were missed, ids are not times, or jobs overtook others."""


class StreamStatus(_Reported):
    name: str
    """The stream's key, the pattern, or the job library's queue."""
    group: str
    """The consumer group. A job library has none."""
    waiting: int | None = None
    """Its share of the waiting messages."""
    in_flight: int | None = None
    """Its share of the messages in flight."""
    oldest_age_seconds: float | None = None
    """How long its oldest waiting message has waited."""
    matches: int | None = None
    """The streams that a pattern stands for."""
    on_time_percent: float | None = None
    """Of its messages begun in the last hour, those begun within its drain time."""
    last_hour: list[PeriodStatus] | None = None
    """The counts behind onTimePercent."""
    pressure: PressureStatus | None = None
    """What its producers are told."""
    problem: str | None = None
    """StreamMissing or GroupMissing, if it is left out of the sums."""


class NeededRate(_Reported):
    rate: float = 0
    """Messages a second, for running pods to begin."""
    rate_after_start: float = 0
    """The same, if pods must start first."""


class LateEpisode(_Reported):
    since: str
    """When a message was first late."""
    until: str
    """When one last was."""
    ongoing: bool | None = None
    """True until it has ended."""
    queue: str
    """The queue that waited longest."""
    late: int
    """Messages counted as begun late."""
    reason: str
    """The cause, or Unknown."""
    message: str
    """The evidence for it."""
    uncounted: int | None = None
    """Others, whose waits are unknown."""
    reason_seconds: float = 0
    """How long that cause applied."""
    longest_wait_seconds: float = 0
    """The longest wait seen."""
    missed_target: bool | None = None
    """True if the hour missed onTimeTarget, or the queue stopped."""
    need: NeededRate = NeededRate()
    """The most that being on time took."""
    service_rate: float | None = None
    """A pod's rate at the time."""


class Cause(_Reported):
    reason: str
    """The cause."""
    message: str
    """The evidence for it."""
    last_seen: str
    """When it was last seen."""
    seconds: float = 0
    """Its share of the ongoing episode."""


class Spare(_Reported):
    reason: str
    """A setting, or Other."""
    seconds: float
    """How long it set the count."""
    pod_seconds: float
    """Pod time above the load."""


class PodPeriod(_Reported):
    since: str
    """When it began."""
    seconds: float = 0
    """How long was measured."""
    paid_seconds: float = 0
    """Pod time paid for."""
    busy_seconds: float = 0
    """Pod time used."""
    need: NeededRate = NeededRate()
    """The most that being on time took."""
    spare: list[Spare] = []
    """What kept spare pods since the last edit, the latest last."""


class Hindsight(_Reported):
    periods: list[PodPeriod] = []
    """Each ten minutes of the last hour."""
    needs: list[NeededRate] = []
    """The present need, for each drain time from the shortest."""
    causes: list[Cause] = []
    """What lately held messages up, the latest last."""


class Status(_Reported):
    desired_replicas: int | None = None
    """The count that was decided on, and that the HPA is served."""
    current_replicas: int | None = None
    """The target's spec.replicas."""
    ready_replicas: int | None = None
    """The target's pods that are ready, and don't keep crashing."""
    waiting: int | None = None
    """Messages not yet handed to a worker, and Celery's prefetched tasks. Absent while the queue can't be measured."""
    waiting_is_estimate: bool | None = None
    """True if Redis allowed no exact count."""
    in_flight: int | None = None
    """Messages handed to a worker and not yet acknowledged."""
    prefetched: int | None = None
    """Messages in flight that evidently wait in a worker's buffer, and have not been begun."""
    abandoned: int | None = None
    """Messages in flight that were last delivered before every present pod started."""
    oldest_age_seconds: float | None = None
    """How long the oldest message has waited, in the stream or in a worker's buffer."""
    oldest_age: str | None = None
    """The same, as text."""
    on_time_percent: float | None = None
    """Of the messages begun in the last hour, those begun within drainTime. Absent if none was, or if it is unknown."""
    last_hour: list[PeriodStatus] | None = None
    """The counts behind onTimePercent, for each ten minutes in which a message was begun."""
    late_episodes: list[LateEpisode] | None = None
    """The last five spells of late messages within a week, oldest first, each with its cause."""
    pod_use_percent: float | None = None
    """The share of the pods' time that went to work, in the last hour."""
    hindsight: Hindsight | None = None
    """The operator's notes for the advice. Their form may change."""
    streams: list[StreamStatus] | None = None
    """Each queue's share, when the spec lists several, or a pattern."""
    arrival_rate: float | None = None
    """Messages arriving per second."""
    service_rate: float | None = None
    """Messages that one busy pod finishes per second."""
    concurrency: float | None = None
    """Messages that one busy pod holds at once, if more than one."""
    longest_job_seconds: float | None = None
    """The longest that a job was seen to take. Past half the grace period, pods that go are given more time."""
    startup_seconds: float | None = None
    """How long it takes until a new pod is at work."""
    downstream_limit: DownstreamLimitStatus | None = None
    """Present once a smaller fleet has confirmed that more pods do no more work."""
    reserve: int | None = None
    """Spare pods that are kept above the load just now, for onTimeTarget."""
    reserve_plan: ReserveStatus | None = None
    """What the reserve rests on. Present from when messages were late until it has faded."""
    pressure: PressureStatus | None = None
    """What producers are told: the highest pressure of any queue."""
    last_sample_time: str | None = None
    """When the figures here were taken."""
    reason: str | None = None
    """What set the count."""
    message: str | None = None
    """How the count was worked out."""
    observed_generation: int | None = None
    """The generation of the spec that was used."""
    conditions: list[Condition] = []
    """Ready, Measuring, Scaling and KeepingUp."""

    def condition(self, kind: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == kind), None)

    def is_idle(self) -> bool:
        return self.waiting == self.in_flight == 0 and not self.arrival_rate

    def news(self) -> object:
        """The part whose change is worth telling at once."""
        conditions = [
            # The other messages hold figures that change with each sample.
            (
                each.type,
                each.status,
                each.reason,
                (each.type == "Scaling" or each.reason == "PodsNotReady") and each.message,
            )
            for each in self.conditions
        ]
        state = [each and each.state for each in (self.pressure, *(stream.pressure for stream in self.streams or ()))]
        limit = self.downstream_limit and self.downstream_limit.replicas
        late = [each.since for each in self.late_episodes or () if each.ongoing]
        counts = self.desired_replicas, self.current_replicas, self.reserve
        # An idle queue's status stands for minutes, so it must not keep the reason of a moment.
        return counts, self.observed_generation, conditions, state, limit, late, self.is_idle() and self.reason
