"""Everything that the rules may look at."""

from dataclasses import dataclass

from queuescaler.scaling.deadlines import Deadline
from queuescaler.scaling.jobs import Exposure
from queuescaler.scaling.limit import Ceiling
from queuescaler.scaling.sample import Fleet, Reading
from queuescaler.scaling.settings import Settings


@dataclass(frozen=True, slots=True)
class Situation:
    time: float
    watched_for: float  # seconds with no gap or reset
    settings: Settings
    queue: Reading
    fleet: Fleet
    asked: int  # the last decision, which the fleet may not have followed

    arrivals: int  # since the last sample
    in_hand: int  # pending entries that a live worker is plausibly at work on
    abandoned: int
    exposure: Exposure
    lost: int  # lately
    overflowing: bool  # the stream's cap is dropping messages now
    deadlines: list[Deadline]

    arrival_rate: float
    latest_arrival_rate: float
    service_rate: float | None
    doubt: float  # the share by which λ / μ may be too low
    one_at_a_time: bool
    unproven_limit: int | None  # the most pods to ask for while μ rests on little evidence
    stalled_for: float | None
    pods_when_stalled: int
    ceiling: Ceiling | None

    startup: float
    seconds_lost_starting: float  # pod-seconds until the pods on their way are ready
    overdue_pods: int
    stuck_pods: int

    @property
    def current(self) -> int:
        """Pods that can be kept with no new decision to grow."""
        return max(self.fleet.replicas, self.asked)

    def jobs_outlast(self, seconds: float) -> bool:
        """Whether each job has a pod to itself, for longer than that and longer than a pod takes to start."""
        return self.one_at_a_time and bool(self.service_rate and 1 / self.service_rate > max(seconds, self.startup))
