"""Carries out one QueueScaler's decisions. The HPA scales the target, and we cover its blind spots."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from queuescaler.kube.client.api import Api
from queuescaler.kube.client.cache import Cache
from queuescaler.kube.client.resources import HPAS, QUEUESCALERS
from queuescaler.kube.reconcile import hpa
from queuescaler.kube.reconcile.conflicts import rival_of
from queuescaler.kube.reconcile.events import Events
from queuescaler.kube.reconcile.manual_scale import ManualScaleDetector
from queuescaler.kube.reconcile.queuescaler import QueueScaler
from queuescaler.kube.reconcile.status_writer import StatusWriter, WriteLimiter
from queuescaler.kube.reconcile.target import Scale, Target
from queuescaler.resource.spec import PAUSE_ANNOTATION
from queuescaler.resource.status import Status
from queuescaler.runtime.loop import Report
from queuescaler.runtime.reporting import Key, Latest, Verdict, status_of
from queuescaler.runtime.schedules import problems_with
from queuescaler.scaling.sample import Fleet, Reading, Unknown

WORTH_A_POD_LIST = 1.0  # seconds that an entry must have been held; younger ones need no look at the pods


@dataclass(frozen=True)
class OperatorContext:
    """What all QueueScalers have in common."""

    api: Api
    cache: Cache
    serving_metrics: Callable[[], bool]
    uninstalling: Callable[[], bool]
    on_report: Callable[[Report], None]
    latest: dict[Key, Latest] = field(default_factory=dict)
    limiter: WriteLimiter = field(default_factory=WriteLimiter)


def hpa_would_miss(scale: Scale, desired: int) -> bool:
    """It looks only every 15 s, can't reach or leave zero, and ignores a small excess."""
    settled = scale.existing == scale.replicas
    small_excess = settled and (1 - hpa.TOLERANCE) * scale.replicas <= desired < scale.replicas
    return desired > scale.replicas or desired == 0 or small_excess


class ClusterWorkload:
    def __init__(self, context: OperatorContext, scaler: QueueScaler) -> None:
        self._context, self._scaler = context, scaler
        self._target = Target(context.api, context.cache, scaler.key.namespace, scaler.spec.scale_target_ref)
        self._hpa = hpa.Hpa(context.api, context.cache[HPAS], scaler)
        self._status = StatusWriter(context.api, context.cache[QUEUESCALERS], context.limiter, scaler)
        self._events = Events(context.api, scaler)
        self._bad_schedules = problems_with(scaler.spec.schedules)
        self._scale: Scale | None = None
        self._hands_off: Verdict | None = None
        self._manual_scale = ManualScaleDetector()

    async def observe(self, queue: Reading | Unknown) -> Fleet:
        self._scale = await self._target.read()
        self._hands_off = self._reason_to_keep_hands_off()
        if self._scale is None:
            return Fleet(0, 0)
        identity = f"{self._scale.uid} {self._hands_off is None}"
        if isinstance(queue, Reading) and queue.held_longer_than(WORTH_A_POD_LIST):
            await self._target.refresh_pods(self._scale)
        pods = self._target.pods
        return Fleet(self._scale.replicas, self._scale.ready, pods.oldest_age, pods.pods, pods.removal, identity)

    async def act(self, report: Report) -> None:
        """In this order, so that the HPA is never held to bounds, or told a number, that would undo our write."""
        desired, with_hpa = report.decision.replicas, self._context.serving_metrics()
        before = self._status.written
        self._context.on_report(report)
        scaling = await self._arrange_hpa(desired, with_hpa)
        idle_pods_marked = await self._mark_busy_pods(report)
        status = status_of(report, scaling, before, datetime.now(UTC), self._scaler.generation)
        await self._status.write_if_due(status)
        if self._status.written.desired_replicas != desired:  # its first write has to wait
            return
        self._context.latest[self._scaler.key] = Latest(report, status)
        if self._scale and not self._hands_off:
            directly = not with_hpa or self._scaler.pause is not None or idle_pods_marked
            await self._write_scale(self._scale, report, directly=directly)
        await self._announce(before, self._status.written)

    def _reason_to_keep_hands_off(self) -> Verdict | None:
        scaler = self._scaler
        if self._scale is None:
            return Verdict(False, "TargetMissing", f"There is no {self._target} with a /scale subresource.")
        if scaler.spec.mode == "Advise":
            return Verdict(True, "Advising", f"The mode is Advise: {self._target} is left alone.")
        if rival := rival_of(scaler, self._context.cache):
            return Verdict(False, "Conflict", f"{rival} already scales {self._target}.")
        if scaler.pause is not None and scaler.paused_at is None:
            message = f'{PAUSE_ANNOTATION} must be a number of pods, such as "0". Until it is, nothing is scaled.'
            return Verdict(True, "Paused", message)
        return None

    async def _arrange_hpa(self, desired: int, with_hpa: bool) -> Verdict:
        if self._hands_off or not with_hpa:
            await self._hpa.remove()
            verdict = Verdict(True, "Direct", "The external metrics API is not ours, so there is no HPA.")
        elif failure := await self._hpa.ensure(desired):
            return Verdict(False, "HpaFailing", failure)
        else:
            verdict = Verdict(True, "Scaling", f"The HPA {self._hpa.key.name} follows the decision.")
        if self._scaler.paused_at is not None:
            verdict = Verdict(True, "Paused", f"Held at {desired} by {PAUSE_ANNOTATION}.")
        return self._hands_off or verdict

    async def _mark_busy_pods(self, report: Report) -> bool:
        """True once the marks stand. The idle pods must then go at once: by the HPA's next look they may be busy."""
        decision = report.decision
        if self._hands_off or decision.replicas >= report.sample.fleet.replicas:
            return False
        return not await self._target.pods.mark(decision.busy_pods) and bool(decision.busy_pods)

    async def _write_scale(self, scale: Scale, report: Report, *, directly: bool) -> None:
        desired = report.decision.replicas
        by_hand = self._manual_scale.count_set_by_hand(scale, desired, report.sample.time)
        if desired == 0 and self._context.uninstalling():
            return
        if desired != scale.replicas and (directly or hpa_would_miss(scale, desired)):
            await self._target.write(desired)
        if by_hand is not None:
            await self._events.warn(
                "ScaledByHand",
                f"Someone set {self._target} to {by_hand}, and it goes back to {desired}. "
                f"To hold a count, set the annotation {PAUSE_ANNOTATION} on this QueueScaler.",
            )

    async def _announce(self, before: Status, after: Status) -> None:
        if before.desired_replicas not in (None, after.desired_replicas) and not self._hands_off:
            await self._events.note(
                after.reason or "", f"From {before.desired_replicas} to {after.desired_replicas}: {after.message}"
            )
        if self._bad_schedules:
            await self._events.warn("BadSchedule", "; ".join(self._bad_schedules))
            self._bad_schedules = []
        await self._events.changes_in_conditions(before, after)
