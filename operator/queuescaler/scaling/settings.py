"""What the user asked for, in seconds and pods, and the times that follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from queuescaler.scaling.sample import QueueKey

# Shares of the drain time.
AIM = 0.8  # plan to begin every message by then; the rest is for error
TOLERATED = 0.35  # a shorter wait is not worth a new pod
USEFUL = 0.25  # a new pod is given at least this long to help

MIN_HISTORY_SECONDS = 30.0  # the least to base a scale-down, a fallback or an alarm on
RETRY_SECONDS = 600.0  # after which a finding that keeps the fleet from changing is tested again
MIN_WINDOW_SECONDS = 8.0  # the least to measure a rate over


@dataclass(frozen=True, slots=True)
class Settings:
    drain_time: float  # the shortest, if queues have their own
    max_replicas: int
    min_replicas: int = 1
    fallback_replicas: int = 1
    on_time_target: float = 99.0  # percent; 0 keeps no reserve
    target_utilization: int | None = None
    service_rate: float | None = None
    scale_down_delay: float | None = None
    wait_for_idle: bool = True
    concurrency: int | None = None
    max_step: int | None = None
    scheduled: int = 0
    paused_at: int | None = None
    drain_times: Mapping[QueueKey, float] = field(default_factory=dict, hash=False)

    def drain_time_of(self, queue: QueueKey) -> float:
        return self.drain_times.get(queue, self.drain_time)

    @property
    def tolerated_wait(self) -> float:
        return TOLERATED * self.drain_time
