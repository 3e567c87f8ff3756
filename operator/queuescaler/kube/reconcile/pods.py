"""A target's pods, as far as scaling cares."""

import math
import time
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

from queuescaler.kube.client.api import MANAGER, TIMEOUT, Api, ApiError
from queuescaler.kube.client.resources import PODS, Object
from queuescaler.kube.reconcile import obstacles
from queuescaler.scaling.sample import Pod, Removal

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
BUSY_COST, LOWEST_COST = "1000", str(-(2**31))
LEAVING = "queuescaler.io/leaving"  # its value is the deletion cost that the pod had before
RETRY_MARKING_AFTER = 60.0  # seconds

Revision = tuple[str | None, str | None]  # the uid of a pod's owner, and its template's hash


class Details(NamedTuple):
    """What an eviction needs to know of a pod."""

    uid: str
    owner: Object
    template: str | None  # its hash
    running_for: float | None  # seconds; None if no container runs
    placed_for: float | None  # seconds since it got its node
    own_grace_ends: float  # Unix time, if it was given longer
    cost: str

    @property
    def revision(self) -> Revision:
        return self.owner.get("uid"), self.template


class Pods:
    """As they were when they were listed."""

    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._namespace = api, namespace
        self._refused_at = -math.inf
        self.forget(None)

    @property
    def pods(self) -> tuple[Pod, ...]:
        now = time.time()
        return tuple(
            pod._replace(overstay=now - end) if (end := self.details[pod.name].own_grace_ends) < now else pod
            for pod in self._pods
        )

    @property
    def oldest_age(self) -> float:
        return time.time() - self._earliest_start

    @property
    def removal(self) -> Removal:
        cannot_mark = self._removal is Removal.IDLE_FIRST and time.monotonic() - self._refused_at < RETRY_MARKING_AFTER
        return Removal.UNKNOWN if cannot_mark else self._removal

    @property
    def active(self) -> list[Pod]:
        return [pod for pod in self._pods if not pod.terminating]

    def forget(self, failure: str | None) -> None:
        """With no list, any pod may hold any job, so the count is lowered only when no job is at risk."""
        self.failure = failure
        self.obstacle: str | None = None
        self._any_crash_looping, self._in_trouble = False, 0
        self._pods: tuple[Pod, ...] = ()
        self.details: dict[str, Details] = {}
        self._removal = Removal.UNKNOWN
        self._earliest_start = -math.inf
        self._marked_busy: set[str] = set()
        self.leaving: dict[str, str] = {}  # those that are marked so and not yet evicted, with their costs before

    async def refresh(self, selector: str | None) -> None:
        found, listed_at = [], time.time()
        if selector:
            pages = self._api.pages(PODS.path(self._namespace), selector, seconds=TIMEOUT)
            found = [pod async for page in pages for pod in page["items"]]
        found = [pod for pod in found if pod["status"].get("phase") not in ("Succeeded", "Failed")]
        self.failure, self.obstacle = None, obstacles.of_pods(found, listed_at)
        self._any_crash_looping = any(obstacles.is_crash_looping(pod, listed_at) for pod in found)
        self._in_trouble = sum(obstacles.is_in_trouble(pod, listed_at) for pod in found)
        # By length first, which puts a StatefulSet's in the order of their ordinals.
        self._pods = tuple(sorted((_pod(pod, listed_at) for pod in found), key=lambda pod: (len(pod.name), pod.name)))
        self.details = {pod["metadata"]["name"]: _details(pod, listed_at) for pod in found}
        self._removal = _removal(found)
        self._earliest_start = min([listed_at, *(start for pod in found for start in _container_starts(pod))])
        self._marked_busy = {pod["metadata"]["name"] for pod in found if _has_our_cost(pod)}
        staying = (pod["metadata"] for pod in found if "deletionTimestamp" not in pod["metadata"])
        marks = ((metadata["name"], metadata.get("annotations", {}).get(LEAVING)) for metadata in staying)
        self.leaving = {name: cost for name, cost in marks if cost is not None}

    def note_eviction(self, name: str) -> None:
        self.leaving.pop(name, None)
        self._pods = tuple(
            pod._replace(ready=False, terminating=True) if pod.name == name else pod for pod in self._pods
        )

    def truly_ready(self, ready: int, existing: int) -> int:
        """The workload's own counts are fresher than the list, but call a pod ready between two crashes."""
        return min(ready, max(0, existing - self._in_trouble)) if self._any_crash_looping else ready

    def are_marked(self, busy: Collection[str]) -> bool:
        return self.removal is not Removal.IDLE_FIRST or self._marked_busy == set(busy)

    async def mark(self, busy: Collection[str]) -> None:
        """Makes the ReplicaSet remove the others first."""
        for name in self._marked_busy.symmetric_difference(busy).difference(self.leaving):
            await self._annotate(name, {DELETION_COST: BUSY_COST if name in busy else None})
            self._marked_busy ^= {name}

    async def mark_leaving(self, name: str) -> None:
        """Makes the ReplicaSet choose this pod, and the admission policy refuse to let it be deleted."""
        cost = self.leaving[name] = self.details[name].cost  # first, since a patch that times out may yet land
        await self._annotate(name, {LEAVING: cost, DELETION_COST: LOWEST_COST})

    async def unmark_leaving(self, name: str) -> None:
        await self._annotate(name, {LEAVING: None, DELETION_COST: self.leaving[name] or None})
        self.leaving.pop(name, None)

    async def _annotate(self, name: str, annotations: Mapping[str, str | None]) -> None:
        try:
            await self._api.merge(PODS.path(self._namespace, name), {"metadata": {"annotations": annotations}})
        except ApiError as error:
            if not error.not_found:
                self._refused_at = time.monotonic()
                raise


