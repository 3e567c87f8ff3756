"""From the user's ScaledObject to a model of it, which is the row to compare against."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from queuescaler.backtest import BacktestError
from queuescaler.backtest import keda_manifest as keda
from queuescaler.resource.durations import show
from queuescaler.simulation.autoscalers.hpa import SCALE_DOWN, SCALE_UP, Behavior, Policy, Rules
from queuescaler.simulation.autoscalers.keda import Metric, ScaledObject, Trigger

# The keys of BullMQ, RQ and Celery that hold jobs which are running, and those whose jobs neither wait nor run.
_RUNNING = re.compile(r".+:.+:active|.+:wip:.+|(.*[:_-])?unacked(_index)?")
_ELSEWHERE = re.compile(r".+:.+:(delayed|paused|completed|failed)|.+:(scheduled|deferred):.+|.+:queue:.+:intermediate")


class KedaBaseline(NamedTuple):
    spec: keda.ScaledObjectSpec
    triggers: list[keda.QueueTrigger]
    not_modelled: list[str]

    def model(self, shares: Mapping[str, float]) -> ScaledObject:
        """`shares` are each stream's part of the messages. A trigger whose part is not known sees them all."""
        spec, behavior = self.spec, self.spec.advanced.horizontal_pod_autoscaler_config.behavior
        rules = None
        if behavior:
            rules = Behavior(_rules(behavior.scale_up, SCALE_UP), _rules(behavior.scale_down, SCALE_DOWN))
        return ScaledObject(
            tuple(_trigger(each, shares.get(each.key, 1.0)) for each in self.triggers),
            spec.polling_interval,
            spec.cooldown_period,
            spec.min_replica_count,
            spec.max_replica_count,
            spec.idle_replica_count,
            rules,
        )

    def assumptions(self, streams: Sequence[str], shares: Mapping[str, float]) -> Iterator[str]:
        model = self.model(shares)
        window = (model.behavior or Behavior()).down.window
        thresholds = dict.fromkeys(f"{trigger.metric} {trigger.threshold}" for trigger in model.triggers)
        yield (
            f"KEDA is a model of the ScaledObject: {', '.join(thresholds)}, {model.min_replicas} to "
            f"{model.max_replicas} pods, polling every {show(model.polling_interval)}, a cooldown of "
            f"{show(model.cooldown_period)} and a scale-down window of {show(window)}."
        )
        if not model.behavior:
            yield (
                "With no `behavior`, the HPA heads for the highest count of that window, even once a backlog has gone. "
                "Any `behavior` stops that, and may cost less."
            )
        metrics = {trigger.metric for trigger in model.triggers}
        if Metric.LENGTH in metrics:
            yield "For streamLength, the workers delete what they finish."
        if Metric.PENDING in metrics:
            yield "pendingEntriesCount sees only what pods hold: nothing with no pods, and more if yours prefetch."
        if Metric.LIST in metrics:
            yield "listLength sees every job that waits. A real one misses those that Celery has prefetched."
        if any(trigger.share < 1 for trigger in model.triggers):
            yield "Each trigger sees its stream's overall share of the one backlog."
        elif len({each.key for each in self.triggers if not _RUNNING.fullmatch(each.key)}) > 1:
            yield "Each queue's share of the traffic is not known, so each trigger sees the whole backlog."
        named = {trigger.key for trigger in self.triggers if isinstance(trigger, keda.StreamsTrigger)}
        if others := sorted(named - set(streams)):
            yield f"The manifest does not name {', '.join(map(repr, others))}; its own traffic is played in that place."
        if self.not_modelled:
            yield f"Not modelled: {', '.join(self.not_modelled)}."


def find_scaled_object(objects: Sequence[dict[str, Any]], target: str) -> KedaBaseline:
    """The only one, or else the one that scales `target`. Raises BacktestError, or pydantic's ValidationError."""
    found = [each for each in objects if each.get("kind") == "ScaledObject"]
    if not found:
        raise BacktestError("it has nothing of kind ScaledObject")
    chosen = [each for each in found if len(found) == 1 or _field(each, "spec", "scaleTargetRef", "name") == target]
    if len(chosen) != 1:
        raise BacktestError(f"{len(chosen)} of its {len(found)} ScaledObjects scale {target!r}; give a file with one")
    spec = keda.ScaledObjectSpec.model_validate(chosen[0].get("spec"))
    ours = [each for each in spec.triggers if str(each.get("type")) in keda.TRIGGERS]
    if not ours:
        raise BacktestError(
            "its ScaledObject has no Redis Streams trigger or Redis list trigger, and only those are modelled"
        )
    not_modelled = [f"the {each.get('type')!r} trigger" for each in spec.triggers if each not in ours]
    annotations = _field(chosen[0], "metadata", "annotations")
    settings = {
        "scalingModifiers": spec.advanced.scaling_modifiers,
        "fallback": spec.fallback,
        "initialCooldownPeriod": spec.initial_cooldown_period,
        "useCachedMetrics": any(each.get("useCachedMetrics") for each in ours),
        "the pause": isinstance(annotations, dict) and any("keda.sh/paused" in str(key) for key in annotations),
    }
    not_modelled += [name for name, is_set in settings.items() if is_set]
    triggers = [keda.TRIGGERS[each["type"]].model_validate(each) for each in ours]
    blind = [each for each in triggers if isinstance(each, keda.ListTrigger) and _ELSEWHERE.fullmatch(each.key)]
    if blind == triggers:
        raise BacktestError("no list of its ScaledObject holds jobs that wait or run, and only those are modelled")
    not_modelled += [f"the trigger on {each.key!r}" for each in blind]
    return KedaBaseline(spec, [each for each in triggers if each not in blind], not_modelled)


def _field(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _trigger(trigger: keda.QueueTrigger, share: float) -> Trigger:
    """For a stream, KEDA chooses the metric by whether there is a group, whichever thresholds are given."""
    metadata, per_pod = trigger.metadata, trigger.metric_type == "AverageValue"
    if isinstance(metadata, keda.ListMetadata):
        metric = Metric.RUNNING if _RUNNING.fullmatch(trigger.key) else Metric.LIST
        return Trigger(metric, metadata.list_length, metadata.activation_list_length, per_pod, share)
    if not metadata.consumer_group:
        metric, threshold = Metric.LENGTH, metadata.stream_length
    elif metadata.lag_count:
        metric, threshold = Metric.LAG, metadata.lag_count
    else:
        metric, threshold = Metric.PENDING, metadata.pending_entries_count
    return Trigger(metric, threshold, metadata.activation_lag_count, per_pod, share)


def _rules(given: keda.Rules, default: Rules) -> Rules:
    return replace(
        default,
        window=default.window if given.stabilization_window_seconds is None else given.stabilization_window_seconds,
        policies=tuple(Policy(p.type, p.value, p.period_seconds) for p in given.policies) or default.policies,
        select=given.select_policy,
        tolerance=default.tolerance if given.tolerance is None else given.tolerance,
    )
