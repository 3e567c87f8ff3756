"""`spec.redis` and `spec.workers`, from all of a ScaledObject's Redis triggers."""

from typing import Any

from queuescaler.keda.inputs.objects import Trigger
from queuescaler.keda.inputs.parameters import Parameters
from queuescaler.keda.inputs.values import Context
from queuescaler.keda.notes import NotConvertibleError
from queuescaler.keda.redis.connection import LIST_TRIGGERS, STREAMS_TRIGGERS, connection_fields
from queuescaler.keda.redis.list_names import check_holds_work
from queuescaler.keda.redis.lists import check_broker, library_fields, workers_fields
from queuescaler.keda.workers.command import worker_commands


def trigger_fields(
    context: Context, triggers: dict[str, Trigger], group: str | None, library: str | None
) -> dict[str, Any]:
    streams = [label for label, trigger in triggers.items() if trigger.type in STREAMS_TRIGGERS]
    lists = [label for label, trigger in triggers.items() if trigger.type in LIST_TRIGGERS]
    if streams and lists:
        raise NotConvertibleError(
            f"{streams[0]} reads a stream and {lists[0]} a list, and a QueueScaler reads streams or one library. "
            "Remove the triggers that it can do without."
        )
    if not streams and not lists:
        types = ", ".join(dict.fromkeys(trigger.type for trigger in triggers.values())) or "none"
        raise NotConvertibleError(f"it has no Redis Streams trigger, and no Redis list trigger. Its triggers: {types}.")
    read = [Parameters(context, triggers[label], label) for label in streams or lists]
    commands = worker_commands(context) if lists else []
    # The queues come first: nobody should mend an address only to learn that the library is not supported.
    if streams:
        queues = stream_fields(context, read, group)
    else:
        cluster = any(triggers[label].type == "redis-cluster" for label in lists)
        queues = library_fields(context, read, commands, library, cluster=cluster)
    connections = {}
    for parameters in read:
        connections[parameters.label] = connection_fields(context, parameters, triggers[parameters.label].type)
        parameters.report_unread()
    connection = _only_connection(connections)
    check_broker(connection, commands)
    return {"redis": connection | queues} | workers_fields(commands, context.notes)


def _only_connection(connections: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Leaving a queue out would give its messages too few pods, so a second Redis is refused."""
    (first_label, first), *others = connections.items()
    for label, other in others:
        if differing := [field for field in first | other if first.get(field) != other.get(field)]:
            raise NotConvertibleError(
                f"{first_label} and {label} differ in {', '.join(differing)}, and a QueueScaler has one connection."
            )
    return first


def stream_fields(context: Context, triggers: list[Parameters], default_group: str | None) -> dict[str, Any]:
    streams: list[tuple[str, str]] = []
    for trigger in triggers:
        if not trigger.text("stream"):
            raise NotConvertibleError(f"{trigger.label} has no stream.")
        check_holds_work(trigger.text("stream"), trigger.label)
        streams.append((trigger.text("stream"), trigger.text("consumerGroup")))
    pairs = _with_groups(streams, default_group)
    if len(pairs) > 1:
        context.notes.changed("The streams' counts are summed. KEDA follows the largest.")
    if len({group for _, group in pairs}) == 1:
        return {"streams": [{"name": name} for name, _ in pairs], "group": pairs[0][1]}
    return {"streams": [{"name": name, "group": group} for name, group in pairs]}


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