def _cost(pod: Object) -> str:
    return str(pod["metadata"].get("annotations", {}).get(DELETION_COST, ""))


def _has_our_cost(pod: Object) -> bool:
    if _cost(pod) != BUSY_COST:  # we may have put a user's own back
        return False
    ours = (each for each in pod["metadata"].get("managedFields", ()) if each["manager"] == MANAGER)
    return any(f"f:{DELETION_COST}" in each["fieldsV1"].get("f:metadata", {}).get("f:annotations", ()) for each in ours)


def _pod(found: Object, now: float) -> Pod:
    terminating = "deletionTimestamp" in found["metadata"]
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in found["status"].get("conditions", ()))
    grace = found["spec"]["terminationGracePeriodSeconds"]
    at_work = ready and not terminating and not obstacles.is_crash_looping(found, now)
    return Pod(found["metadata"]["name"], at_work, terminating, grace)


def _details(pod: Object, now: float) -> Details:
    metadata, starts = pod["metadata"], _container_starts(pod)
    owner: Object = next((each for each in metadata.get("ownerReferences", ()) if each.get("controller")), {})
    extra = metadata.get("deletionGracePeriodSeconds", 0) - pod["spec"]["terminationGracePeriodSeconds"]
    ends = datetime.fromisoformat(metadata["deletionTimestamp"]).timestamp() - extra if extra > 0 else math.inf
    labels = metadata.get("labels", {})
    template = labels.get("pod-template-hash") or labels.get("controller-revision-hash")
    conditions = pod["status"].get("conditions", ())
    scheduled = (each.get("lastTransitionTime") for each in conditions if each["type"] == "PodScheduled")
    placed = datetime.fromisoformat(next(scheduled, None) or metadata["creationTimestamp"]).timestamp()
    placed_for = now - placed if pod["spec"].get("nodeName") else None
    running_for = now - max(starts) if starts else None
    return Details(metadata["uid"], owner, template, running_for, placed_for, ends, _cost(pod))


def _container_starts(pod: Object) -> list[float]:
    running = (container["state"].get("running") for container in pod["status"].get("containerStatuses", ()))
    return [datetime.fromisoformat(state["startedAt"]).timestamp() for state in running if state]


def _removal(pods: list[Object]) -> Removal:
    """Deletion costs are compared only within one ReplicaSet, so they say nothing during a rollout.

    A cost that the user has set stays, and then theirs is the order.
    """
    staying = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
    owners = {(owner["kind"], owner["uid"]) for pod in staying for owner in pod["metadata"].get("ownerReferences", ())}
    kind = owners.pop()[0] if len(owners) == 1 else ""
    if kind == "ReplicaSet" and any(_cost(pod) and not _has_our_cost(pod) for pod in staying):
        return Removal.UNKNOWN
    return {"ReplicaSet": Removal.IDLE_FIRST, "StatefulSet": Removal.LAST_FIRST}.get(kind, Removal.UNKNOWN)
