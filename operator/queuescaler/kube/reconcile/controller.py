"""One loop for each QueueScaler, started again whenever what the user asked for changes."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from pydantic import ValidationError

from queuescaler.kube.client.cache import stored_status
from queuescaler.kube.client.resources import QUEUESCALERS, Object
from queuescaler.kube.reconcile.ownership import wake
from queuescaler.kube.reconcile.queuescaler import QueueScaler, Secrets
from queuescaler.kube.reconcile.status_writer import AT_ONCE, StatusWriter
from queuescaler.kube.reconcile.workload import ClusterWorkload, OperatorContext
from queuescaler.queues.reader import PodNames, Quota
from queuescaler.queues.readers import reader_for
from queuescaler.queues.redis.connections import Connections
from queuescaler.queues.redis.endpoint import resolve
from queuescaler.queues.sampler import Sampler
from queuescaler.resource.spec import PAUSE_ANNOTATION
from queuescaler.resource.status import Status
from queuescaler.runtime.loop import ActionError, Loop
from queuescaler.runtime.pacer import Pacer
from queuescaler.runtime.reporting import Key, Verdict, ages_from, learned_from, out_of_action
from queuescaler.scaling.decision import Estimates
from queuescaler.scaling.report.account import Account
from queuescaler.scaling.state import State

STALLED_AFTER = 600.0  # seconds; on a slow API server, a healthy turn can queue for minutes to write its status
MAX_GENERATED_PREFIX = 58  # Kubernetes cuts the rest off a pod's name
# What the default memory limit carries. A higher maxQueueScalers raises each in proportion.
QUEUESCALERS_CARRIED, QUEUES, MATCHED_STREAMS, FOLLOWED_JOBS = 1000, 3000, 5000, 50_000

log = logging.getLogger(__name__)


class _Source(NamedTuple):
    """It outlives an edit that leaves the queues as they are, since Celery's ages are only in its reader."""

    sampler: Sampler
    pod_names: PodNames


class _Refused(NamedTuple):
    generation: int
    queues: int


@dataclass
class _Running:
    scaler: QueueScaler
    loop: Loop
    source: _Source
    workload: ClusterWorkload
    task: asyncio.Task[None]

    def serves(self, found: Object) -> bool:
        metadata, scaler = found["metadata"], self.scaler
        pause = metadata["annotations"].get(PAUSE_ANNOTATION)
        return (metadata["uid"], metadata["generation"], pause) == (scaler.uid, scaler.generation, scaler.pause)


