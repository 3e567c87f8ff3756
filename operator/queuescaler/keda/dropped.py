"""Reports the settings of a ScaledObject that have no place in a QueueScaler."""

from queuescaler.keda.connection import LIST_TRIGGERS, STREAMS_TRIGGERS
from queuescaler.keda.notes import Notes
from queuescaler.keda.objects import ScaledObjectSpec, Trigger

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
