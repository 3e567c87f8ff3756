"""The watched objects, cut down to what we read, so that an interval with no change needs no API call."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from queuescaler.kube.client.resources import (
    DEPLOYMENTS,
    HPAS,
    QUEUESCALERS,
    SCALEDOBJECTS,
    STATEFULSETS,
    Object,
    Resource,
    group_of,
)
from queuescaler.resource.spec import PAUSE_ANNOTATION
from queuescaler.resource.status import Status
from queuescaler.runtime.reporting import Key

WATCHED = (QUEUESCALERS, HPAS, DEPLOYMENTS, STATEFULSETS)
OVERTAKING = 10.0  # seconds by which a watch event may lag behind the answer to our own write
STALE_AFTER = 15.0  # seconds with neither a watch nor a list
BAD_CONDITIONS = {("ReplicaFailure", "True"): "Pods can't be created", ("Progressing", "False"): "The rollout is stuck"}

_METADATA = ("name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "ownerReferences")


class TargetId(NamedTuple):
    namespace: str
    group: str
    kind: str
    name: str

    @classmethod
    def scaled_by(cls, scaler: Object) -> "TargetId":
        """A QueueScaler and an HPA name their targets alike."""
        target = scaler["spec"]["scaleTargetRef"]
        group = group_of(target.get("apiVersion", ""))
        return cls(scaler["metadata"]["namespace"], group, target["kind"], target["name"])


class Former(NamedTuple):
    """A target's replica count before its latest change."""

    replicas: int
    until_version: int


def key_of(found: Mapping[str, Any]) -> Key:
    return Key(found["metadata"]["namespace"], found["metadata"]["name"])


def _version(found: Mapping[str, Any]) -> int:
    return int(found["metadata"]["resourceVersion"])


def _pick(source: Mapping[str, Any], *keys: str) -> Object:
    return {key: source[key] for key in keys if key in source}


class Store:
    """The objects of one kind, and how far they can be trusted in each namespace. None stands for all."""

    def __init__(self, slim: Callable[[Mapping[str, Any]], Object]) -> None:
        self.on_change: Callable[[Key], None] = lambda key: None
        self.listed: set[str | None] = set()
        self._slim = slim
        self._objects: dict[Key, Object] = {}
        self._by_target: defaultdict[TargetId, set[Key]] = defaultdict(set)
        self._failures: dict[str | None, tuple[float, str]] = {}

    def __iter__(self) -> Iterator[Key]:
        return iter(list(self._objects))

    def get(self, key: Key) -> Object | None:
        return self._objects.get(key)

    def scaling(self, target: TargetId) -> list[Object]:
        return [self._objects[key] for key in sorted(self._by_target.get(target, ()))]

    def knows(self, namespace: str) -> bool:
        return not self.listed.isdisjoint((namespace, None))

    def failure(self, namespace: str) -> str | None:
        """Why what is held may be out of date."""
        failures = self.failures() if self._failures else {}
        return failures.get(namespace) or failures.get(None)

    def why_unknown(self, namespace: str) -> str | None:
        return self.failure(namespace) or (None if self.knows(namespace) else "the first list has not come yet")

    def failures(self) -> dict[str | None, str]:
        now, failures = time.monotonic(), list(self._failures.items())
        return {
            scope: why for scope, (since, why) in failures if now - since >= STALE_AFTER or scope not in self.listed
        }

    def fail(self, scope: str | None, why: str) -> None:
        since, _ = self._failures.get(scope, (time.monotonic(), ""))
        self._failures[scope] = since, why

    def succeed(self, scope: str | None) -> None:
        self.listed.add(scope)
        self._failures.pop(scope, None)

    def put(self, found: Mapping[str, Any]) -> None:
        """Our own writes are put here too, so a watch event may be older than what is held.

        That can be so only for a moment. An older version that comes later means that etcd has been restored.
        """
        key, now = key_of(found), time.monotonic()
        held = self._objects.get(key)
        if held and _version(held) > _version(found) and now - held["put_at"] < OVERTAKING:
            return
        self._remove(key)
        metadata = _pick(found["metadata"], *_METADATA)
        slim = self._objects[key] = self._slim(found)
        slim |= {"metadata": metadata | slim.get("metadata", {}), "put_at": now}
        if "scaleTargetRef" in slim["spec"]:
            self._by_target[TargetId.scaled_by(slim)].add(key)
        elif held:
            changed = held["spec"] != slim["spec"]
            slim["former"] = Former(held["spec"]["replicas"], _version(slim)) if changed else held.get("former")
        self.on_change(key)

    def set_replicas(self, key: Key, replicas: int, version: str) -> None:
        """After our own write to /scale, since the next turn may come before the watch event."""
        held = self._objects.get(key)
        if held and held["spec"]["replicas"] != replicas and _version(held) <= int(version):
            metadata = held["metadata"] | {"resourceVersion": version, "generation": held["metadata"]["generation"] + 1}
            former = Former(held["spec"]["replicas"], int(version))
            changes = {"spec": {"replicas": replicas}, "metadata": metadata, "former": former}
            self._objects[key] = held | changes | {"put_at": time.monotonic()}

    def drop(self, key: Key, uid: str) -> None:
        held = self._objects.get(key)
        if held and held["metadata"]["uid"] == uid:
            self._remove(key)
            self.on_change(key)

    def keep_only(self, keys: set[Key], namespace: str | None, listed_at: float) -> None:
        """Drops what a list that began at that time shows to be gone."""
        for key, held in list(self._objects.items()):
            if key not in keys and namespace in (None, key.namespace) and held["put_at"] <= listed_at:
                self.drop(key, held["metadata"]["uid"])

    def _remove(self, key: Key) -> None:
        held = self._objects.pop(key, None)
        if held and "scaleTargetRef" in held["spec"]:
            target = TargetId.scaled_by(held)
            self._by_target[target].remove(key)
            if not self._by_target[target]:
                del self._by_target[target]


