"""Observes one QueueScaler's workload, and carries out the plan for each decision."""

import logging
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from queuescaler.kube.client.api import Api, ApiError
from queuescaler.kube.client.cache import Cache
from queuescaler.kube.client.resources import HPAS, QUEUESCALERS
from queuescaler.kube.reconcile.events import Events
from queuescaler.kube.reconcile.evictions import Evictions
from queuescaler.kube.reconcile.hpa import Hpa
from queuescaler.kube.reconcile.ownership import ManualScaleDetector, reason_to_be_blind, reason_to_keep_hands_off
from queuescaler.kube.reconcile.plan import Failure, MetricsApi, Observed, Step, plan, scaling_verdict
from queuescaler.kube.reconcile.pods import Revision
from queuescaler.kube.reconcile.queuescaler import QueueScaler
from queuescaler.kube.reconcile.status_writer import StatusWriter, WriteLimiter
from queuescaler.kube.reconcile.target import POLL, Scale, Target
from queuescaler.queues.reader import PodNames
from queuescaler.resource.spec import PAUSE_ANNOTATION
from queuescaler.runtime.finishing import Finishing
from queuescaler.runtime.hindsight import with_hindsight
from queuescaler.runtime.loop import Report
from queuescaler.runtime.reporting import Key, Latest, Verdict, out_of_action, status_of
from queuescaler.scaling.decision import Reason
from queuescaler.scaling.sample import Fleet, Reading, Unknown

RETRY_AFTER = 15.0  # seconds, for the steps that scaling can do without
_CAN_WAIT = (Step.WRITE_HPA, Step.REMOVE_HPA)

WORTH_A_POD_LIST = 1.0  # seconds that an entry must have been held; younger ones need no look at the pods
_HPA_IS_FIRST = "the HPA can't be kept from removing it first"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OperatorContext:
    """What all QueueScalers have in common."""

    api: Api
    cache: Cache
    metrics_api: Callable[[], MetricsApi]
    uninstalling: Callable[[], bool]
    on_report: Callable[[Report], None]
    leaving_policy: str  # the name of the admission policy that holds the pods which we are about to evict
    on_error: Callable[[], None] = lambda: None
    latest: dict[Key, Latest] = field(default_factory=dict)
    limiter: WriteLimiter = field(default_factory=WriteLimiter)
    ignoring_sigterm: set[Revision] = field(default_factory=set)  # here, so that it outlives an edit


class _Failed(NamedTuple):
    message: str
    first_at: float
    last_at: float


class Failures:
    """The steps that the API server refused. One that fails stops no other, and is remembered until it works."""

    def __init__(self) -> None:
        self._failed: dict[Step, _Failed] = {}

    def __contains__(self, step: Step) -> bool:
        return step in self._failed

    def current(self) -> dict[Step, Failure]:
        return {step: Failure(each.message, each.last_at - each.first_at) for step, each in self._failed.items()}

    async def attempt(self, step: Step, call: Callable[[], Awaitable[None]]) -> None:
        before, began = self._failed.get(step), time.monotonic()
        if before and step in _CAN_WAIT and began - before.last_at < RETRY_AFTER:
            return
        try:
            await call()
        except ApiError as error:
            if not before or before.message != str(error):
                log.warning("%s", error)
            self._failed[step] = _Failed(str(error), before.first_at if before else began, time.monotonic())
        else:
            self._failed.pop(step, None)

    def keep_only(self, steps: Collection[Step]) -> None:
        """A step that is no longer needed is no longer failing."""
        self._failed = {step: each for step, each in self._failed.items() if step in steps}


