"""What the user asked for, in seconds and pods."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Settings:
    drain_time: float
    max_replicas: int
    min_replicas: int = 1
    fallback_replicas: int = 1
    target_utilization: int | None = None
    service_rate: float | None = None
    scale_down_delay: float | None = None
    wait_for_idle: bool = True
    concurrency: int | None = None
    max_step: int | None = None
    scheduled: int = 0
    paused_at: int | None = None


@dataclass(frozen=True, slots=True)
class Guesses:
    """What to believe until it is measured: the user's hints, or what was learned before a restart."""

    service_rate: float | None = None
    concurrency: float | None = None
    startup: float | None = None
