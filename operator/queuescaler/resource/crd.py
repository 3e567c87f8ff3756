"""The CustomResourceDefinition, generated from the models."""

from typing import Any

from pydantic import TypeAdapter

from queuescaler.resource.spec import GROUP, KIND, PLURAL, VERSION, CheckedSpec
from queuescaler.resource.status import Status

LONGEST_NAME = 63  # it becomes a label value

_COLUMNS = (
    ("Target", "string", ".spec.scaleTargetRef.name"),
    ("Waiting", "integer", ".status.waiting"),
    ("Oldest", "string", ".status.oldestAge"),
    ("On time", "number", ".status.onTimePercent"),
    ("In/s", "number", ".status.arrivalRate"),
    ("Per pod/s", "number", ".status.serviceRate"),
    ("Replicas", "integer", ".status.currentReplicas"),
    ("Desired", "integer", ".status.desiredReplicas"),
    ("Ready", "string", '.status.conditions[?(@.type=="Ready")].status'),
    ("Keeping up", "string", '.status.conditions[?(@.type=="KeepingUp")].status'),
    ("Reason", "string", ".status.reason"),
    ("Sampled", "date", ".status.lastSampleTime"),
)


def definition() -> dict[str, Any]:
    columns: list[dict[str, Any]] = [{"name": name, "type": kind, "jsonPath": path} for name, kind, path in _COLUMNS]
    columns.append({"name": "Message", "type": "string", "jsonPath": ".status.message", "priority": 1})
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{PLURAL}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": KIND, "plural": PLURAL, "singular": KIND.lower(), "shortNames": ["qs"]},
            "versions": [
                {
                    "name": VERSION,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": root_schema()},
                }
            ],
        },
    }


def root_schema() -> dict[str, Any]:
    status = _schema_of(Status)
    conditions = status["properties"]["conditions"]
    del conditions["default"]
    conditions |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    return {
        "type": "object",
        "description": "Scales a workload so that no message in a Redis queue waits longer than drainTime.",
        "required": ["spec"],
        "x-kubernetes-validations": [
            {
                "rule": f"size(self.metadata.name) <= {LONGEST_NAME}",
                "message": f"metadata.name must have at most {LONGEST_NAME} characters",
            }
        ],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": _schema_of(CheckedSpec) | {"description": "The queue, the workload and the promise."},
            "status": status | {"description": "What was measured and decided."},
        },
    }


def _schema_of(model: Any) -> dict[str, Any]:
    schema = TypeAdapter(model).json_schema()
    return _structural(schema, schema.pop("$defs", {}))


def _structural(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Kubernetes takes no references and no unions, and says "optional" by leaving a field out of `required`."""
    own = {
        key: value
        for key, value in schema.items()
        if key not in ("$ref", "anyOf", "title", "additionalProperties") and value is not None
    }
    if "$ref" in schema:
        return _structural(definitions[schema["$ref"].rpartition("/")[2]], definitions) | own
    if "anyOf" in schema:
        return _structural(schema["anyOf"][0], definitions) | own
    if "properties" in own:
        own["properties"] = {name: _structural(field, definitions) for name, field in own["properties"].items()}
    if "items" in own:
        own["items"] = _structural(own["items"], definitions)
    return own