class ClusterWorkload:
    def __init__(self, context: OperatorContext, scaler: QueueScaler, pod_names: PodNames) -> None:
        self._context, self._scaler, self._pod_names = context, scaler, pod_names
        self._target = Target(context.api, context.cache, scaler.key.namespace, scaler.spec.scale_target_ref)
        self._evictions = Evictions(
            context.api, self._target, context.leaving_policy, context.ignoring_sigterm, self._write_count
        )
        self._finishing = Finishing(lag=2 * POLL)
        self._hpa = Hpa(context.api, context.cache[HPAS], scaler)
        self._status = StatusWriter(context.api, context.cache[QUEUESCALERS], context.limiter, scaler)
        self._events = Events(context.api, scaler, self._status.written)
        self._failures = Failures()
        self._manual_scale = ManualScaleDetector()
        self._scale: Scale | None = None
        self._hands_off: Verdict | None = None
        self._excess_since: float | None = None
        self._hpa_is_loose = False  # it may remove pods, whatever we would have it do

    async def observe(self, queue: Reading | Unknown) -> Fleet:
        before, scale = self._scale, await self._target.read()
        self._scale = scale
        if before and scale and scale.replicas < before.replicas:  # the HPA is following, step by step
            self._excess_since = None
        elif before and scale and scale.replicas > before.replicas:
            self._evictions.grown_at = time.monotonic()
        self._hands_off = reason_to_keep_hands_off(self._scaler, self._target, scale, self._context.cache)
        if scale is None:
            return Fleet(0, 0)
        in_jobs = isinstance(queue, Reading) and queue.held_longer_than(WORTH_A_POD_LIST) > 0
        await self._target.refresh_pods(scale, in_jobs=in_jobs, wanted_since=self._pod_names.wanted_since)
        self._pod_names.names = [pod.name for pod in self._target.pods.pods]
        if not self._target.pods.failure:
            self._pod_names.listed_at = self._target.listed_at
        # A new identity tells the core that the count may have moved without it.
        pods, identity = self._target.pods, f"{scale.uid} {self._hands_off is None}"
        obstacle = ". ".join(each.rstrip(".") for each in (scale.obstacle, pods.obstacle) if each) or None
        ready = pods.truly_ready(scale.ready, scale.existing)
        no_time = self._evictions.obstacle or (_HPA_IS_FIRST if self._hpa_is_loose else None)
        removal = pods.removal, identity, obstacle, scale.grace, no_time
        return Fleet(scale.replicas, ready, pods.oldest_age, pods.pods, *removal)

    async def act(self, report: Report) -> None:
        """The plan is made anew after each step, since a step that fails changes what the next should be."""
        self._context.on_report(report)
        in_excess = report.decision.replicas < report.sample.fleet.replicas
        self._excess_since = (self._excess_since or time.monotonic()) if in_excess else None
        if isinstance(report.sample.queue, Reading):
            self._hpa.may_shrink = report.decision.jobs.grace is None
        done: list[Step] = []
        observed = self._observed(report)
        while steps := [step for step in plan(observed, report.decision.replicas) if step not in done]:
            done.append(steps[0])
            await self._failures.attempt(steps[0], partial(self._carry_out, steps[0], report, observed))
            if in_excess and steps[0] in self._failures:
                report = _held_after(steps[0], report, observed)
            observed = self._observed(report)
        self._failures.keep_only(done)
        await self._evictions.finish(None if self._hands_off else report.decision.jobs.grace)
        self._hpa_is_loose = Step.WRITE_HPA in self._failures and observed.hpa.exists
        if done[-1] is not Step.WRITE_STATUS and Step.WRITE_STATUS not in self._failures:
            # Again, since the status must say whether the later steps worked.
            await self._failures.attempt(Step.WRITE_STATUS, partial(self._write_status, report, self._observed(report)))
        await self._announce(report, observed.hpa.problem)
        for pod, is_done, _, message in self._finishing.lingering(report):
            if is_done:
                self._evictions.note_lingering(pod)
            await self._events.warn("IgnoresSigterm", message)

    async def let_go(self) -> None:
        await self._evictions.let_go()

    async def report_failure(self, error: Exception) -> None:
        """For a turn that ended in a fault of ours."""
        verdict = Verdict(False, "OperatorError", f"The operator failed with {type(error).__name__}. See its log.")
        status = out_of_action(verdict, self._status.written, datetime.now(UTC), self._scaler.generation)
        self._context.latest[self._scaler.key] = Latest(None, status)
        await self._events.changes_in(status)
        try:
            await self._status.write_if_due(status)
        except ApiError as refusal:
            log.warning("%s: %s", self._scaler.key, refusal)

    def _observed(self, report: Report) -> Observed:
        decision, scaler, shrinking = report.decision, self._scaler, self._excess_since is not None
        marks_stand = not shrinking or _evicts(report) or self._target.pods.are_marked(decision.busy_pods)
        return Observed(
            scale=self._scale,
            metrics_api=self._context.metrics_api(),
            hpa=self._hpa.state(decision.replicas),
            hands_off=self._hands_off,
            blind=reason_to_be_blind(scaler, self._target, self._context.cache),
            paused=None if scaler.paused_at is None else f"Held at {scaler.paused_at} by {PAUSE_ANNOTATION}.",
            uninstalling=self._context.uninstalling(),
            marks_stand=marks_stand,
            spares_busy_pods=shrinking and marks_stand and bool(decision.busy_pods or not self._hpa.may_shrink),
            excess_seconds=time.monotonic() - self._excess_since if self._excess_since else 0,
            failures=self._failures.current(),
        )

    async def _carry_out(self, step: Step, report: Report, observed: Observed) -> None:
        match step:
            case Step.WRITE_HPA:
                await self._hpa.write(report.decision.replicas)
            case Step.MARK_PODS:
                await self._target.pods.mark(report.decision.busy_pods)
            case Step.WRITE_STATUS:
                await self._write_status(report, observed)
            case Step.REMOVE_HPA:
                await self._hpa.remove()
            case Step.WRITE_SCALE:
                await self._write_scale(report)

    async def _write_scale(self, report: Report) -> None:
        replicas, scale, (holders, grace) = report.decision.replicas, self._scale, report.decision.jobs
        if scale and grace and replicas < scale.replicas and _evicts(report):
            if Step.WRITE_SCALE in self._failures:  # or each turn would mark pods only to unmark them
                await self._target.write(scale.replicas)
            await self._evictions.shrink(scale, replicas, holders, grace)
            if obstacle := self._evictions.obstacle:
                await self._events.warn("EvictionRefused", f"No pod goes while it may be in a job: {obstacle}.")
        elif scale and replicas != scale.replicas:
            await self._target.write(replicas)

    async def _write_count(self, replicas: int) -> None:
        self._manual_scale.expect(replicas, time.monotonic())
        await self._target.write(replicas)

    async def _write_status(self, report: Report, observed: Observed) -> None:
        verdict, before, now = scaling_verdict(observed), self._status.written, datetime.now(UTC)
        status = status_of(report, verdict, before, now, self._scaler.generation)
        status = with_hindsight(status, report, self._context.latest.get(self._scaler.key, Latest(None, before)), now)
        about_to_scale = Step.WRITE_SCALE in plan(observed, report.decision.replicas)
        try:
            await self._status.write_if_due(status, about_to_scale=about_to_scale)
        finally:  # not before, so that both replicas give the same count
            self._context.latest[self._scaler.key] = Latest(report, status)

    async def _announce(self, report: Report, hpa_problem: str | None) -> None:
        desired, acting = report.decision.replicas, self._scale and not self._hands_off
        if self._scale and acting:
            by_hand = self._manual_scale.count_set_by_hand(self._scale, desired, report.sample.time)
            if by_hand is not None:
                await self._events.scaled_by_hand(str(self._target), by_hand, desired)
        status, failures = self._context.latest[self._scaler.key].status, self._failures.current()
        await self._events.changes_in(status, with_count=bool(acting) and Step.WRITE_SCALE not in failures)
        await self._events.setbacks(failures, hpa_problem, self._target.pods.failure)


def _evicts(report: Report) -> bool:
    return bool(report.decision.jobs.grace) and not (
        report.sample.fleet.cannot_give_time or report.decision.is_the_users_word
    )


def _held_after(failed: Step, report: Report, observed: Observed) -> Report:
    """So that the status does not tell the HPA to remove a pod that may be in a job."""
    decision, replicas = report.decision, report.sample.fleet.replicas
    why = {
        Step.MARK_PODS: decision.busy_pods and "The busy pods can't be marked",
        Step.WRITE_HPA: _evicts(report) and observed.hpa.exists and f"No pod can be given time: {_HPA_IS_FIRST}",
    }.get(failed)
    if not why or report.decision.is_the_users_word:
        return report
    message = f"{decision.message} {why}, so {replicas}."
    return replace(
        report, decision=replace(decision, replicas=replicas, reason=Reason.WAITING_FOR_IDLE, message=message)
    )
