"""The name, the namespace and the pause. No other label or annotation is copied: one may hold a credential."""

import hashlib
import re
from typing import Any

from queuescaler.keda.inputs.objects import Metadata
from queuescaler.keda.inputs.values import Context
from queuescaler.keda.notes import NotConvertibleError, Notes
from queuescaler.keda.redis.connection import GO_BOOLEANS
from queuescaler.resource.crd import LONGEST_NAME
from queuescaler.resource.spec import MOST_REPLICAS, PAUSE_ANNOTATION

PAUSED = "autoscaling.keda.sh/paused"
PAUSED_REPLICAS = "autoscaling.keda.sh/paused-replicas"
_ADDED_BY_TOOLS = ("kubectl.kubernetes.io/last-applied-configuration", "scaledobject.keda.sh/name")
_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"


def is_namespace(text: str) -> bool:
    return len(text) <= LONGEST_NAME and bool(re.fullmatch(_DNS_LABEL, text))


def name_for(metadata: Metadata, notes: Notes) -> str:
    name = metadata.name
    if not re.fullmatch(rf"{_DNS_LABEL}(\.{_DNS_LABEL})*", name):
        raise NotConvertibleError("metadata.name must be lower-case letters, digits, hyphens and dots.")
    if metadata.namespace and not is_namespace(metadata.namespace):
        raise NotConvertibleError("metadata.namespace is not a valid namespace.")
    if len(name) > LONGEST_NAME:
        digest = hashlib.sha256(name.encode()).hexdigest()[:8]  # names that begin alike must stay apart
        name = f"{name[: LONGEST_NAME - len(digest) - 1].rstrip('-.')}-{digest}"
        notes.changed(f"The name is {name}, since it may have at most {LONGEST_NAME} characters.")
    return name


def metadata_fields(context: Context, metadata: Metadata) -> dict[str, Any]:
    fields: dict[str, Any] = {"name": context.name} | ({"namespace": context.namespace} if context.namespace else {})
    if (paused_at := _paused_at(context, metadata.annotations)) is not None:
        fields["annotations"] = {PAUSE_ANNOTATION: str(paused_at)}
    for kind, keys in (("label", metadata.labels), ("annotation", metadata.annotations)):
        for key in keys:
            if key.startswith(f"{PAUSED}-scale-"):
                context.notes.dropped(f"the {kind} {key}", "A QueueScaler can't be paused in one direction only.")
            elif key not in (*_ADDED_BY_TOOLS, PAUSED, PAUSED_REPLICAS):
                context.notes.dropped(f"the {kind} {key}", f"No {kind}s are copied.")
    return fields


def _paused_at(context: Context, annotations: dict[str, Any]) -> int | None:
    if PAUSED_REPLICAS in annotations:
        count = str(annotations[PAUSED_REPLICAS]).strip()
        if not re.fullmatch("[0-9]{1,9}", count) or int(count) > MOST_REPLICAS:
            raise NotConvertibleError(f"{PAUSED_REPLICAS} must be a number of pods.")
        context.notes.changed(f"It is paused at {count} pods, by the annotation {PAUSE_ANNOTATION}.")
        return int(count)
    if not GO_BOOLEANS.get(str(annotations.get(PAUSED, False)).lower(), True):  # KEDA takes any other word as true
        return None
    workload = context.inventory.workload(context.namespace, context.target)
    if workload and workload.status and workload.spec.replicas is not None:  # with no status, the count may be stale
        context.notes.changed(f"{PAUSED} is a pause at {workload.spec.replicas} pods, the workload's present count.")
        return workload.spec.replicas
    context.notes.to_do(f"{PAUSED} is dropped. To stay paused in Auto, set {PAUSE_ANNOTATION} to a number of pods.")
    return None
