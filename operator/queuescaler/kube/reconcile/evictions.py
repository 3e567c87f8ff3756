"""Removes pods by eviction, which can carry a longer grace period than the pod's own. A scale-down can't.

A pod that is evicted before the count is lowered gets a replacement, which may start, take a job and be killed in it.
So the count is lowered first, while the chart's admission policy keeps the controller from deleting the pods that we
have marked as leaving. Once the controller has seen the count, they are evicted.

The period can't be taken back: the kubelet ignores a second, shorter one (kubernetes/kubernetes#83916), a forced
deletion, and a deadline. So once a pod has long ignored SIGTERM, no other of its template is evicted. Those go with
their own grace period, when they hold nothing.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from itertools import takewhile

from queuescaler.kube.client.api import Api, ApiError
from queuescaler.kube.client.resources import PODS, POLICY_BINDINGS
from queuescaler.kube.reconcile.pods import Revision
from queuescaler.kube.reconcile.target import Scale, Target
from queuescaler.scaling.guards.running_jobs import MAX_GRACE_SECONDS
from queuescaler.scaling.sample import Pod

AT_ONCE = 10  # pods, since they are evicted one by one within a turn
RETRY_AFTER = 30.0  # seconds
MIN_AGE = 20.0  # seconds of running. SIGTERM is lost on a first process that has no handler yet
IGNORING_AFTER = 300.0  # seconds of lingering, which is longer than a busy kubelet takes to report an exit
STUCK_AFTER = 120.0  # seconds on a node with no container running
CONTROLLER_PATIENCE = 3.0  # seconds for it to see the count. After that, a later turn goes on
UNMARK_AFTER = 15.0  # seconds, since whoever marked a pod may have a lower count on its way
LAST_TRIES = 100  # about five minutes of them, once no turn follows
KINDS = "Deployment", "StatefulSet", "ReplicaSet"


class Evictions:
    def __init__(
        self, api: Api, target: Target, policy: str, ignoring: set[Revision], write: Callable[[int], Awaitable[None]]
    ) -> None:
        """`ignoring` has the revisions whose workers have ignored SIGTERM. `write` sets the target's count."""
        self._api, self._target, self._policy, self._write = api, target, policy, write
        self._in_order = target.reference.kind == "StatefulSet"
        self._refusal, self._refused_at = "", -math.inf
        self._ignoring = ignoring
        self.grown_at = -math.inf
        self._needless_since: float | None = None  # of the marks on pods that the count has room for

    @property
    def obstacle(self) -> str | None:
        reference, pods = self._target.reference, self._target.pods
        if reference.api_version != "apps/v1" or reference.kind not in KINDS:
            return f"a {reference.kind} may replace an evicted pod in its own way"
        if self._ignoring and any(pods.details[pod.name].revision in self._ignoring for pod in pods.active):
            return "the workers have ignored SIGTERM, and their pod template has not changed since"
        return self._refusal if time.monotonic() - self._refused_at < RETRY_AFTER else None

    def note_lingering(self, pod: Pod) -> None:
        """It has finished the jobs that it had when it was evicted, and still runs."""
        self._suspend(f"{pod.name} ignores SIGTERM")
        if pod.overstay >= IGNORING_AFTER and (details := self._target.pods.details.get(pod.name)):
            self._ignoring.add(details.revision)

    def _suspend(self, why: str) -> None:
        self._refusal, self._refused_at = why.rstrip("."), time.monotonic()

    async def shrink(self, scale: Scale, desired: int, holders: Mapping[str | None, float], grace: float) -> None:
        """One step towards `desired`. `holders` has each busy pod's job age. A failed lowering raises."""
        if time.monotonic() - self.grown_at < MIN_AGE:  # a new pod may be made, or get its node, after any list
            return
        pods = self._target.pods
        await self._target.list_pods()
        active = pods.active
        owners = {self._owner(pod, scale) for pod in active}
        if pods.failure or None in owners or len(owners) > 1:
            self._suspend(pods.failure or "a rollout is under way, or some pods are not the target's own")
        under_way = pods.leaving or len(active) > scale.replicas
        if self.obstacle or under_way:
            return
        leaving, count = self._choose(active, scale, desired, holders)
        if count < scale.replicas:
            await self._remove(leaving, count, grace)

    async def finish(self, grace: float | None) -> None:
        """Evicts the marked pods that the count has no room for, and unmarks the rest. A past leader's too."""
        if grace and self._target.listed_at == -math.inf:
            await self._target.list_pods()
        if not self._target.pods.leaving or not (scale := await self._target.read()) or not scale.observed:
            return
        await self._target.list_pods()
        active = self._target.pods.active
        marked = [pod for pod in active[::-1] if pod.name in self._target.pods.leaving and self._owner(pod, scale)]
        if self._in_order:
            surplus = [pod for pod in marked if _place(pod, scale) >= scale.replicas]
        else:
            surplus = marked[: max(0, len(active) - scale.replicas)]
        self._needless_since = None if surplus or not marked else self._needless_since or time.monotonic()
        try:
            await self._evict_or_keep(surplus, scale, grace or MAX_GRACE_SECONDS)
            if self._needless_since and time.monotonic() - self._needless_since >= UNMARK_AFTER:
                self._needless_since = None
                await asyncio.gather(*(self._target.pods.unmark_leaving(pod.name) for pod in marked))
        except ApiError as error:
            self._suspend(str(error))

    async def let_go(self) -> None:
        """For when no turn follows, as after a deletion. A pod that stayed marked could never be scaled away."""
        for _ in range(LAST_TRIES):
            if self._target.pods.leaving:
                await asyncio.sleep(CONTROLLER_PATIENCE)
                await self.finish(None)

    def _choose(
        self, active: list[Pod], scale: Scale, desired: int, holders: Mapping[str | None, float]
    ) -> tuple[list[Pod], int]:
        """The pods that the controller may want to delete, and the count. Only one with no node is surely idle."""
        placed = [pod for pod in active if self._target.pods.details[pod.name].placed_for is not None]
        if self._in_order:
            lowest = max(desired, scale.replicas - AT_ONCE)
            beyond = [pod for pod in placed[::-1] if _place(pod, scale) >= lowest]
            leaving = list(takewhile(self._hears_sigterm, beyond))
            return leaving, max((_place(pod, scale) + 1 for pod in beyond[len(leaving) :]), default=lowest)
        placed.sort(key=lambda pod: (pod.ready, holders.get(pod.name, -1), not self._hears_sigterm(pod)))
        willing, unready = list(takewhile(self._hears_sigterm, placed)), sum(not pod.ready for pod in placed)
        going = min(len(willing), AT_ONCE, len(placed) - desired)
        # A ReplicaSet takes any pod that is not ready first, whatever its deletion cost. So all of those are marked.
        if going <= 0 or len(willing) < unready:
            return [], max(desired, len(placed))
        return willing[: max(going, unready)], len(placed) - going

    async def _remove(self, leaving: list[Pod], count: int, grace: float) -> None:
        try:
            if leaving:
                if not await self._api.find(POLICY_BINDINGS.path(name=self._policy)):
                    raise ApiError("the chart's admissionPolicy is not installed")
                await self._evict(leaving[0], grace, dryRun=["All"])
                await asyncio.gather(*(self._target.pods.mark_leaving(pod.name) for pod in leaving))
        except ApiError as error:
            self._suspend(str(error))
            return
        self._needless_since = None
        await self._write(count)
        if leaving:
            await self._target.wait_until_observed(CONTROLLER_PATIENCE)
            await self.finish(grace)

    async def _evict_or_keep(self, pods: list[Pod], scale: Scale, grace: float) -> None:
        """A disruption budget may allow only some. The count then makes room for the others again."""
        for gone, pod in enumerate(pods):
            try:
                await self._evict(pod, grace)
            except ApiError as error:
                if not error.not_found:
                    await self._write(_place(pod, scale) + 1 if self._in_order else scale.replicas + len(pods) - gone)
                    raise
            self._target.pods.note_eviction(pod.name)

    async def _evict(self, pod: Pod, grace: float, **more: list[str]) -> None:
        name, uid = pod.name, self._target.pods.details[pod.name].uid
        options = {"gracePeriodSeconds": math.ceil(max(grace, pod.grace)), "preconditions": {"uid": uid}, **more}
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}, "deleteOptions": options}
        await self._api.create(PODS.path(self._target.key.namespace, name, "eviction"), eviction)

    def _hears_sigterm(self, pod: Pod) -> bool:
        """A status can lag by minutes, so a pod that seems stuck may be at work. One that is stuck goes at once."""
        details = self._target.pods.details[pod.name]
        if details.running_for is None:
            return (details.placed_for or 0) >= STUCK_AFTER
        return details.running_for >= MIN_AGE

    def _owner(self, pod: Pod, scale: Scale) -> str | None:
        """None if the target's selector only happens to match. A ReplicaSet's name is its Deployment's, with a hash."""
        _, owner, template, *_ = self._target.pods.details[pod.name]
        is_deployment = self._target.reference.kind == "Deployment"
        by_name = is_deployment and owner.get("name") == f"{self._target.key.name}-{template}"
        return owner["uid"] if by_name or owner.get("uid") == scale.uid else None


def _place(pod: Pod, scale: Scale) -> int:
    """In a StatefulSet, from 0."""
    return int(pod.name.rpartition("-")[2]) - scale.first_ordinal
