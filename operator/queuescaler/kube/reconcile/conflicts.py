"""Two scalers on one target undo each other, and two HPAs both stop. The one that came later steps back."""

from queuescaler.kube.client.cache import Cache
from queuescaler.kube.client.resources import HPAS, QUEUESCALERS
from queuescaler.kube.reconcile.hpa import owner_of
from queuescaler.kube.reconcile.queuescaler import QueueScaler


def rival_of(scaler: QueueScaler, cache: Cache) -> str | None:
    for hpa in cache[HPAS].scaling(scaler.target):
        if not owner_of(hpa):
            return f"HorizontalPodAutoscaler {hpa['metadata']['name']}"
    for other in cache[QUEUESCALERS].scaling(scaler.target):
        metadata = other["metadata"]
        older = (metadata["creationTimestamp"], metadata["name"]) < (scaler.created, scaler.key.name)
        if older and other["spec"].get("mode") != "Advise":
            return f"QueueScaler {metadata['name']}"
    return None
