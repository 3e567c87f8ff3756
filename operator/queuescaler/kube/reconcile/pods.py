"""A target's pods, as far as scaling cares."""

import time
from collections.abc import Collection
from datetime import datetime
from http import HTTPStatus

from queuescaler.kube.client.api import Api, ApiError
from queuescaler.kube.client.resources import PODS, Object
from queuescaler.scaling.sample import Pod, Removal

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
BUSY_COST = "1000"


class Pods:
    """As they were when they were listed."""

    def __init__(self, api: Api, namespace: str) -> None:
        self.pods: tuple[Pod, ...] = ()
        self.removal = Removal.UNKNOWN
        self._api, self._namespace = api, namespace
        self._earliest_start: float | None = None
        self._marked_busy: set[str] = set()

    @property
    def oldest_age(self) -> float | None:
        return None if self._earliest_start is None else time.time() - self._earliest_start

    async def refresh(self, selector: str | None) -> None:
        found, listed_at = [], time.time()
        if selector:
            found = [
                pod async for page in self._api.pages(PODS.path(self._namespace), selector) for pod in page["items"]
            ]
        found = [pod for pod in found if pod["status"].get("phase") not in ("Succeeded", "Failed")]
        # By length first, which puts a StatefulSet's in the order of their ordinals.
        self.pods = tuple(sorted(map(_pod, found), key=lambda pod: (len(pod.name), pod.name)))
        self.removal = _removal(found)
        self._earliest_start = min([listed_at, *(start for pod in found for start in _container_starts(pod))])
        self._marked_busy = {
            pod["metadata"]["name"]
            for pod in found
            if pod["metadata"].get("annotations", {}).get(DELETION_COST) == BUSY_COST
        }

    async def mark(self, busy: Collection[str]) -> bool:
        """Makes the ReplicaSet remove the others first. Returns whether anything had to change."""
        changed = self._marked_busy.symmetric_difference(busy) if self.removal is Removal.IDLE_FIRST else set()
        for name in changed:
            patch = {"metadata": {"annotations": {DELETION_COST: BUSY_COST if name in busy else None}}}
            try:
                await self._api.merge(PODS.path(self._namespace, name), patch)
            except ApiError as error:
                if error.code != HTTPStatus.NOT_FOUND:
                    raise
            self._marked_busy ^= {name}
        return bool(changed)


def _pod(found: Object) -> Pod:
    terminating = "deletionTimestamp" in found["metadata"]
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in found["status"].get("conditions", ()))
    grace = found["spec"]["terminationGracePeriodSeconds"]
    return Pod(found["metadata"]["name"], ready and not terminating, terminating, grace)


def _container_starts(pod: Object) -> list[float]:
    running = (container["state"].get("running") for container in pod["status"].get("containerStatuses", ()))
    return [datetime.fromisoformat(state["startedAt"]).timestamp() for state in running if state]


def _removal(pods: list[Object]) -> Removal:
    """Deletion costs are compared only within one ReplicaSet, so they say nothing during a rollout."""
    staying = (pod["metadata"] for pod in pods if "deletionTimestamp" not in pod["metadata"])
    owners = {(owner["kind"], owner["uid"]) for metadata in staying for owner in metadata.get("ownerReferences", ())}
    kind = owners.pop()[0] if len(owners) == 1 else ""
    return {"ReplicaSet": Removal.IDLE_FIRST, "StatefulSet": Removal.LAST_FIRST}.get(kind, Removal.UNKNOWN)
