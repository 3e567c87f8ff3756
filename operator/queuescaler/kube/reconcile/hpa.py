"""The HPA that follows our metric as closely as it can be made to."""

from datetime import UTC, datetime
from http import HTTPStatus
from typing import NamedTuple

from queuescaler.kube.client.api import MANAGER, Api, ApiError
from queuescaler.kube.client.cache import Store
from queuescaler.kube.client.resources import HPAS, Object
from queuescaler.kube.reconcile.queuescaler import QueueScaler
from queuescaler.resource.spec import API_VERSION, KIND, MOST_REPLICAS, NAME_LABEL
from queuescaler.resource.status import DESIRED_REPLICAS_METRIC
from queuescaler.runtime.reporting import Key

TOLERANCE = 0.1  # the HPA ignores a change within this share
GRACE = 40.0  # seconds for which it may fail unreported: two syncs, as when it is new


def manifest(scaler: QueueScaler, desired: int, may_shrink: bool = True) -> Object:
    spec, name = scaler.spec, scaler.key.name
    scale_down = _at_once("Percent", 100) | ({} if may_shrink else {"selectPolicy": "Disabled"})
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
            "behavior": {"scaleUp": _at_once("Pods", MOST_REPLICAS), "scaleDown": scale_down},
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


class HpaState(NamedTuple):
    name: str
    exists: bool = False  # and is ours
    needs_write: bool = False
    failing: bool = False
    problem: str | None = None  # once it has been failing for long enough to be worth a word


class Hpa:
    def __init__(self, api: Api, store: Store, scaler: QueueScaler) -> None:
        self.key = Key(scaler.key.namespace, f"queuescaler-{scaler.key.name}")
        self._api, self._store, self._scaler = api, store, scaler
        self._sent_and_stored: tuple[Object, Object] | None = None  # specs, which a webhook may make differ
        self.may_shrink = True  # not while it could cut a job short

    def state(self, desired: int) -> HpaState:
        name, found = self.key.name, self._store.get(self.key)
        if found is None:
            return HpaState(name, needs_write=True)
        owner = owner_of(found)
        if owner is None:
            return HpaState(name, failing=True, problem=f"The name {name} is taken by an HPA that is not ours")
        specs = manifest(self._scaler, desired, self.may_shrink)["spec"], found["spec"]
        as_wanted = owner["uid"] == self._scaler.uid and (specs[0] == specs[1] or specs == self._sent_and_stored)
        failure = _failing_condition(found)
        return HpaState(name, True, not as_wanted, failure is not None, _described(failure) if failure else None)

    async def write(self, desired: int) -> None:
        try:
            await self._write(desired)
        except ApiError as error:
            if error.code != HTTPStatus.CONFLICT:
                raise
            # A loop that an edit has ended may have made it, and the watch has yet to say so.
            self._store.put(await self._api.get(HPAS.path(*self.key)))
            if self.state(desired).needs_write:
                await self._write(desired)

    async def _write(self, desired: int) -> None:
        wanted = manifest(self._scaler, desired, self.may_shrink)
        if self._store.get(self.key):  # an apply would leave the fields that someone else added
            stored = await self._api.replace(HPAS.path(*self.key), wanted)
        else:
            stored = await self._api.create(HPAS.path(self.key.namespace), wanted)
        self._sent_and_stored = wanted["spec"], stored["spec"]
        self._store.put(stored)

    async def remove(self) -> None:
        if found := self._store.get(self.key):
            await self._api.delete(HPAS.path(*self.key), found["metadata"]["uid"])
            self._store.drop(self.key, found["metadata"]["uid"])


def _failing_condition(hpa: Object) -> Object | None:
    failing = (
        condition
        for condition in hpa["status"].get("conditions", ())
        if condition["type"] in ("AbleToScale", "ScalingActive") and condition["status"] == "False"
    )
    return next((condition for condition in failing if condition["reason"] != "ScalingDisabled"), None)  # at zero


def _described(condition: Object) -> str | None:
    lasted = datetime.now(UTC) - datetime.fromisoformat(condition["lastTransitionTime"])
    return f"The HPA says {condition['reason']}: {condition['message']}" if lasted.total_seconds() > GRACE else None
