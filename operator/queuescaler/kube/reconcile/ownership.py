"""Who scales a target: when it is to be left alone, how it is handed back, and whether someone else has scaled it."""

import logging
from collections import deque

from queuescaler.kube.client.api import Api, ApiError
from queuescaler.kube.client.cache import Cache
from queuescaler.kube.client.resources import HPAS, QUEUESCALERS, SCALEDOBJECTS
from queuescaler.kube.reconcile.hpa import owner_of
from queuescaler.kube.reconcile.queuescaler import QueueScaler
from queuescaler.kube.reconcile.target import Scale, Target
from queuescaler.resource.spec import PAUSE_ANNOTATION
from queuescaler.runtime.reporting import Verdict

HPA_MEMORY = 60.0  # seconds for which the HPA might still act on an earlier decision

log = logging.getLogger(__name__)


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


async def wake(api: Api, cache: Cache, scaler: QueueScaler) -> None:
    """A pause at zero is the user's own choice, and stays."""
    if scaler.spec.mode == "Advise" or scaler.pause is not None or rival_of(scaler, cache):
        return
    target = Target(api, cache, scaler.key.namespace, scaler.spec.scale_target_ref)
    scale = await target.read()
    if scale is None and target.failure:
        raise ApiError(target.failure)
    if scale and scale.replicas == 0:
        await target.write(1)
        log.info("%s: woke %s, which is no longer scaled", scaler.key, target)


class ManualScaleDetector:
    """Tells a replica count that someone else set from one that we or our HPA did."""

    def __init__(self) -> None:
        self._before: Scale | None = None
        self._desired: deque[tuple[float, int]] = deque()

    def expect(self, replicas: int, now: float) -> None:
        """A step on the way to the desired count."""
        self._desired.append((now, replicas))

    def count_set_by_hand(self, scale: Scale, desired: int, now: float) -> int | None:
        before, self._before = self._before, scale
        self._desired.append((now, desired))
        while len(self._desired) > 2 and self._desired[0][0] < now - HPA_MEMORY:
            self._desired.popleft()
        if before is None or before.uid != scale.uid:
            return None
        counts = [scale.replicas]
        if scale.former and scale.former != before.former:  # the HPA may have undone it since we last looked
            counts.append(scale.former.replicas)
        # During a rollout, the HPA may write the number of pods that exist.
        expected = {before.replicas, before.existing, *(replicas for _, replicas in self._desired)}
        return next((count for count in counts if count not in expected), None)
