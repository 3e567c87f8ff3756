"""`redis.streams` and `redis.group`, from a ScaledObject's Streams triggers."""

from typing import Any

from queuescaler.keda.notes import NotConvertibleError
from queuescaler.keda.parameters import Parameters
from queuescaler.keda.values import Context


def stream_fields(context: Context, triggers: list[Parameters], default_group: str | None) -> dict[str, Any]:
    streams: list[tuple[str, str]] = []
    for trigger in triggers:
        if not trigger.text("stream"):
            raise NotConvertibleError(f"{trigger.label} has no stream.")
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
