"""Removes pods by eviction, which can carry a longer grace period than the pod's own. A scale-down can't."""

import asyncio
import math
import time
from collections.abc import Mapping

from queuescaler.kube.client.api import Api, ApiError
from queuescaler.kube.client.resources import PODS
from queuescaler.kube.reconcile.pods import OUR_MARK
from queuescaler.kube.reconcile.target import Scale, Target

AT_ONCE = 10  # so that the count is lowered before the first one's replacement can start
RETRY_AFTER = 30.0  # seconds
KINDS = "Deployment", "StatefulSet", "ReplicaSet"


class Evictions:
    def __init__(self, api: Api, target: Target) -> None:
        self._api, self._target = api, target
        self._refusal, self._refused_at = "", -math.inf

    @property
    def obstacle(self) -> str | None:
        reference = self._target.reference
        if reference.api_version != "apps/v1" or reference.kind not in KINDS:
            return f"a {reference.kind} may replace an evicted pod in its own way"
        return self._refusal if time.monotonic() - self._refused_at < RETRY_AFTER else None

    async def shrink(self, scale: Scale, desired: int, holders: Mapping[str | None, float], grace: float) -> int:
        """Evicts towards `desired`, and returns the count to write at once. That removes the replacements."""
        pods = self._target.pods
        await self._target.list_pods()
        staying = [pod for pod in pods.pods if not pod.terminating]
        if pods.failure or len(staying) > scale.replicas or not self._are_all_its_own(scale):
            return self._refused(pods.failure or "a rollout is under way, or some pods are not the target's own", scale)
        if in_order := self._target.reference.kind == "StatefulSet":
            lowest = max(desired, scale.replicas - AT_ONCE)
            leaving = [pod for pod in staying[::-1] if int(pod.name.rpartition("-")[2]) >= scale.first_ordinal + lowest]
        else:
            lowest = max(desired, len(staying) - AT_ONCE)
            staying.sort(key=lambda pod: pods.metadata[pod.name]["created"], reverse=True)
            leaving = sorted(staying, key=lambda pod: (holders.get(pod.name, -1), pod.ready))[
                : max(0, len(staying) - lowest)
            ]
        refusals = await asyncio.gather(
            *(self._evict(pod.name, 60 * math.ceil(grace / 60) + OUR_MARK) for pod in leaving)
        )
        if not any(refusals):
            return lowest
        if done := [*map(bool, refusals)].index(True) if in_order else refusals.count(None):
            return (scale.replicas if in_order else len(staying)) - done
        return self._refused(next(filter(None, refusals)), scale)

    async def end(self, pod: str) -> None:
        """A second eviction shortens the period."""
        if pod in self._target.pods.metadata and not await self._evict(pod, 1):
            await self._target.list_pods()

    async def _evict(self, name: str, grace: int) -> str | None:
        """Returns why not."""
        metadata = self._target.pods.metadata[name]
        options = {"gracePeriodSeconds": grace, "preconditions": {"uid": metadata["uid"]}}
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}, "deleteOptions": options}
        try:
            await self._api.create(PODS.path(self._target.key.namespace, name, "eviction"), eviction)
        except ApiError as error:
            return None if error.not_found else str(error)
        self._target.pods.note_eviction(name)
        return None

    def _are_all_its_own(self, scale: Scale) -> bool:
        """A selector may match anyone's pods. A ReplicaSet's name is its Deployment's, with the template's hash."""
        pods, owners = self._target.pods, set()
        for metadata in (pods.metadata[pod.name] for pod in pods.pods if not pod.terminating):
            owner, replica_set = metadata["owner"], f"{self._target.key.name}-{metadata['template']}"
            by_name = self._target.reference.kind == "Deployment" and owner.get("name") == replica_set
            owners.add(owner["uid"] if by_name or owner.get("uid") == scale.uid else None)
        return None not in owners and len(owners) <= 1

    def _refused(self, why: str, scale: Scale) -> int:
        self._refusal, self._refused_at = why.rstrip("."), time.monotonic()
        return scale.replicas
