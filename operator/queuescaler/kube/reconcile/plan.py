"""What to do about a decision, and what to say of it. Pure: `workload.py` makes the calls.

The HPA scales the target, and we cover its blind spots. When it can't do its part, we do all of it.
"""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import NamedTuple

from queuescaler.kube.reconcile.hpa import TOLERANCE, HpaState
from queuescaler.kube.reconcile.target import Scale
from queuescaler.runtime.reporting import Verdict

HPA_PATIENCE = 45.0  # seconds for it to lower the count: three of its syncs
STATUS_PATIENCE = 15.0  # seconds of refused statuses, after which the metric is no longer to be trusted


class Step(StrEnum):
    """In this order, so that the HPA is never held to bounds, or told a number, that would undo our write."""

    WRITE_HPA = auto()
    REMOVE_HPA = auto()
    MARK_PODS = auto()
    WRITE_STATUS = auto()
    WRITE_SCALE = auto()


class Failure(NamedTuple):
    message: str
    seconds: float  # for which the step has been failing


class MetricsApi(NamedTuple):
    ours: bool | None  # None while that is not known, or it is ours and does not work
    why_not: str = ""


class Observed(NamedTuple):
    scale: Scale | None
    metrics_api: MetricsApi
    hpa: HpaState
    hands_off: Verdict | None = None  # why the target is to be left alone
    blind: Verdict | None = None  # why some of this may be out of date
    paused: str | None = None  # what to say of a pause
    uninstalling: bool = False
    marks_stand: bool = True  # the deletion costs say which pods are busy
    spares_busy_pods: bool = False  # or gives them time, which an HPA can't
    excess_seconds: float = 0.0  # for which there have been more replicas than were decided on
    failures: Mapping[Step, Failure] = {}


def plan(observed: Observed, desired: int) -> list[Step]:
    scale, hpa = observed.scale, observed.hpa
    wants_hpa = _wants_hpa(observed)
    acting = scale is not None and observed.hands_off is None
    needed = {
        Step.WRITE_HPA: wants_hpa is True and hpa.needs_write,
        Step.REMOVE_HPA: wants_hpa is False and hpa.exists,
        Step.MARK_PODS: acting and not observed.marks_stand,
        Step.WRITE_STATUS: True,
        Step.WRITE_SCALE: acting and scale is not None and _is_ours_to_write(observed, scale, desired),
    }
    return [step for step in Step if needed[step]]


def scaling_verdict(observed: Observed) -> Verdict:
    failures = observed.failures
    if refusal := failures.get(Step.WRITE_SCALE):
        return Verdict(False, "ScaleRefused", f"The replica count can't be written: {refusal.message}")
    if observed.blind:
        return observed.blind
    if observed.hands_off:
        if observed.hands_off.holds and (refusal := failures.get(Step.REMOVE_HPA)):
            return Verdict(False, "HpaFailing", f"Our HPA is still there, and can't be removed: {refusal.message}")
        return observed.hands_off
    if observed.paused:
        return Verdict(True, "Paused", observed.paused)
    if why := _why_no_hpa(observed):
        return Verdict(True, "Direct", f"{why.rstrip('.')}. The operator writes the replica count itself.")
    return Verdict(True, "Scaling", f"The HPA {observed.hpa.name} follows the decision.")


def hpa_would_miss(scale: Scale, desired: int) -> bool:
    """It looks only every 15 s, can't reach or leave zero, and ignores a small excess."""
    settled = scale.existing == scale.replicas
    small_excess = settled and (1 - TOLERANCE) * scale.replicas <= desired < scale.replicas
    return desired > scale.replicas or desired == 0 or small_excess


def _wants_hpa(observed: Observed) -> bool | None:
    """None leaves it as it is: what we don't know is no reason to remove it."""
    if observed.hands_off:
        return False
    if observed.scale is None:
        return None
    return False if _status_is_stuck(observed) else observed.metrics_api.ours


def _is_ours_to_write(observed: Observed, scale: Scale, desired: int) -> bool:
    if desired == scale.replicas or (desired == 0 and observed.uninstalling):
        return False
    # Idle pods must go at once: by the HPA's next look they may be busy.
    urgent = observed.paused is not None or observed.spares_busy_pods
    hpa_fails = observed.hpa.failing or observed.excess_seconds >= HPA_PATIENCE or _why_no_hpa(observed) is not None
    return urgent or hpa_fails or hpa_would_miss(scale, desired)


def _why_no_hpa(observed: Observed) -> str | None:
    if not observed.metrics_api.ours:
        return observed.metrics_api.why_not
    if _status_is_stuck(observed):
        return "The status can't be written, and the standby would serve an HPA an old number from it"
    if refusal := observed.failures.get(Step.WRITE_HPA):
        return f"The HPA can't be written: {refusal.message}"
    return observed.hpa.problem


def _status_is_stuck(observed: Observed) -> bool:
    refusal = observed.failures.get(Step.WRITE_STATUS)
    return refusal is not None and refusal.seconds >= STATUS_PATIENCE
