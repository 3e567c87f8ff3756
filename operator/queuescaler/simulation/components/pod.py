"""A pod, and the jobs that it runs."""

import math
from collections import deque
from dataclasses import dataclass, field

from queuescaler.simulation.components.stream import Entry


@dataclass(slots=True, eq=False)
class Pod:
    name: str
    random_name: str
    created_at: float
    ready_at: float = math.inf
    reads_at: float = math.inf
    next_turn: float = -math.inf  # under its own rate limit
    terminating: bool = False
    blocked: bool = False  # in a read that waits for a message
    buffer: deque[Entry] = field(default_factory=deque)  # read, and not yet begun
    jobs: dict[int, "Job"] = field(default_factory=dict)  # by slot
    freed_slots: list[int] = field(default_factory=list)

    @property
    def next_slot(self) -> int:
        return self.freed_slots[-1] if self.freed_slots else len(self.jobs)


@dataclass(slots=True, eq=False)
class Job:
    pod: Pod
    slot: int
    entries: list[Entry]
    seconds: float  # that it takes if nothing downstream holds it up
    fails: bool
    killed: bool = False
