"""An API server in memory, for the faults that a real one can't be made to give. It runs no controller."""

import asyncio
import json
import math
from collections import Counter
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from queuescaler.kube.client.api import MANAGER, Api
from queuescaler.kube.client.resources import Resource, resource_in

TIMEOUT = "timeout"
# An API server answers these with 404 only if the object has gone, so the stand-in makes that true.
GONE_IF_NOT_FOUND = {("delete", "horizontalpodautoscalers"), ("patch", "pods")}


def merged(original, patch):
    if not isinstance(patch, dict):
        return patch
    original = original if isinstance(original, dict) else {}
    changed = {key: merged(original.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in (original | changed).items() if value is not None}


class ApiStandIn:
    """It takes the Kubernetes client's place, so all of our own `Api` runs."""

    def __init__(self):
        self.objects = {}  # by path
        self.faults = {}  # an HTTP status or TIMEOUT, by (verb, resource), or by (verb, resource, namespace)
        self.calls = Counter()  # by (verb, resource)
        self.mutate = lambda path, found: found  # as a webhook does
        self.budget = math.inf  # the evictions that a PodDisruptionBudget allows
        self._version = 0
        self._watchers = []

    def api(self):
        return Api(self)

    def put(self, path, found):
        parts = path.split("/")
        names = {"name": parts[-1], "uid": path, "generation": 1, "creationTimestamp": "2027-01-01T00:00:00Z"}
        if "namespaces" in parts:
            names["namespace"] = parts[parts.index("namespaces") + 1]
        self._version += 1
        found = merged({"metadata": names, "spec": {}, "status": {}}, self.mutate(path, deepcopy(found)))
        found["metadata"]["resourceVersion"] = str(self._version)
        self.objects[path] = found
        self._tell(path, "MODIFIED", found)
        return found

    def patch(self, path, patch):
        return self.put(path, merged(self.objects[path], patch))

    def delete(self, path):
        self._tell(path, "DELETED", self.objects.pop(path))

    def items(self, resource: Resource, namespace=None):
        return self._items(resource.path(namespace))

    async def watch(self, resources, namespaces, on_event):
        """In kopf's place, and with its timing: a refusal is seen at once, and a silence after 25 s."""
        watcher = (resources, namespaces, on_event)
        self._watchers.append(watcher)
        for resource in resources:
            self.calls["watch", resource.plural] += 1
        try:
            while not (faults := [fault for each in resources if (fault := self._fault("watch", each.plural))]):  # noqa: ASYNC110
                await asyncio.sleep(1)
            await asyncio.sleep(25 if TIMEOUT in faults else 0)
            return f"HTTP {faults[0]}"
        finally:
            self._watchers.remove(watcher)

    async def param_serialize(self, method, path, *, body, header_params, **_):
        return method, path, body, "apply" in header_params["Content-Type"]

    async def call_api(self, method, path, body, applying, _request_timeout):
        resource, parts = resource_in(path), path.split("/")
        verb = "list" if method == "GET" and parts[-1] == resource else "apply" if applying else method.lower()
        self.calls[verb, resource] += 1
        await asyncio.sleep(0.01)
        fault = self._fault(verb, resource, parts[parts.index("namespaces") + 1] if "namespaces" in parts else None)
        if fault == TIMEOUT:
            await asyncio.sleep(_request_timeout)
            raise TimeoutError
        if fault == 404 and (verb, resource) in GONE_IF_NOT_FOUND and path in self.objects:
            self.delete(path)
        code, answer = (fault, {"message": f"refused with {fault}"}) if fault else self._answer(verb, path, body)

        async def read():
            return json.dumps(answer).encode()

        return SimpleNamespace(status=code, headers={"Content-Type": "application/json"}, read=read)

    def _fault(self, verb, resource, namespace=None):
        return self.faults.get((verb, resource)) or self.faults.get((verb, resource, namespace))

    def _answer(self, verb, path, body):
        owner, _, subresource = path.rpartition("/")
        path = owner if subresource in ("scale", "status") else path
        if verb == "list":
            return 200, {"metadata": {"resourceVersion": str(self._version)}, "items": self._items(path)}
        if subresource == "eviction":
            return self._evict(owner, body["deleteOptions"])
        if verb == "post":
            name = body["metadata"].get("name") or f"{body['metadata']['generateName']}{self._version}"
            if f"{path}/{name}" in self.objects:
                return 409, {"message": "already exists"}
            return 201, self.put(f"{path}/{name}", body)
        if verb == "apply":
            return 201, self.put(path, body)
        if path not in self.objects:
            return 404, {"message": "not found"}
        if verb == "delete":
            return 200, self.delete(path) or {}
        if verb == "get":
            return 200, self.objects[path]
        version = self.objects[path]["metadata"]["resourceVersion"]
        if body.get("metadata", {}).get("resourceVersion", version) != version:
            return 409, {"message": "the object has been modified"}
        return 200, self.put(path, body) if verb == "put" else self.patch(path, _with_its_manager(body))

    def _evict(self, pod, options):
        if pod not in self.objects:
            return 404, {"message": "not found"}
        assert options["preconditions"] == {"uid": self.objects[pod]["metadata"]["uid"]}
        if self.budget == 0:
            return 429, {"message": "it would violate the disruption budget"}
        if options.get("dryRun"):
            return 201, {}
        self.budget -= 1
        end = datetime.now(UTC) + timedelta(seconds=(grace := options["gracePeriodSeconds"]))
        self.patch(pod, {"metadata": {"deletionTimestamp": end.isoformat(), "deletionGracePeriodSeconds": grace}})
        return 201, {}

    def _items(self, collection):
        def everywhere(path):
            parts = path.split("/")
            return "/".join(parts[:-4] + parts[-2:-1])

        return [
            found for path, found in self.objects.items() if collection in (path.rpartition("/")[0], everywhere(path))
        ]

    def _tell(self, path, kind, found):
        namespace = found["metadata"].get("namespace")
        for resources, namespaces, on_event in self._watchers:
            for resource in resources:
                in_scope = path == resource.path(namespace, found["metadata"]["name"]) and namespace in (
                    namespaces or [namespace]
                )
                if in_scope and not self._fault("watch", resource.plural):
                    asyncio.get_running_loop().call_soon(on_event, resource, kind, deepcopy(found))


def _with_its_manager(patch):
    if annotations := patch.get("metadata", {}).get("annotations"):
        fields = {f"f:{name}": {} for name, value in annotations.items() if value is not None}
        managed = [{"manager": MANAGER, "fieldsV1": {"f:metadata": {"f:annotations": fields}}}]
        return patch | {"metadata": patch["metadata"] | {"managedFields": managed}}
    return patch
