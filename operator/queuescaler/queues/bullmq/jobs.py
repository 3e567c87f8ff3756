"""What a job's own hash says of it. Its data is never asked for."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from queuescaler.queues.bullmq.keys import Command, Keys, count, fields, number

FIELDS = "timestamp", "opts", "processedOn", "finishedOn", "atm", "attemptsMade", "deid"


class Job(NamedTuple):
    ready: float | None  # by its producer's clock. A retry and a flow's parent don't record it.
    delayed: bool
    attempts: int | None  # that have ended; None if the job has been removed
    unique: bool  # it has an id of its own or is deduplicated, so an add like it may be refused
    fleeting: bool  # it may be removed as soon as it ends


async def look_up(keys: Keys, jobs: Collection[bytes]) -> dict[bytes, Job]:
    commands: list[Command] = []
    for job in jobs:
        commands += [("HMGET", job, *FIELDS), ("EXISTS", job + b":processed"), ("EXISTS", job + b":lock")]
    replies = await keys.read(commands)
    return dict(zip(jobs, map(_job, replies[::3], replies[1::3], replies[2::3]), strict=True))


def _job(reply: object, had_children: object, locked: object) -> Job:
    timestamp, text, last_begun, ended, attempts, attempts_in_4, deduplication = fields(reply, len(FIELDS))
    again = last_begun and not (ended or count(locked))  # or else a worker has taken it since the snapshot
    created, options = number(timestamp), _options(text)
    delay = number(str(options.get("delay")).encode()) or 0  # the job's own field is set to 0 when it falls due
    return Job(
        ready=None if created is None or again or count(had_children) else (created + delay) / 1000,
        delayed=bool(delay),
        attempts=None if timestamp is None else int(number(attempts or attempts_in_4) or 0),
        unique=bool(deduplication or options.get("jobId")),
        fleeting=bool(options.get("removeOnComplete") or options.get("removeOnFail")),
    )


def _options(text: bytes | None) -> dict[str, Any]:
    try:
        options = json.loads(text or b"{}")
    except (ValueError, RecursionError):
        return {}
    return options if isinstance(options, dict) else {}
