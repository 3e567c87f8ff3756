"""Each ScaledObject in the input becomes a QueueScaler and notes on what was dropped, or a reason why it can't."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from queuescaler.keda.inputs.objects import Identity, Inventory, ScaledObject, ScaledObjectSpec, Trigger
from queuescaler.keda.inputs.values import Context
from queuescaler.keda.metadata import metadata_fields, name_for
from queuescaler.keda.notes import NotConvertibleError, Note, Notes, causes
from queuescaler.keda.redis.connection import LIST_TRIGGERS, STREAMS_TRIGGERS
from queuescaler.keda.redis.triggers import trigger_fields
from queuescaler.keda.replicas import replica_fields
from queuescaler.resource.spec import API_VERSION, KIND, parse_spec

_HPA = "advanced.horizontalPodAutoscalerConfig"
_WHY = {
    "pollingInterval": "Leave interval at its default: rates are learned from samples, and rare ones make work late.",
    "cooldownPeriod": "Pods go after scaleDown.delay, which is learned unless you set it.",
    "advanced.scalingModifiers": "There are no formulas: the queues' counts are summed.",
    f"{_HPA}.behavior.scaleDown": "The nearest setting is scaleDown.delay, which is seldom needed.",
    f"{_HPA}.behavior.scaleUp": "The nearest setting is scaleUp.maxStep, which is seldom needed.",
}
_IN_ITS_PLACE = {
    "cpu": "The pods' measured rate takes its place: if a lack of CPU slows their jobs, more are added. "
    "For load that comes from no queue, such as HTTP requests, set minReplicas.",
    "memory": "Nothing watches memory: pods are added for messages, which is all that a new pod can take from the "
    "others. Fit the workers' concurrency to their memory limit.",
}


class Options(NamedTuple):
    drain_time: str
    group: str | None = None
    keda_namespace: str | None = None
    library: str | None = None


class Converted(NamedTuple):
    source: Identity
    manifest: dict[str, Any]
    notes: list[Note]


class Refused(NamedTuple):
    source: Identity
    reason: str


def convert_all(objects: Sequence[dict[str, Any]], options: Options) -> Iterator[Converted | Refused]:
    inventory = Inventory(objects)
    seen: dict[Identity, dict[str, Any]] = {}
    for found in objects:
        source, notes = Identity.of(found), Notes()
        if not _scales(found) or seen.get(source) == found:
            continue
        try:
            if seen.setdefault(source, found) is not found and source.name:
                raise NotConvertibleError("the input has a different one of this name before it.")
            yield Converted(source, _convert(_parse(found), inventory, options, notes), notes.urgent_first())
        except NotConvertibleError as error:
            yield Refused(source, str(error))


def _scales(found: dict[str, Any]) -> bool:
    """One of KEDA's objects that has triggers counts whatever its kind, so that a typo there does not hide it."""
    has_triggers = isinstance(found.get("spec"), dict) and "triggers" in found["spec"]
    is_kedas = str(found.get("apiVersion")).startswith("keda.")
    return found.get("kind") in ("ScaledObject", "ScaledJob") or (is_kedas and has_triggers)


def _parse(found: dict[str, Any]) -> ScaledObject:
    if found.get("kind") == "ScaledJob":
        raise NotConvertibleError("QueueScaler scales long-running workers, and starts no Jobs.")
    if found.get("kind") != "ScaledObject":
        raise NotConvertibleError("its kind must be ScaledObject.")
    if str(found.get("apiVersion")).startswith("keda.k8s.io/"):
        raise NotConvertibleError("it is for KEDA 1, whose fields mean other things. Only keda.sh objects are read.")
    try:
        return ScaledObject.model_validate(found)
    except ValidationError as error:
        raise NotConvertibleError(causes(error)) from None


def _convert(source: ScaledObject, inventory: Inventory, options: Options, notes: Notes) -> dict[str, Any]:
    target = source.spec.scale_target_ref
    name = name_for(source.metadata, notes)
    context = Context(name, source.metadata.namespace, target, inventory, options.keda_namespace, notes)
    triggers = {f"triggers[{number}]": trigger for number, trigger in enumerate(source.spec.triggers)}
    reference = {"apiVersion": target.api_version, "kind": target.kind, "name": target.name}
    spec = {
        "mode": "Advise",
        "scaleTargetRef": {key: value for key, value in reference.items() if value},
        "drainTime": options.drain_time,
        **trigger_fields(context, triggers, options.group, options.library),
        **replica_fields(source.spec, triggers, notes),
    }
    report_dropped(source.spec, triggers, notes)
    try:
        parse_spec(spec)
    except ValidationError as error:
        raise NotConvertibleError(f"the QueueScaler would not be valid: {causes(error)}") from None
    return {
        "apiVersion": API_VERSION,
        "kind": KIND,
        "metadata": metadata_fields(context, source.metadata),
        "spec": spec,
    }


def report_dropped(spec: ScaledObjectSpec, triggers: dict[str, Trigger], notes: Notes) -> None:
    hpa = spec.advanced.horizontal_pod_autoscaler_config
    sections = {
        "": spec.others,
        "scaleTargetRef.": spec.scale_target_ref.others,
        "advanced.": spec.advanced.others,
        f"{_HPA}.": hpa.others,
        f"{_HPA}.behavior.": hpa.behavior,
    }
    for label, trigger in triggers.items():
        if trigger.type in (*STREAMS_TRIGGERS, *LIST_TRIGGERS, "cron"):
            sections[f"{label}."] = trigger.others
        elif trigger.type in _IN_ITS_PLACE:
            notes.dropped(f"{label} ({trigger.type})", _IN_ITS_PLACE[trigger.type])
        else:
            notes.to_do(
                f"Check that the workers can do without {label} ({trigger.type}), which is dropped. "
                "Only the Redis queues and the schedules will wake or add pods."
            )
    for prefix, settings in sections.items():
        for key, value in settings.items():
            if value != {}:  # KEDA writes `scalingModifiers: {}` into objects that have none
                notes.dropped(prefix + key, _WHY.get(prefix + key, "QueueScaler has no such setting."))
    if spec.advanced.restore_to_original_replica_count:
        notes.to_do(
            "Turn advanced.restoreToOriginalReplicaCount off before you delete the ScaledObject, "
            "or KEDA will reset the replicas. It is dropped."
        )
