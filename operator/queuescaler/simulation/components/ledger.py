"""What really happened, which the autoscaler can't see."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Ledger:
    """Running totals. A message that fails and comes back counts as a new one, with a wait of its own."""

    drain_time: float
    waits: list[float] | None = None  # each one, if asked for; otherwise memory does not grow with the run
    begun: int = 0
    late: int = 0
    late_by_drain_time: dict[float, int] = field(default_factory=dict)  # for any others that it should judge by
    total_wait: float = 0.0
    longest_wait: float = 0.0
    succeeded: int = 0
    failed: int = 0
    retries_due: int = 0
    killed: int = 0  # messages in progress when a grace period ended
    evicted: int = 0  # in progress when their pod died, which is not the autoscaler's doing
    dropped: int = 0  # read with NOACK by a pod that died before it began them
    work_seconds: float = 0.0  # of pod time that the traffic needs at the least: every slot and every batch full

    def record_wait(self, seconds: float) -> None:
        self.begun += 1
        self.late += seconds > self.drain_time
        for drain_time in self.late_by_drain_time:
            self.late_by_drain_time[drain_time] += seconds > drain_time
        self.total_wait += seconds
        if seconds > self.longest_wait:
            self.longest_wait = seconds
        if self.waits is not None:
            self.waits.append(seconds)
