"""`spec.redis`, from all of a ScaledObject's Streams triggers."""

from typing import Any

from queuescaler.keda.connection import STREAMS_TRIGGERS, connection_fields
from queuescaler.keda.notes import NotConvertibleError
from queuescaler.keda.objects import Trigger
from queuescaler.keda.parameters import Parameters
from queuescaler.keda.values import Context


def redis_fields(context: Context, triggers: dict[str, Trigger], default_group: str | None) -> dict[str, Any]:
    connections: dict[str, dict[str, Any]] = {}
    streams: list[tuple[str, str]] = []
    for label, trigger in triggers.items():
        if trigger.type in STREAMS_TRIGGERS:
            parameters = Parameters(context, trigger, label)
            if not parameters.text("stream"):
                raise NotConvertibleError(f"{label} has no stream.")
            streams.append((parameters.text("stream"), parameters.text("consumerGroup")))
            connections[label] = connection_fields(context, parameters, trigger.type)
            parameters.report_unread()
    if not connections:
        types = ", ".join(dict.fromkeys(trigger.type for trigger in triggers.values())) or "none"
        raise NotConvertibleError(f"it has no Redis Streams trigger. Its triggers: {types}.")
    fields = _only_connection(connections)
    pairs = _with_groups(streams, default_group)
    if len(pairs) > 1:
        context.notes.changed("The streams' counts are summed. KEDA follows the largest.")
    if len({group for _, group in pairs}) == 1:
        return fields | {"streams": [{"name": name} for name, _ in pairs], "group": pairs[0][1]}
    return fields | {"streams": [{"name": name, "group": group} for name, group in pairs]}


def _only_connection(connections: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Leaving a stream out would give its messages too few pods, so a second Redis is refused."""
    (first_label, first), *others = connections.items()
    for label, other in others:
        if differing := [field for field in first | other if first.get(field) != other.get(field)]:
            raise NotConvertibleError(
                f"{first_label} and {label} differ in {', '.join(differing)}, and a QueueScaler has one connection."
            )
    return first


def _with_groups(streams: list[tuple[str, str]], default_group: str | None) -> list[tuple[str, str]]:
    """A streamLength trigger has no group, but often stands beside one that has."""
    known = {name: group for name, group in streams if group}
    pairs = []
    for name, given in streams:
        group = given or known.get(name) or default_group
        if not group:
            raise NotConvertibleError(f"the stream {name} has no consumerGroup. Give the workers' group with --group.")
        pairs.append((name, group))
    return list(dict.fromkeys(pairs))
