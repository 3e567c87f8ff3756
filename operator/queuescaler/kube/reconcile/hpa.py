"""The HPA that follows our metric as closely as it can be made to."""

import time
from datetime import UTC, datetime

from queuescaler.kube.client.api import MANAGER, Api, ApiError
from queuescaler.kube.client.cache import Store
from queuescaler.kube.client.resources import HPAS, Object
from queuescaler.kube.reconcile.queuescaler import QueueScaler
from queuescaler.resource.spec import API_VERSION, KIND, MOST_REPLICAS, NAME_LABEL
from queuescaler.resource.status import DESIRED_REPLICAS_METRIC
from queuescaler.runtime.reporting import Key

TOLERANCE = 0.1  # the HPA ignores a change within this share
RETRY_AFTER = 15.0  # seconds after a refusal, such as by a quota
GRACE = 40.0  # seconds for which it may fail unreported: two syncs, as when it is new


def manifest(scaler: QueueScaler, desired: int) -> Object:
    spec, name = scaler.spec, scaler.key.name
    return {
        "apiVersion": HPAS.api_version,
        "kind": "HorizontalPodAutoscaler",
        "metadata": {
            "name": f"queuescaler-{name}",
            "labels": {NAME_LABEL: name, "app.kubernetes.io/managed-by": MANAGER},
            "ownerReferences": [scaler.reference | {"controller": True}],
        },
        "spec": {
            "scaleTargetRef": spec.scale_target_ref.model_dump(by_alias=True),
            "minReplicas": max(1, min(spec.min_replicas, desired)),  # a pause may lie outside the bounds
            "maxReplicas": max(spec.max_replicas, desired),
            "metrics": [
                {
                    "type": "External",
                    "external": {
                        "metric": {"name": DESIRED_REPLICAS_METRIC, "selector": {"matchLabels": {NAME_LABEL: name}}},
                        "target": {"type": "AverageValue", "averageValue": "1"},
                    },
                }
            ],
            "behavior": {"scaleUp": _at_once("Pods", MOST_REPLICAS), "scaleDown": _at_once("Percent", 100)},
        },
    }


def _at_once(unit: str, amount: int) -> Object:
    """Every field is given, so that the server's defaults leave nothing to differ."""
    policy = {"type": unit, "value": amount, "periodSeconds": 1}
    return {"stabilizationWindowSeconds": 0, "selectPolicy": "Max", "policies": [policy]}


def owner_of(hpa: Object) -> Object | None:
    """The QueueScaler that made it, if one did."""
    owners = hpa["metadata"].get("ownerReferences", ())
    return next((owner for owner in owners if (owner["apiVersion"], owner["kind"]) == (API_VERSION, KIND)), None)


class Hpa:
    def __init__(self, api: Api, store: Store, scaler: QueueScaler) -> None:
        self.key = Key(scaler.key.namespace, f"queuescaler-{scaler.key.name}")
        self._api, self._store, self._scaler = api, store, scaler
        self._retry_at, self._refusal = 0.0, ""

    async def ensure(self, desired: int) -> str | None:
        """Creates or repairs it. Returns what is wrong with it, if anything."""
        wanted, found = manifest(self._scaler, desired), self._store.get(self.key)
        owner = owner_of(found) if found else None
        if found and not owner:
            return f"The name {self.key.name} is taken by an HPA that is not ours."
        if found and owner and owner["uid"] == self._scaler.uid and found["spec"] == wanted["spec"]:
            return _failure(found)
        if time.monotonic() < self._retry_at:
            return self._refusal
        try:
            self._store.put(await self._write(wanted, found))
        except ApiError as error:
            if error.code is None:
                raise
            self._retry_at, self._refusal = time.monotonic() + RETRY_AFTER, f"The HPA can't be written: {error}"
            return self._refusal
        return None

    async def remove(self) -> None:
        found = self._store.get(self.key)
        if found and owner_of(found):
            await self._api.delete(HPAS.path(*self.key), found["metadata"]["uid"])
            self._store.drop(self.key, found["metadata"]["uid"])

    async def _write(self, wanted: Object, found: Object | None) -> Object:
        if found:  # an apply would leave the fields that someone else added
            return await self._api.replace(HPAS.path(*self.key), wanted)
        return await self._api.create(HPAS.path(self.key.namespace), wanted)


def _failure(hpa: Object) -> str | None:
    for condition in hpa["status"].get("conditions", ()):
        if condition["type"] not in ("AbleToScale", "ScalingActive") or condition["status"] != "False":
            continue
        lasted = datetime.now(UTC) - datetime.fromisoformat(condition["lastTransitionTime"])
        if condition["reason"] != "ScalingDisabled" and lasted.total_seconds() > GRACE:  # disabled: at zero
            return f"The HPA says {condition['reason']}: {condition['message']}"
    return None
