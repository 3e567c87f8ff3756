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
        else:
            notes.dropped(f"{label} ({trigger.type})", "Only Redis and cron triggers are converted.")
    for prefix, settings in sections.items():
        for key, value in settings.items():
            if value != {}:  # KEDA writes `scalingModifiers: {}` into objects that have none
                notes.dropped(prefix + key, _WHY.get(prefix + key, "QueueScaler has no such setting."))
    if spec.advanced.restore_to_original_replica_count:
        notes.to_do(
            "Turn advanced.restoreToOriginalReplicaCount off before you delete the ScaledObject, "
            "or KEDA will reset the replicas. It is dropped."
        )
