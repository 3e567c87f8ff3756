"""Which job library's queue a trigger's listName stands for."""

import re
from typing import NamedTuple

from queuescaler.keda.notes import NotConvertibleError, Notes

TITLES = {"bullmq": "BullMQ", "celery": "Celery", "rq": "RQ"}  # by their fields in spec.redis
CELERY_STEPS = ("0", "3", "6", "9")

# BullMQ forbids a colon in a queue's name, so any others belong to the prefix.
_BULLMQ = re.compile(r"(?P<prefix>.+):(?P<name>[^:]+):(?P<state>wait|waiting|active|prioritized|paused|delayed)")
_RQ = re.compile(r"(?P<prefix>.+?):(queue|wip|scheduled):(?P<name>.+?)(:intermediate)?")
# YAML turns the escapes into Celery's separator only within double quotes.
_CELERY = re.compile(r"(?P<name>.+?)((?P<separator>\x06\x16|\\x06\\x16)(?P<step>[0-9]+))?", re.DOTALL)
_UNSUPPORTED = {
    "Sidekiq": re.compile(r"queue:.+"),
    "Laravel": re.compile(r"(.*[-_:])?queues:.+"),
    "asynq": re.compile(r"asynq:.+"),
    "arq": re.compile(r"arq:.+"),
    "Dramatiq": re.compile(r"dramatiq:.+"),
    "Huey": re.compile(r"huey\.redis\..+"),
    "Resque": re.compile(r"resque:.+"),
}
_BULLMQ_EVENTS = re.compile(r"(?P<queue>.*(?<![a-z])bull(mq)?(?![a-z]).*:[^:]+):events", re.IGNORECASE)


class LibraryQueue(NamedTuple):
    library: str
    name: str
    prefix: str = ""


def queue_for(key: str, label: str, library: str | None, notes: Notes) -> LibraryQueue:
    """`library` settles only what the name leaves open, since one option serves all ScaledObjects of the input."""
    bullmq, rq = _BULLMQ.fullmatch(key), _RQ.fullmatch(key)
    unsupported = next((title for title, pattern in _UNSUPPORTED.items() if pattern.fullmatch(key)), None)
    if rq and rq["prefix"] in ("rq", "{rq}"):
        return LibraryQueue("rq", rq["name"], rq["prefix"])
    if bullmq and (library == "bullmq" or _is_like_bullmq(bullmq, contested=bool(unsupported or library))):
        if bullmq["state"] == "waiting":
            notes.changed(f"BullMQ has no key {key}, so KEDA saw no jobs there. QueueScaler reads the real keys.")
        return LibraryQueue("bullmq", bullmq["name"], bullmq["prefix"])
    if rq and library == "rq" and not unsupported:
        return LibraryQueue("rq", rq["name"], rq["prefix"])
    celery = None if unsupported else _CELERY.fullmatch(key)
    if celery and (library == "celery" or celery["name"] == "celery" or celery["step"]):
        _report_celery_options(celery, notes)
        return LibraryQueue("celery", celery["name"])
    if unsupported:
        reason = f"{label} reads {key}, which is named like a queue of {unsupported}. QueueScaler can't read those."
    else:
        reason = f"{label} reads {key}, which is not recognised as a key of BullMQ, Celery or RQ."
    raise NotConvertibleError(reason + _advice(key, bullmq=bool(bullmq), rq=bool(rq), unsupported=bool(unsupported)))


def check_holds_work(stream: str, label: str) -> None:
    """A job library's own stream is a log that no worker's group reads, so it would say nothing of the jobs."""
    if events := _BULLMQ_EVENTS.fullmatch(stream):
        raise NotConvertibleError(
            f"{label} reads {stream}, which is BullMQ's log of events, and holds no jobs. "
            f"Replace it with a trigger of type redis and the listName {events['queue']}:wait."
        )
    if stream.startswith("rq:results:"):
        raise NotConvertibleError(
            f"{label} reads {stream}, which is RQ's log of results, and holds no jobs. "
            "Replace it with a trigger of type redis and the listName rq:queue:NAME."
        )


def _is_like_bullmq(found: re.Match[str], *, contested: bool) -> bool:
    """Others have keys that end in :active or :delayed too."""
    if "bull" in found["prefix"].lower() or found["state"] in ("wait", "prioritized"):
        return True
    return found["state"] != "waiting" and not contested


def _report_celery_options(found: re.Match[str], notes: Notes) -> None:
    if (found["separator"] or "").startswith("\\"):
        notes.changed(f"KEDA took the backslashes in {found[0]} literally. QueueScaler reads the real keys.")
    if found["step"] and found["step"] not in CELERY_STEPS:
        notes.to_do("Copy the workers' priority_steps to redis.celery.prioritySteps. Only 0, 3, 6 and 9 are read.")
    if ":" in found["name"]:
        notes.to_do(
            f"Check that {found['name']} is a queue's name. If part of it is Celery's global_keyprefix, or its sep "
            "and a priority, move that to redis.celery.globalKeyPrefix, or to separator and prioritySteps."
        )


def _advice(key: str, *, bullmq: bool, rq: bool, unsupported: bool) -> str:
    if bullmq:
        return " If it is BullMQ's, say so with --library bullmq."
    if unsupported:
        return ""
    if rq:
        return " If it is RQ's, with a prefix of your own, say so with --library rq. Sidekiq is not supported."
    return (
        " If it is Celery's, say so with --library celery, or add a workload that runs it. "
        f"If it is the name of a queue of RQ, make the listName rq:queue:{key}. A plain list is not supported."
    )
