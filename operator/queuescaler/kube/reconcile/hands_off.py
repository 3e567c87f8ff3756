"""When a target is to be left alone, and when we can't tell."""

from queuescaler.kube.client.cache import Cache
from queuescaler.kube.client.resources import HPAS, QUEUESCALERS, SCALEDOBJECTS
from queuescaler.kube.reconcile.hpa import owner_of
from queuescaler.kube.reconcile.queuescaler import QueueScaler
from queuescaler.kube.reconcile.target import Scale, Target
from queuescaler.resource.spec import PAUSE_ANNOTATION
from queuescaler.runtime.reporting import Verdict


def reason_to_keep_hands_off(scaler: QueueScaler, target: Target, scale: Scale | None, cache: Cache) -> Verdict | None:
    if scale is None:
        missing = Verdict(False, "TargetMissing", f"There is no {target} with a /scale subresource.")
        return None if target.failure else missing
    if scaler.spec.mode == "Advise":
        return Verdict(True, "Advising", f"The mode is Advise: {target} is left alone.")
    if rival := rival_of(scaler, cache):
        return Verdict(False, "Conflict", f"{rival} already scales {target}.")
    if scaler.pause is not None and scaler.paused_at is None:
        message = f'{PAUSE_ANNOTATION} must be a number of pods, such as "0". Until it is, nothing is scaled.'
        return Verdict(True, "Paused", message)
    if not cache[HPAS].knows(scaler.key.namespace):
        return Verdict(False, "ApiFailing", "The HPAs have not been listed yet, so a conflict can't be ruled out.")
    return None


def reason_to_be_blind(scaler: QueueScaler, target: Target, cache: Cache) -> Verdict | None:
    if target.failure:
        return Verdict(False, "ApiFailing", f"{target} can't be read: {target.failure}")
    at_stake = {QUEUESCALERS: "An edit or a pause", HPAS: "Another HPA", SCALEDOBJECTS: "A ScaledObject"}
    for resource, missed in at_stake.items():
        if failure := cache[resource].failure(scaler.key.namespace):
            return Verdict(False, "ApiFailing", f"{missed} would not be seen: {failure}")
    return None


def rival_of(scaler: QueueScaler, cache: Cache) -> str | None:
    """Two scalers on one target undo each other, and two HPAs both stop. The one that came later steps back."""
    for scaled_object in cache[SCALEDOBJECTS].scaling(scaler.target):  # it has no HPA while it is paused
        return f"ScaledObject {scaled_object['metadata']['name']}"
    for hpa in cache[HPAS].scaling(scaler.target):
        if not owner_of(hpa):
            return f"HorizontalPodAutoscaler {hpa['metadata']['name']}"
    for other in cache[QUEUESCALERS].scaling(scaler.target):
        metadata = other["metadata"]
        older = (metadata["creationTimestamp"], metadata["name"]) < (scaler.created, scaler.key.name)
        if older and other["spec"].get("mode") != "Advise":
            return f"QueueScaler {metadata['name']}"
    return None
