"""What the heartbeats say of each worker: how many tasks it has started, and how many it is running."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from queuescaler.queues.celery.messages import Heartbeat
from queuescaler.scaling.sample import Held

BEAT_SECONDS = 2.0
SILENT_AFTER = 10.0  # seconds
FORGET_AFTER = 120.0
MAX_WORKERS = 10_000
MAX_ROWS = 32  # for one worker; it has one for each task, up to this many


@dataclass
class Worker:
    last: Heartbeat
    heard_at: float
    starts: list[tuple[float, int]] = field(default_factory=list)  # of its running tasks, if the oldest end first
    busy_since: float | None = None  # no running task is older
    slots: int = 0  # the most that it was seen to run
    started_lately: bool = False
    had_room_at: float = -math.inf  # a slot stayed free from then until the next heartbeat

    @property
    def most_running(self) -> int:
        """One that is starting tasks may have filled its slots since the heartbeat."""
        return max(1, self.slots) if self.started_lately else self.last.active

    def follow(self, beat: Heartbeat, started: int, now: float) -> None:
        seconds = min(now - self.heard_at, SILENT_AFTER)
        new = max(min(started, beat.active), beat.active - self.last.active)
        self.slots = max(self.slots, beat.active)
        self.starts = [*_newest(self.starts, beat.active - new), *_spread(new, now, seconds / max(started, new, 1))]
        if not beat.active:
            self.busy_since = None
        elif self.busy_since is None or (started and self.slots == 1):
            self.busy_since = self.starts[0][0]
        if not started and max(beat.active, self.last.active) < max(1, self.slots):
            self.had_room_at = self.heard_at
        self.last, self.heard_at, self.started_lately = beat, now, bool(started)

    def held(self, now: float) -> Iterator[Held]:
        """Heartbeats don't say which task ended, so a long one can hide behind short ones in the other slots.

        A row with no entries gives the greatest age that it could have. That protects the pod, and teaches nothing.
        """
        name = f"{self.last.node}:{self.last.pid}"
        if self.starts and self.busy_since is not None and self.busy_since < self.starts[0][0]:
            yield Held(name, now - self.busy_since, 0)
        yield from (Held(name, max(0, now - start), tasks) for start, tasks in self.starts)


class Workers:
    def __init__(self) -> None:
        self._workers: dict[tuple[str, int], Worker] = {}
        self._started = 0
        self.heard_at = self._resumed_at = -math.inf

    def hear(self, beat: Heartbeat, now: float) -> None:
        worker = self._workers.get((beat.node, beat.pid))
        if worker is None and len(self._workers) >= MAX_WORKERS:
            return
        if worker is None or beat.processed < worker.last.processed:  # a restarted container has the same pid
            worker = self._workers[beat.node, beat.pid] = Worker(beat._replace(active=0), now)
        started = beat.processed - worker.last.processed
        if now - self.heard_at >= SILENT_AFTER:
            self._resumed_at = now
        if worker.heard_at >= self._resumed_at:  # while nobody was heard, tasks were counted as they left the queue
            self._started += started
        worker.follow(beat, started, now)
        self.heard_at = now

    def take_started(self) -> int:
        started, self._started = self._started, 0
        return started

    def forget_the_departed(self, now: float) -> None:
        self._workers = {key: each for key, each in self._workers.items() if now - each.heard_at < FORGET_AFTER}

    def live(self, now: float) -> list[Worker]:
        """One that shuts down says so at once, and nothing more, so its last tasks count as finished."""
        return [each for each in self._workers.values() if not each.last.leaving and now - each.heard_at < SILENT_AFTER]

    def silent(self, now: float) -> int:
        return sum(not each.last.leaving and now - each.heard_at >= SILENT_AFTER for each in self._workers.values())


def _newest(starts: list[tuple[float, int]], tasks: int) -> list[tuple[float, int]]:
    kept = []
    for start, count in reversed(starts):
        if tasks > 0:
            kept.append((start, min(count, tasks)))
        tasks -= count
    return kept[::-1]


def _spread(tasks: int, now: float, gap: float) -> list[tuple[float, int]]:
    """The last of those that began evenly since the heartbeat before."""
    if tasks > MAX_ROWS:
        return [(now - gap * tasks / 2, tasks)]
    return [(now - gap * (place - 0.5), 1) for place in range(tasks, 0, -1)]