class Controller:
    def __init__(self, context: OperatorContext, most: int) -> None:
        scale = max(1, most / QUEUESCALERS_CARRIED)
        self._most, self._most_queues, self._queues = most, int(scale * QUEUES), 0
        self._streams, self._jobs = Quota(int(scale * MATCHED_STREAMS)), Quota(int(scale * FOLLOWED_JOBS))
        self._refused: dict[Key, _Refused] = {}  # in the order in which they will be let in
        self._context, self._store = context, context.cache[QUEUESCALERS]
        self._connections, self._pacer = Connections(), Pacer()
        self._running: dict[Key, _Running] = {}
        self._refusing = asyncio.Semaphore(AT_ONCE)  # since a writer holds the whole status that it replaces
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        """Until it is cancelled."""
        try:
            self._store.on_change = self._reconcile
            for key in sorted(self._store, key=self._created):
                self._reconcile(key)
            await asyncio.Future()
        finally:
            self._store.on_change = lambda key: None
            self._running.clear()
            self._refused.clear()
            self._queues = 0
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            self._context.latest.clear()

    def stalled(self) -> list[Key]:
        now = time.monotonic()
        return [key for key, running in self._running.items() if now - running.loop.turned_at > STALLED_AFTER]

    def _reconcile(self, key: Key) -> None:
        found, old = self._store.get(key), self._running.get(key)
        if old and found and old.serves(found):
            return
        if old:
            self._running.pop(key).task.cancel()
            self._spawn(old.workload.let_go())
            self._queues -= _queues_of(old.scaler)
        try:
            scaler = QueueScaler.parse(found) if found else None
        except ValidationError as error:
            log.error("%s is left alone, because the installed CRD let an invalid spec through: %s", key, error)
            scaler = None
        if old and (scaler is None or (scaler.uid, scaler.target) != (old.scaler.uid, old.scaler.target)):
            self._context.latest.pop(key, None)
            self._spawn(self._let_go(old.scaler))
        if scaler and found and self._has_room(_queues_of(scaler)):
            self._refused.pop(key, None)
            source = old.source if old and _same_source(old.scaler, scaler) else self._source(scaler, found)
            self._start(scaler, source, _carried_over(scaler, old, found))
        elif not scaler:
            self._refused.pop(key, None)
        elif self._refused.get(key) != (refused := _Refused(scaler.generation, _queues_of(scaler))):
            self._refused[key] = refused
            self._spawn(self._refuse(scaler))
        for other, waiting in list(self._refused.items()) if old else ():
            if self._has_room(waiting.queues):
                self._reconcile(other)

    def _has_room(self, queues: int) -> bool:
        return len(self._running) < self._most and self._queues + queues <= self._most_queues

    def _created(self, key: Key) -> str:
        return str((self._store.get(key) or {})["metadata"]["creationTimestamp"])

    async def _refuse(self, scaler: QueueScaler) -> None:
        message = f"This operator already serves {self._most} QueueScalers, its maxQueueScalers."
        if len(self._running) < self._most:
            message = (
                f"This one's {_queues_of(scaler)} queues would take the operator past {self._most_queues} in all, "
                "which is what its maxQueueScalers allows."
            )
        status = out_of_action(
            Verdict(False, "TooManyQueueScalers", message), Status(), datetime.now(UTC), scaler.generation
        )
        try:
            async with self._refusing:
                if scaler.key in self._refused:
                    writer = StatusWriter(self._context.api, self._store, self._context.limiter, scaler)
                    await writer.write(status, self._context.limiter.other_news)
        except ActionError as error:
            log.warning("%s: %s", scaler.key, error)

    def _source(self, scaler: QueueScaler, found: Object) -> _Source:
        redis, namespace, latest = scaler.spec.redis, scaler.key.namespace, self._context.latest.get(scaler.key)
        locate = partial(resolve, redis, Secrets(self._context.api, namespace).read, namespace)
        pod_names = PodNames(f"{scaler.spec.scale_target_ref.name}-"[:MAX_GENERATED_PREFIX])
        status = latest.status if latest else stored_status(found)
        waited = ages_from(status, scaler.spec, datetime.now(UTC))
        reader = reader_for(
            redis,
            may_sleep=not scaler.spec.min_replicas,
            pods=pod_names,
            waited=waited,
            quota=self._jobs,
            matches=self._streams,
        )
        return _Source(Sampler(self._connections, locate, reader), pod_names)

    def _start(self, scaler: QueueScaler, source: _Source, learned: State | Estimates) -> None:
        workload = ClusterWorkload(self._context, scaler, source.pod_names)
        loop = Loop(
            str(scaler.key),
            scaler.spec,
            source.sampler,
            workload,
            learned,
            paused_at=scaler.paused_at,
            pacer=self._pacer,
            on_error=partial(self._on_error, workload),
        )

        async def run() -> None:
            try:
                await loop.run()
            finally:
                successor = self._running.get(scaler.key)
                if successor is None:  # its last turn may have reported after it was deleted
                    self._context.latest.pop(scaler.key, None)
                if successor is None or successor.source is not source:
                    await source.sampler.aclose()

        self._queues += _queues_of(scaler)
        self._running[scaler.key] = _Running(scaler, loop, source, workload, self._spawn(run()))

    async def _on_error(self, workload: ClusterWorkload, error: Exception) -> None:
        self._context.on_error()
        await workload.report_failure(error)

    async def _let_go(self, scaler: QueueScaler) -> None:
        heirs = self._store.scaling(scaler.target)
        if any(heir["spec"].get("mode") != "Advise" for heir in heirs):
            return
        try:
            await wake(self._context.api, self._context.cache, scaler)
        except ActionError as error:
            log.warning("%s: its target may be left asleep: %s", scaler.key, error)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _queues_of(scaler: QueueScaler) -> int:
    redis = scaler.spec.redis
    return len(redis.library.names if redis.library else redis.groups())


def _same_source(before: QueueScaler, after: QueueScaler) -> bool:
    drain_times: Any = {"celery": {"queues": {"__all__": {"drain_time"}}}}
    redis = [each.spec.redis.model_dump(exclude=drain_times) for each in (before, after)]
    return bool(after.spec.redis.library) and (before.uid, before.target, redis[0]) == (
        after.uid,
        after.target,
        redis[1],
    )


def _carried_over(scaler: QueueScaler, old: _Running | None, found: Object) -> State | Estimates:
    """All that was learned survives an edit and a pause, unless the edit says that the workers are other ones."""
    if old is None:
        return learned_from(stored_status(found), datetime.now(UTC))
    before, after = old.scaler, scaler
    state = old.loop.state
    if (before.uid, before.target, before.spec.workers) != (after.uid, after.target, after.spec.workers):
        same_pods, account = before.target == after.target, state.account if before.uid == after.uid else Account()
        known = Estimates(limit=state.experiment.limit, reserve=state.reserve) if same_pods else Estimates()
        return replace(known, last_hour=account.last_hour, hours_by_queue=account.hours_by_queue)
    return state if before.spec.redis == after.spec.redis else state.for_other_queues()
