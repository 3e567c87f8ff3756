"""The floors and the cap: minReplicas, maxReplicas, fallbackReplicas and schedules."""

from typing import Any

from queuescaler.keda.cron import schedules_for
from queuescaler.keda.notes import NotConvertibleError, Notes
from queuescaler.keda.objects import ScaledObjectSpec, Trigger

MAX_SCHEDULES = 16
_CRON_KEYS = ("start", "end", "timezone", "desiredReplicas")


def replica_fields(spec: ScaledObjectSpec, triggers: dict[str, Trigger], notes: Notes) -> dict[str, Any]:
    lowest = spec.min_replica_count
    if spec.idle_replica_count is not None and spec.idle_replica_count < lowest:
        lowest = spec.idle_replica_count
        notes.dropped(
            "minReplicaCount", f"There is one floor, idle or not, so minReplicas is the idleReplicaCount of {lowest}."
        )
    elif spec.idle_replica_count is not None:
        notes.dropped("idleReplicaCount", "It is not below minReplicaCount.")
    if "max_replica_count" not in spec.model_fields_set:
        notes.changed(f"maxReplicas is {spec.max_replica_count}, KEDA's default.")
    fields: dict[str, Any] = {"minReplicas": lowest, "maxReplicas": spec.max_replica_count}
    fields |= _fallback(spec, lowest, notes)
    if schedules := _schedules(spec, triggers, notes):
        fields["schedules"] = schedules
    return fields


def _fallback(spec: ScaledObjectSpec, lowest: int, notes: Notes) -> dict[str, int]:
    fallback = spec.fallback
    for setting in fallback.others if fallback else ():
        notes.dropped(f"fallback.{setting}", "The fallback begins once the queue has been unmeasurable for 30s.")
    if fallback and fallback.behavior in ("static", "currentReplicasIfHigher"):
        if fallback.behavior == "static":
            notes.changed("fallbackReplicas is a floor. Unlike fallback.replicas, it never lowers the count.")
        return {"fallbackReplicas": min(fallback.replicas, spec.max_replica_count)}
    if fallback:
        notes.dropped(f"fallback, with the behavior {fallback.behavior}", "The count is held during an outage.")
    if lowest == 0:
        # Ours is kept: KEDA wakes workers whose group does not exist yet, and this is how we do.
        notes.changed("One pod runs while the queue can't be measured. Set fallbackReplicas: 0 to stay at zero.")
    return {}


def _schedules(spec: ScaledObjectSpec, triggers: dict[str, Trigger], notes: Notes) -> list[dict[str, Any]]:
    schedules: list[dict[str, Any]] = []
    for label, trigger in triggers.items():
        if trigger.type != "cron":
            continue
        try:
            found = schedules_for(trigger, spec.min_replica_count, spec.max_replica_count)
            if len(schedules) + len(found) > MAX_SCHEDULES:
                raise NotConvertibleError(f"A QueueScaler has at most {MAX_SCHEDULES} schedules.")
        except NotConvertibleError as error:
            notes.to_do(f"{label} (cron) is dropped; write its schedules by hand. {error}")
            continue
        if len(found) > 1:
            notes.changed(f"{label} (cron) is {len(found)} schedules, since KEDA's windows for it are not all alike.")
        for key in trigger.metadata:
            if key not in _CRON_KEYS:
                notes.dropped(f"{label}.metadata.{key}", "KEDA does not use it here either.")
        schedules += found
    return schedules
