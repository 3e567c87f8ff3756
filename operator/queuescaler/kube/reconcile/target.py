"""Reads and writes the replica count of anything that has /scale."""

import math
import time
from typing import NamedTuple

from queuescaler.kube.client.api import Api
from queuescaler.kube.client.cache import Cache, Former
from queuescaler.kube.client.resources import DEPLOYMENTS, STATEFULSETS, Object, Resource, discovery_path
from queuescaler.kube.reconcile.pods import Pods
from queuescaler.resource.spec import ScaleTargetRef
from queuescaler.runtime.reporting import Key

POLL = 15.0  # seconds between reads of what is not watched

_WATCHED = {("apps/v1", "Deployment"): DEPLOYMENTS, ("apps/v1", "StatefulSet"): STATEFULSETS}


class Scale(NamedTuple):
    uid: str
    version: str
    replicas: int  # asked for
    existing: int
    ready: int
    former: Former | None = None  # known only of targets that are watched


class Target:
    def __init__(self, api: Api, cache: Cache, namespace: str, reference: ScaleTargetRef) -> None:
        self.key, self.reference = Key(namespace, reference.name), reference
        self.pods = Pods(api, namespace)
        self._api = api
        self._resource = _WATCHED.get((reference.api_version, reference.kind))
        self._store = cache.get(self._resource) if self._resource else None
        self._polled: Scale | None = None
        self._polled_at = self._listed_at = -math.inf
        self._listed_version = ""

    def __str__(self) -> str:
        return f"{self.reference.kind} {self.reference.name}"

    async def read(self) -> Scale | None:
        """None if there is no such target."""
        if self._store is not None:
            found = self._store.get(self.key)
            return _scale(found, found["status"].get("readyReplicas", 0)) if found else None
        if time.monotonic() - self._polled_at >= POLL:
            self._polled_at = time.monotonic()
            found = await self._list_pods()
            self._polled = _scale(found, sum(pod.ready for pod in self.pods.pods)) if found else None
        return self._polled

    async def refresh_pods(self, scale: Scale) -> None:
        """Only if they may have changed. They are not watched: a cluster has too many."""
        changed = scale.version != self._listed_version or any(pod.terminating for pod in self.pods.pods)
        if changed and time.monotonic() - self._listed_at >= POLL:
            await self._list_pods()

    async def write(self, replicas: int) -> None:
        assert self._resource
        written = await self._api.merge(self._resource.path(*self.key, "scale"), {"spec": {"replicas": replicas}})
        # The next turn may come before the watch event or the next poll.
        if self._store is not None and (held := self._store.get(self.key)):
            metadata = held["metadata"] | {"resourceVersion": written["metadata"]["resourceVersion"]}
            self._store.put(held | {"metadata": metadata, "spec": {"replicas": replicas}})
        elif self._polled:
            self._polled = _scale(written, self._polled.ready)

    async def _list_pods(self) -> Object | None:
        """Returns the Scale object, whose selector finds them."""
        self._resource = self._resource or await self._discover()
        found = await self._api.find(self._resource.path(*self.key, "scale")) if self._resource else None
        selector = found.get("status", {}).get("selector") if found else None
        await self.pods.refresh(selector)
        self._listed_at = time.monotonic()
        self._listed_version = found["metadata"]["resourceVersion"] if found else ""
        return found

    async def _discover(self) -> Resource | None:
        listing = await self._api.find(discovery_path(self.reference.api_version)) or {}
        for resource in listing.get("resources", ()):
            if resource["kind"] == self.reference.kind and "/" not in resource["name"]:
                return Resource(self.reference.api_version, resource["name"])
        return None


def _scale(found: Object, ready: int) -> Scale:
    metadata = found["metadata"]
    replicas, existing = (found.get(part, {}).get("replicas", 0) for part in ("spec", "status"))
    return Scale(metadata["uid"], metadata["resourceVersion"], replicas, existing, ready, found.get("former"))
