"""`redis.bullmq`, `redis.celery` or `redis.rq`, and `workers`, from the list triggers and the workers' command."""

import glob
import re
from typing import Any

from queuescaler.keda.inputs.parameters import Parameters
from queuescaler.keda.inputs.values import Context
from queuescaler.keda.notes import NotConvertibleError, Notes
from queuescaler.keda.redis.list_names import TITLES, LibraryQueue, queue_for
from queuescaler.keda.workers.command import WorkerCommand
from queuescaler.keda.workers.shell import POD_NAME, UNKNOWN
from queuescaler.resource.queues import node_names_pod

_PREFIXES = {"bullmq": ("prefix", "bull"), "rq": ("keyPrefix", "rq")}  # the field, and its default
_CELERY_HELD = ("unacked", "unacked_index")  # shared by all of Celery's queues


def library_fields(
    context: Context, triggers: list[Parameters], commands: list[WorkerCommand], given: str | None, *, cluster: bool
) -> dict[str, Any]:
    notes = context.notes
    queues = _queues(triggers, commands, given, notes)
    library, _, prefix = _first_of_one_kind(queues)
    if library == "celery" and cluster:
        raise NotConvertibleError("its lists are taken for Celery's, and Celery does not run on a Redis Cluster.")
    evidence = "the workers' command" if commands else "--library" if library == given else "the lists' names"
    notes.changed(
        f"Going by {evidence}, the library is {TITLES[library]}. All of a queue's keys are read, not only KEDA's lists."
    )
    if library == "bullmq" and given != "bullmq":
        notes.to_do("Check that the workers use BullMQ 5 or later, or Bull 4. Older ones have the same key names.")
    _check_against_commands(queues, commands)
    names = _all_names(library, [queue.name for queue in queues.values()], commands, notes)
    if len(names) > 1:
        notes.changed("The queues' counts are summed. KEDA follows the largest.")
    fields: dict[str, Any] = {"queues": [{"name": name} for name in names]}
    if library in _PREFIXES and prefix != _PREFIXES[library][1]:
        fields[_PREFIXES[library][0]] = prefix
    if library == "celery":
        _report_heartbeats(commands, notes)
        fields |= _worker_names(context, commands)
    return {library: fields}


def workers_fields(commands: list[WorkerCommand], notes: Notes) -> dict[str, Any]:
    if len(commands) > 1:
        notes.to_do(
            f"Check that each pod runs all {len(commands)} workers that its commands name. "
            "Their queues are joined, and their concurrency is left to be learned."
        )
    elif commands and commands[0].concurrency:
        notes.changed(f"workers.concurrency is {commands[0].concurrency}, from the workers' command.")
        return {"workers": {"concurrency": commands[0].concurrency}}
    elif commands and commands[0].library == "celery":
        notes.changed("The workers' command gives no number for their concurrency, so it is left to be learned.")
    return {}


def check_broker(connection: dict[str, Any], commands: list[WorkerCommand]) -> None:
    """An empty database looks like an idle queue. Hosts are not compared, since one server has many names."""
    ours = connection.get("database", None if "urlFrom" in connection else 0)
    for command in commands:
        if re.match(r"(py)?amqps?://|sqs://", command.broker):
            raise NotConvertibleError("its triggers read Redis, but the workers' broker is not Redis.")
        theirs = re.fullmatch(r"rediss?://(?:.*@)?[^/?@]+(?:/([0-9]{0,9}))?(?:\?ssl[^@]*)?", command.broker)
        if theirs and ours not in (None, database := int(theirs[1] or 0)):
            raise NotConvertibleError(
                f"its triggers read database {ours}, but the workers' URL names database {database}. "
                "Correct databaseIndex."
            )


def _queues(
    triggers: list[Parameters], commands: list[WorkerCommand], given: str | None, notes: Notes
) -> dict[str, LibraryQueue]:
    queues = {}
    for trigger in triggers:
        key = trigger.text("listName")
        if not key:
            raise NotConvertibleError(f"{trigger.label} has no listName.")
        if key not in _CELERY_HELD:
            queues[trigger.label] = (
                _workers_queue(key, trigger.label, commands, notes)
                if commands
                else queue_for(key, trigger.label, given, notes)
            )
    for trigger in triggers:
        if trigger.label not in queues:
            key = trigger.text("listName")
            if not any(queue.library == "celery" for queue in queues.values()):
                raise NotConvertibleError(f"{trigger.label} reads Celery's {key}, but no trigger names a Celery queue.")
            notes.dropped(f"{trigger.label} ({key})", "It is no queue, and the tasks that workers hold count anyway.")
    return queues


