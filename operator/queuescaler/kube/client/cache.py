"""The watched objects, cut down to what we read, so that an interval with no change needs no API call."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from queuescaler.kube.client.resources import DEPLOYMENTS, HPAS, QUEUESCALERS, STATEFULSETS, Object, Resource, group_of
from queuescaler.resource.spec import PAUSE_ANNOTATION
from queuescaler.runtime.reporting import Key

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
    """The objects of one kind."""

    def __init__(self, *, scalers: bool) -> None:
        self.on_change: Callable[[Key], None] = lambda key: None
        self._scalers = scalers
        self._objects: dict[Key, Object] = {}
        self._by_target: defaultdict[TargetId, set[Key]] = defaultdict(set)

    def __iter__(self) -> Iterator[Key]:
        return iter(list(self._objects))

    def get(self, key: Key) -> Object | None:
        return self._objects.get(key)

    def scaling(self, target: TargetId) -> list[Object]:
        return [self._objects[key] for key in sorted(self._by_target.get(target, ()))]

    def put(self, found: Mapping[str, Any]) -> None:
        """Our own writes are put here too, so a watch event may be older than what is held."""
        key = key_of(found)
        held = self._objects.get(key)
        if held and _version(held) > _version(found):
            return
        self._remove(key)
        self._objects[key] = slim = self._slim(found)
        if self._scalers:
            self._by_target[TargetId.scaled_by(slim)].add(key)
        elif held:
            changed = held["spec"] != slim["spec"]
            slim["former"] = Former(held["spec"]["replicas"], _version(slim)) if changed else held.get("former")
        self.on_change(key)

    def drop(self, key: Key, uid: str) -> None:
        held = self._objects.get(key)
        if held and held["metadata"]["uid"] == uid:
            self._remove(key)
            self.on_change(key)

    def keep_only(self, keys: set[Key], namespace: str | None, as_of: int) -> None:
        """Drops what a list at that resource version shows to be gone."""
        for key, held in list(self._objects.items()):
            if key not in keys and namespace in (None, key.namespace) and _version(held) <= as_of:
                self.drop(key, held["metadata"]["uid"])

    def _remove(self, key: Key) -> None:
        held = self._objects.pop(key, None)
        if held and self._scalers:
            target = TargetId.scaled_by(held)
            self._by_target[target].remove(key)
            if not self._by_target[target]:
                del self._by_target[target]

    def _slim(self, found: Mapping[str, Any]) -> Object:
        metadata, spec, status = _pick(found["metadata"], *_METADATA), found["spec"], found.get("status", {})
        if self._scalers:
            metadata["annotations"] = _pick(found["metadata"].get("annotations", {}), PAUSE_ANNOTATION)
            return {"metadata": metadata, "spec": spec, "status": status}
        return {
            "metadata": metadata,
            "spec": _pick(spec, "replicas"),
            "status": _pick(status, "replicas", "readyReplicas"),
        }


Cache = Mapping[Resource, Store]


def new_cache() -> Cache:
    return {
        QUEUESCALERS: Store(scalers=True),
        HPAS: Store(scalers=True),
        DEPLOYMENTS: Store(scalers=False),
        STATEFULSETS: Store(scalers=False),
    }
