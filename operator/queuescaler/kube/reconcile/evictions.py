"""Removes pods by eviction, which can carry a longer grace period than the pod's own. A scale-down can't.

The period can't be taken back: the kubelet ignores a second, shorter one (kubernetes/kubernetes#83916).
"""

import asyncio
import math
import time
from collections.abc import Mapping
from itertools import takewhile

from queuescaler.kube.client.api import Api, ApiError
from queuescaler.kube.client.resources import PODS
from queuescaler.kube.reconcile.target import Scale, Target
from queuescaler.scaling.sample import Pod

AT_ONCE = 10  # so that the count is lowered soon, since each is replaced until then
RETRY_AFTER = 30.0  # seconds
MIN_AGE = 20.0  # seconds of running. SIGTERM is lost on a first process that has no handler yet
STUCK_AFTER = 120.0  # seconds of starting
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

    def suspend(self, why: str) -> None:
        self._refusal, self._refused_at = why.rstrip("."), time.monotonic()

    async def shrink(self, scale: Scale, desired: int, holders: Mapping[str | None, float], grace: float) -> int:
        """Evicts towards `desired`, and returns the count to write at once.

        That count removes the replacements, and any pod that has no node or is stuck, since those go first.
        """
        pods = self._target.pods
        await self._target.list_pods()
        staying = [pod for pod in pods.pods if not pod.terminating]
        if pods.failure or not self._are_all_its_own(staying, scale):
            self.suspend(pods.failure or "a rollout is under way, or some pods are not the target's own")
        if self.obstacle or len(staying) > scale.replicas:  # the last scale-down is still being carried out
            return scale.replicas
        if any(self._may_be_starting(pod) for pod in staying):
            return scale.replicas
        if self._target.reference.kind == "StatefulSet":
            return await self._shrink_in_order(staying, scale, desired, grace)
        started = [pod for pod in staying if pods.details[pod.name].running_for is not None]
        idle_first = sorted(
            started, key=lambda pod: (holders.get(pod.name, -1), pod.ready, not self._is_old_enough(pod))
        )
        leaving = list(filter(self._is_old_enough, idle_first[: max(0, min(AT_ONCE, len(started) - desired))]))
        return max(desired, len(started) - sum(await self._evict_all(leaving, grace)))

    async def _shrink_in_order(self, staying: list[Pod], scale: Scale, desired: int, grace: float) -> int:
        details, lowest = self._target.pods.details, max(desired, scale.replicas - AT_ONCE)
        places = {pod: int(pod.name.rpartition("-")[2]) - scale.first_ordinal for pod in reversed(staying)}
        beyond = [pod for pod in places if places[pod] >= lowest and details[pod.name].running_for is not None]
        leaving = list(takewhile(self._is_old_enough, beyond))
        gone = {pod for pod, done in zip(leaving, await self._evict_all(leaving, grace), strict=True) if done}
        return max((places[pod] + 1 for pod in beyond if pod not in gone), default=lowest)

    def _may_be_starting(self, pod: Pod) -> bool:
        """A status lags, so it may be in a job already. Any lower count could take it, with its own grace period."""
        seconds = self._target.pods.details[pod.name].starting_for
        return seconds is not None and seconds < STUCK_AFTER

    def _is_old_enough(self, pod: Pod) -> bool:
        return (self._target.pods.details[pod.name].running_for or 0) >= MIN_AGE

    async def _evict_all(self, pods: list[Pod], grace: float) -> list[bool]:
        """A disruption budget may well allow only some at a time."""
        refusals = await asyncio.gather(*(self._evict(pod.name, grace) for pod in pods))
        if refusals and all(refusals):
            self.suspend(refusals[0])
        return [not refusal for refusal in refusals]

    async def _evict(self, name: str, grace: float) -> str:
        """Returns why not."""
        pods = self._target.pods
        options = {"gracePeriodSeconds": math.ceil(grace), "preconditions": {"uid": pods.details[name].uid}}
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}, "deleteOptions": options}
        try:
            await self._api.create(PODS.path(self._target.key.namespace, name, "eviction"), eviction)
        except ApiError as error:  # one that has gone may have a replacement at work, so it does not count either
            return str(error)
        pods.note_eviction(name)
        return ""

    def _are_all_its_own(self, pods: list[Pod], scale: Scale) -> bool:
        """A selector may match anyone's pods. A ReplicaSet's name is its Deployment's, with the template's hash."""
        owners, is_deployment = set(), self._target.reference.kind == "Deployment"
        for _, owner, template, *_ in (self._target.pods.details[pod.name] for pod in pods):
            by_name = is_deployment and owner.get("name") == f"{self._target.key.name}-{template}"
            owners.add(owner["uid"] if by_name or owner.get("uid") == scale.uid else None)
        return None not in owners and len(owners) <= 1
