"""Reads and writes the replica count of anything that has /scale."""

import asyncio
import math
import time
from typing import NamedTuple

from queuescaler.kube.client.api import Api, ApiError
from queuescaler.kube.client.cache import Cache, Former
from queuescaler.kube.client.resources import DEPLOYMENTS, STATEFULSETS, Object, Resource, discovery_path
from queuescaler.kube.reconcile import obstacles
from queuescaler.kube.reconcile.pods import Pods
from queuescaler.resource.spec import ScaleTargetRef
from queuescaler.runtime.reporting import Key

POLL = 15.0  # seconds between reads of what is not watched
UNREADY_FOR = 6.0  # seconds after which pods that are not ready, or too many, are looked at. Most start sooner

_WATCHED = {("apps/v1", "Deployment"): DEPLOYMENTS, ("apps/v1", "StatefulSet"): STATEFULSETS}


class Scale(NamedTuple):
    uid: str
    version: str
    replicas: int  # asked for
    existing: int
    ready: int
    former: Former | None = None  # this and the rest are known only of targets that are watched
    obstacle: str | None = None
    grace: float = math.inf  # of its pods
    first_ordinal: int = 0
    observed: bool = True  # its controller has seen this count


class Target:
    def __init__(self, api: Api, cache: Cache, namespace: str, reference: ScaleTargetRef) -> None:
        self.key, self.reference = Key(namespace, reference.name), reference
        self.pods = Pods(api, namespace)
        self._api = api
        self._resource = _WATCHED.get((reference.api_version, reference.kind))
        self._store = cache.get(self._resource) if self._resource else None
        self._polled: Scale | None = None
        self._polled_at = self.listed_at = -math.inf
        self._listed_version = ""
        self._poll_failure: str | None = None
        self._unready_since: float | None = None

    def __str__(self) -> str:
        return f"{self.reference.kind} {self.reference.name}"

    @property
    def failure(self) -> str | None:
        """Why the last reading may be out of date, or why there is none."""
        return self._store.why_unknown(self.key.namespace) if self._store is not None else self._poll_failure

    async def read(self) -> Scale | None:
        """None if there is no such target, or if a `failure` has kept it from ever being read."""
        if self._store is not None:
            found = self._store.get(self.key)
            return _scale(found, found["status"].get("readyReplicas", 0)) if found else None
        if time.monotonic() - self._polled_at >= POLL:
            self._polled_at = time.monotonic()
            await self._poll()
        return self._polled

    async def refresh_pods(self, scale: Scale, *, in_jobs: bool, wanted_since: float) -> None:
        """Only if they may have changed, and it matters. They are not watched: a cluster has too many."""
        now, all_ready = time.monotonic(), scale.replicas == scale.ready == scale.existing
        self._unready_since = None if all_ready else self._unready_since or now
        finishing = any(pod.terminating for pod in self.pods.pods)
        in_trouble = self.pods.obstacle or self.pods.failure or now - (self._unready_since or now) >= UNREADY_FOR
        matters = in_trouble or finishing or (in_jobs and scale.version != self._listed_version)
        if (matters and now - self.listed_at >= POLL) or wanted_since > self.listed_at:
            await self.list_pods()

    async def list_pods(self) -> None:
        try:
            if not (scale := await self._get_scale()):  # which is not to say that it has no pods
                raise ApiError(f"{self} has no /scale to name its pods")
            await self._list_pods(scale)
        except ApiError as error:
            self.listed_at = time.monotonic()
            self.pods.forget(str(error))

    async def write(self, replicas: int) -> None:
        assert self._resource
        written = await self._api.merge(self._resource.path(*self.key, "scale"), {"spec": {"replicas": replicas}})
        if self._store is not None:
            self._store.set_replicas(self.key, replicas, written["metadata"]["resourceVersion"])
        elif self._polled:  # the next turn may come before the next poll
            self._polled = _scale(written, self._polled.ready)

    async def wait_until_observed(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (scale := await self.read()) and not scale.observed and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.1)

    async def _poll(self) -> None:
        try:
            found = await self._get_scale()
            await self._list_pods(found)
        except ApiError as error:
            self._poll_failure, self.listed_at = str(error), time.monotonic()
            self.pods.forget(None)
        else:
            self._poll_failure = None
            self._polled = _scale(found, sum(pod.ready for pod in self.pods.pods)) if found else None

    async def _get_scale(self) -> Object | None:
        self._resource = self._resource or await self._discover()
        return await self._api.find(self._resource.path(*self.key, "scale")) if self._resource else None

    async def _list_pods(self, scale: Object | None) -> None:
        await self.pods.refresh(scale.get("status", {}).get("selector") if scale else None)
        self.listed_at = time.monotonic()
        self._listed_version = scale["metadata"]["resourceVersion"] if scale else ""

    async def _discover(self) -> Resource | None:
        listing = await self._api.find(discovery_path(self.reference.api_version)) or {}
        for resource in listing.get("resources", ()):
            if resource["kind"] == self.reference.kind and "/" not in resource["name"]:
                return Resource(self.reference.api_version, resource["name"])
        return None


def _scale(found: Object, ready: int) -> Scale:
    metadata = found["metadata"]
    replicas, existing = (found.get(part, {}).get("replicas", 0) for part in ("spec", "status"))
    obstacle = obstacles.of_workload(found.get("status", {}))
    watched = found.get("former"), obstacle, found.get("grace", math.inf), found.get("firstOrdinal", 0)
    observed = found.get("status", {}).get("observedGeneration", math.inf) >= metadata.get("generation", 0)
    return Scale(metadata["uid"], metadata["resourceVersion"], replicas, existing, ready, *watched, observed)
