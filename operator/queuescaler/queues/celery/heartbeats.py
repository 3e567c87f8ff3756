"""What the heartbeats say of each worker: how many tasks it has started, and how many it is running."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from redis.asyncio import ConnectionPool
from redis.exceptions import ResponseError

from queuescaler.queues.celery.formats import Heartbeat, heartbeat_of
from queuescaler.queues.reader import PodNames
from queuescaler.scaling.sample import Held

BEAT_SECONDS = 2.0  # Celery's default
MARGIN = 6.0  # seconds for which a live worker may seem to be silent or idle
FORGET_AFTER = 120.0  # seconds of silence
MAX_WORKERS, MAX_ROWS = 10_000, 4  # the rows are of one worker's running tasks

QUIET_SECONDS = 5.0  # after which the server must show that it is still there
RETRY_SECONDS = 0.5
RETRY_REFUSAL_SECONDS = 60.0  # since each refusal goes to Redis's ACL log

Listener = Callable[[Heartbeat], None]
_shared: dict[tuple[ConnectionPool, tuple[str, ...]], "Subscription"] = {}


@dataclass(slots=True)
class HeardWorker:
    last: Heartbeat
    ours: bool | None  # None until the pods have been listed
    first_heard_at: float
    heard_at: float
    changed_at: float  # when it was last seen to begin or end a task
    started: int = 0  # tasks that are not counted yet
    starts: list[tuple[float, int]] = field(default_factory=list)  # of its running tasks, if the oldest end first
    busy_since: float = math.inf  # no running task is older
    slots: int = 0  # the most that it was seen to run
    busy_slots: int = 0  # at both of its last heartbeats
    ran_on: int = 0  # tasks that were running at both
    deaf: bool = False

    def follow(self, beat: Heartbeat, now: float) -> None:
        started = beat.processed - self.last.processed
        new = max(min(started, beat.active), beat.active - self.last.active)
        self.starts.append((now - min(now - self.heard_at, beat.interval) * new / max(started, new, 1) / 2, new))
        ended, rows = self.last.active + new - beat.active, []
        for start, tasks in self.starts:
            rows += [(start, tasks - max(0, ended))] if tasks > max(0, ended) else []
            ended -= tasks
        if len(rows) > MAX_ROWS:
            rows[-3:-1] = [(rows[-3][0], rows[-3][1] + rows[-2][1])]
        self.starts, self.slots = rows, max(self.slots, beat.active)
        self.busy_since = min(rows[0][0], self.busy_since if self.slots > 1 else now) if rows else math.inf
        if started or beat.active != self.last.active:
            self.changed_at, self.deaf = now, False
        self.busy_slots, self.started = min(self.last.active, beat.active), self.started + started
        self.last, self.heard_at, self.ran_on = beat, now, beat.active - new

    def silence(self, now: float) -> float:
        """Positive once it has missed two heartbeats."""
        return now - self.heard_at - 2 * self.last.interval - MARGIN

    def held(self, now: float) -> Iterator[Held]:
        """Heartbeats don't say which task ended, so a long one can hide behind short ones in the other slots.

        A row with no entries gives the greatest age that it could have. That protects the pod, and teaches nothing.
        """
        hidden = [(self.busy_since, 0)] if self.starts and self.busy_since < self.starts[0][0] else []
        return (Held(f"{self.last.node}:{self.last.pid}", max(0, now - at), n) for at, n in hidden + self.starts)


class Heartbeats:
    """Every app on a database sends its heartbeats to the same channel. A pattern, or the pods, say which are ours."""

    def __init__(self, pattern: str | None, pods: PodNames | None) -> None:
        self._pattern, self._pods = pattern or "*", None if pattern else pods
        self._all: dict[tuple[str, int], HeardWorker] = {}
        self.heard_at = self.lost_at = -math.inf  # when any was last heard, and the last to be killed or stopped
        self.interval = BEAT_SECONDS  # the longest between one worker's heartbeats
        self.take_stock(0)

    def hear(self, beat: Heartbeat) -> None:
        now, worker = time.monotonic(), self._all.get((beat.node, beat.pid))
        if worker and beat.processed < worker.last.processed:  # a restarted container has the same pid
            self.lost_at, worker = now if worker.ours else self.lost_at, None
        may_be_ours = worker or (
            self._pods.prefix in beat.node if self._pods else fnmatchcase(beat.node, self._pattern)
        )
        if may_be_ours and (worker or len(self._all) < MAX_WORKERS):
            worker = worker or HeardWorker(beat._replace(active=0), None if self._pods else True, now, now, now)
            self._all[beat.node, beat.pid] = worker
            worker.follow(beat, now)

    def take_stock(self, now: float) -> int:
        """Returns the tasks that ours have started since the last time."""
        self._all = {key: each for key, each in self._all.items() if each.silence(now) < FORGET_AFTER}
        for worker in self._all.values():
            if worker.ours is None and self._pods:
                worker.ours = self._pods.host(worker.last.node, worker.first_heard_at, (node for node, _ in self._all))
        self.undecided = any(each.ours is None for each in self._all.values())
        self.ours = [each for each in self._all.values() if each.ours]
        # One that shuts down says so at once, and nothing more, so its last tasks count as finished.
        staying = [each for each in self.ours if not each.last.leaving]
        self.live = [each for each in staying if each.silence(now) <= 0]
        self.silent, self.active = len(staying) - len(self.live), sum(each.last.active for each in self.live)
        self.slots = max((each.slots for each in self.live), default=0)  # of each, since a workload's pods are alike
        self.interval = max((each.last.interval for each in self.live), default=self.interval)
        self.all_heard_at = min((each.heard_at for each in staying), default=now - MARGIN)
        started = 0
        for each in self.ours:
            started, each.started, self.heard_at = started + each.started, 0, max(self.heard_at, each.heard_at)
            if each.last.leaving or each.silence(now) > 0:
                self.lost_at = max(self.lost_at, each.heard_at + each.last.interval)
        return started

    def count_the_deaf(self, listed_since: float) -> int:
        """A task has lain in a list since then. A worker that was idle meanwhile is deaf until it begins one."""
        for worker in self.live:
            worker.deaf |= not worker.last.active and worker.heard_at - max(worker.changed_at, listed_since) > MARGIN
        return sum(worker.deaf for worker in self.live)


class Subscription:
    """All readers of one server and database share it. It has a connection of its own, which it never gives back."""

    def __init__(self, pool: ConnectionPool, channels: tuple[str, ...]) -> None:
        self.pool, self._channels = pool, channels
        self._listeners: set[Listener] = set()
        self.since = math.inf  # by the monotonic clock; infinite while there is none
        self.refused = False
        self._task = asyncio.create_task(self._keep_up())

    @classmethod
    def join(cls, pool: ConnectionPool, channels: tuple[str, ...], listener: Listener) -> "Subscription":
        if (pool, channels) not in _shared:
            _shared[pool, channels] = cls(pool, channels)
        _shared[pool, channels]._listeners.add(listener)
        return _shared[pool, channels]

    async def leave(self, listener: Listener) -> None:
        self._listeners.discard(listener)
        if not self._listeners:
            del _shared[self.pool, self._channels]
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _keep_up(self) -> None:
        failures = 0
        while self._listeners:
            connection = self.pool.connection_class(**self.pool.connection_kwargs)
            try:
                await self._listen(connection)
            except Exception as error:  # whatever listens on that port decides what the client raises
                self.refused = isinstance(error, ResponseError)
            finally:
                failures = failures + 1 if self.since == math.inf else 0
                self.since = math.inf
                with suppress(Exception):
                    await connection.disconnect(nowait=True)
            if self._listeners:  # or the client has swallowed our cancellation
                pause = min(RETRY_SECONDS * failures, QUIET_SECONDS)
                await asyncio.sleep(RETRY_REFUSAL_SECONDS if self.refused else pause + RETRY_SECONDS / 5)

    async def _listen(self, connection: Any) -> None:
        """Subscribing again serves as a ping, and needs no other right."""
        while self._listeners:
            async with asyncio.timeout(QUIET_SECONDS):
                await connection.send_command("SUBSCRIBE", *self._channels)
                reply = await connection.read_response()
            self.since, self.refused = min(self.since, time.monotonic()), False
            while reply is not None and self._listeners:
                kind, _, payload = reply
                if kind == b"message" and (beat := heartbeat_of(payload)):
                    for listener in self._listeners:
                        listener(beat)
                reply = await connection.read_response(timeout=QUIET_SECONDS)