def _scaler(found: Mapping[str, Any]) -> Object:
    annotations = _pick(found["metadata"].get("annotations", {}), PAUSE_ANNOTATION)
    status = found.get("status", {})
    kept = {"reason": status.get("reason"), "json": json.dumps(status)}  # as text, it takes a fifth of the memory
    return {"metadata": {"annotations": annotations}, "spec": found["spec"], "status": kept}


def stored_status(scaler: Object | None) -> Status:
    """The status of a QueueScaler that the store holds."""
    return Status.model_validate_json(scaler["status"]["json"]) if scaler else Status()


def _scaled_object(found: Mapping[str, Any]) -> Object:
    given = {key: value for key, value in found["spec"]["scaleTargetRef"].items() if value}
    return {"spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": ""} | given}}


def _workload(found: Mapping[str, Any]) -> Object:
    status = found.get("status", {})
    counts = _pick(status, "replicas", "readyReplicas", "observedGeneration")
    slim: Object = {"spec": _pick(found["spec"], "replicas"), "status": counts}
    slim["grace"] = found["spec"].get("template", {}).get("spec", {}).get("terminationGracePeriodSeconds", math.inf)
    slim["firstOrdinal"] = found["spec"].get("ordinals", {}).get("start", 0)
    # A deletion fails for a moment whenever we are about to evict a pod.
    conditions = (each for each in status.get("conditions", ()) if each.get("reason") != "FailedDelete")
    if bad := [each for each in conditions if (each["type"], each["status"]) in BAD_CONDITIONS]:
        slim["status"]["conditions"] = bad
    return slim


Cache = Mapping[Resource, Store]


def new_cache() -> Cache:
    return {
        QUEUESCALERS: Store(_scaler),
        HPAS: Store(_scaler),
        SCALEDOBJECTS: Store(_scaled_object),
        DEPLOYMENTS: Store(_workload),
        STATEFULSETS: Store(_workload),
    }
