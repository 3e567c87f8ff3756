"""`redis.bullmq`, `redis.celery` or `redis.rq`, from a ScaledObject's list triggers."""

from typing import Any

from queuescaler.keda.command import runs_celery
from queuescaler.keda.list_names import TITLES, Queue, queue_for
from queuescaler.keda.notes import NotConvertibleError, Notes
from queuescaler.keda.parameters import Parameters
from queuescaler.keda.values import Context

_PREFIXES = {"bullmq": ("prefix", "bull"), "rq": ("keyPrefix", "rq")}  # the field, and its default
_CELERY_HELD = ("unacked", "unacked_index")  # shared by all of Celery's queues


def library_fields(context: Context, triggers: list[Parameters], given: str | None, *, cluster: bool) -> dict[str, Any]:
    by_command = runs_celery(context)
    queues = _queues(triggers, "celery" if by_command else given, context.notes)
    library, _, prefix = _first_of_one_kind(queues)
    if library == "celery" and cluster:
        raise NotConvertibleError("its lists are taken for Celery's, and Celery does not run on a Redis Cluster.")
    names = list(dict.fromkeys(queue.name for queue in queues.values()))
    evidence = "the workers' command" if by_command and library == "celery" else "the lists' names"
    evidence = "--library" if library == given else evidence
    context.notes.changed(
        f"Going by {evidence}, the library is {TITLES[library]}. All of a queue's keys are read, not only KEDA's lists."
    )
    if library == "bullmq" and given != "bullmq":
        context.notes.to_do(
            "Check that the workers use BullMQ. The older Bull has the same key names, and is not supported."
        )
    if len(names) > 1:
        context.notes.changed("The queues' counts are summed. KEDA follows the largest.")
    fields: dict[str, Any] = {"queues": [{"name": name} for name in names]}
    if library in _PREFIXES and prefix != _PREFIXES[library][1]:
        fields[_PREFIXES[library][0]] = prefix
    return {library: fields}


def _queues(triggers: list[Parameters], library: str | None, notes: Notes) -> dict[str, Queue]:
    queues = {}
    for trigger in triggers:
        key = trigger.text("listName")
        if not key:
            raise NotConvertibleError(f"{trigger.label} has no listName.")
        if key not in _CELERY_HELD:
            queues[trigger.label] = queue_for(key, trigger.label, library, notes)
    for trigger in triggers:
        if trigger.label not in queues:
            key = trigger.text("listName")
            if not any(queue.library == "celery" for queue in queues.values()):
                raise NotConvertibleError(f"{trigger.label} reads Celery's {key}, but no trigger names a Celery queue.")
            notes.dropped(f"{trigger.label} ({key})", "It is no queue, and the tasks that workers hold count anyway.")
    return queues


def _first_of_one_kind(queues: dict[str, Queue]) -> Queue:
    """Leaving a queue out would give its jobs too few pods, so a second library or prefix is refused."""
    (first_label, first), *others = queues.items()
    for label, other in others:
        if other.library != first.library:
            raise NotConvertibleError(
                f"{first_label} is {TITLES[first.library]}'s and {label} is {TITLES[other.library]}'s, "
                "and a QueueScaler reads one library."
            )
        if other.prefix != first.prefix:
            raise NotConvertibleError(
                f"{first_label} has the prefix {first.prefix} and {label} has {other.prefix}, "
                "and a QueueScaler has one prefix."
            )
    return first