def _workers_queue(key: str, label: str, commands: list[WorkerCommand], notes: Notes) -> LibraryQueue:
    """A name that the command gives is a queue of its library, whatever it looks like."""
    for command in commands:
        if key in command.queues and command.library == "celery":
            return LibraryQueue("celery", key)
        if key in command.queues:
            notes.changed(f"RQ has no key {key}, so KEDA saw no jobs there. QueueScaler reads the real keys.")
            return LibraryQueue("rq", key, command.key_prefix or "rq")
    try:
        return queue_for(key, label, commands[0].library, notes)
    except NotConvertibleError:  # its advice to use --library would not help
        raise NotConvertibleError(
            f"{label} reads {key}, which is not recognised as a queue of the workload's "
            f"{TITLES[commands[0].library]} workers. Correct or remove that trigger."
        ) from None


def _first_of_one_kind(queues: dict[str, LibraryQueue]) -> LibraryQueue:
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


def _check_against_commands(queues: dict[str, LibraryQueue], commands: list[WorkerCommand]) -> None:
    """Where a trigger and the command disagree, either may be the mistake, so neither is chosen."""
    for label, queue in queues.items():
        for command in commands:
            if command.library != queue.library:
                raise NotConvertibleError(
                    f"{label} is {TITLES[queue.library]}'s and the workload runs a worker of "
                    f"{TITLES[command.library]}, and a QueueScaler reads one library."
                )
            if command.key_prefix not in (None, queue.prefix):
                raise NotConvertibleError(
                    f"{label} has the prefix {queue.prefix}, but the workers' RQ_KEY_PREFIX is {command.key_prefix}."
                )
        may_read = (queue.name in each.queues or (each.doubt and queue.name not in each.excluded) for each in commands)
        if commands and not any(may_read):
            theirs = ", ".join(dict.fromkeys(name for command in commands for name in command.queues)) or "others"
            reason = f"{label} reads the queue {queue.name}, but the workers' command takes only {theirs}."
            options = (
                " If its listName holds Celery's global_keyprefix or sep, take that out, and set "
                "redis.celery.globalKeyPrefix or separator in the output."
            )
            raise NotConvertibleError(
                f"{reason} Correct or remove that trigger.{options * (queue.library == 'celery')}"
            )


def _all_names(library: str, watched: list[str], commands: list[WorkerCommand], notes: Notes) -> list[str]:
    """A queue that is left out wakes no pod, so its jobs are stranded at zero replicas."""
    names = list(dict.fromkeys([*watched, *(name for command in commands for name in command.queues)]))
    if added := [name for name in names if name not in watched]:
        notes.changed(
            f"The workers' command reads queues that no trigger names, and they are added: {', '.join(added)}."
        )
    check = f"Check that redis.{library}.queues has every queue that the workers read, since no other wakes a pod."
    if not commands:
        notes.to_do(check if library == "bullmq" else f"{check} The input shows no worker's command.")
    for command in commands:
        if command.doubt:
            notes.to_do(f"{check} Their command {command.doubt}.")
    return names


def _report_heartbeats(commands: list[WorkerCommand], notes: Notes) -> None:
    if any(command.without_heartbeat for command in commands):
        notes.to_do(
            "Remove --without-heartbeat from the workers' command. "
            "With it, running tasks can't be seen, and one pod always stays."
        )
    if any(command.solo for command in commands):
        notes.to_do(
            "Replace the workers' --pool solo with --concurrency 1. That pool sends no heartbeat during a task."
        )


def _worker_names(context: Context, commands: list[WorkerCommand]) -> dict[str, str]:
    names = {command.node_name for command in commands}
    if all(node_names_pod(name, POD_NAME, is_ordinal=context.target.kind == "StatefulSet") for name in names):
        return {}
    if len(names) > 1 or UNKNOWN in (name := names.pop()):
        context.notes.to_do(
            "Check that each worker's node name ends in its pod's name. "
            "If it does not, set redis.celery.workerNames to a pattern that matches these workers alone."
        )
        return {}
    pattern = glob.escape(name).replace(POD_NAME, f"{glob.escape(context.target.name)}-*")
    context.notes.changed(f"workerNames is {pattern}, since the workers can't be found by their pods' names.")
    if POD_NAME not in name:
        context.notes.to_do(
            f"Give each worker its own node name, as with -n NAME@%h, and then remove workerNames. All are now {name}, "
            "so their heartbeats can't be told apart."
        )
    return {"workerNames": pattern}
