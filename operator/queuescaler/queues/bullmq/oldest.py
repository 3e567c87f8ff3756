"""When the oldest waiting job arrived. Only the first in each line is looked at."""

import json
from typing import NamedTuple

from queuescaler.queues.bullmq.keys import Command, Keys, count, fields, ids, number
from queuescaler.queues.bullmq.snapshot import Snapshot
from queuescaler.queues.redis.replies import malformed, pair

MAX_PRIORITIES = 8  # that are looked at: the lowest, and the rest from the highest down
SCORES_PER_PRIORITY = 2**32  # the low bits number the jobs in order of arrival


class _Prioritized(NamedTuple):
    id: bytes
    priority: int


async def first_arrivals(keys: Keys, snapshot: Snapshot, if_in_order: float) -> list[float]:
    """`if_in_order` stands in for a job that does not record when it became ready."""
    jobs = [snapshot.next_plain] if snapshot.next_plain else []
    if snapshot.prioritized:
        jobs += await _first_of_each_priority(keys)
    commands: list[Command] = []
    for job in jobs:
        commands += [("HMGET", job, "timestamp", "opts", "processedOn"), ("EXISTS", job + b":processed")]
    replies = await keys.read(commands)

    arrivals = []
    for job_fields, had_children in zip(replies[::2], replies[1::2], strict=True):
        timestamp, options, last_begun = fields(job_fields, 3)
        created = number(timestamp)
        due = None if created is None else (created + _delay(options)) / 1000
        # In turn: it has just been removed, it was promoted early, it is a retry, or it is a flow's parent.
        if due is None or due > snapshot.now or last_begun or count(had_children):
            due = if_in_order
        arrivals.append(due)
    return arrivals


def _delay(options: bytes | None) -> float:
    """In milliseconds. The job's own field `delay` is set to 0 when it falls due."""
    try:
        return number(str(json.loads(options or b"{}")["delay"]).encode()) or 0
    except (ValueError, LookupError, TypeError, RecursionError):
        return 0


async def _first_of_each_priority(keys: Keys) -> list[bytes]:
    highest, last = map(_job, await keys.read([_first_from(0), ("ZRANGE", "prioritized", -1, -1, "WITHSCORES")]))
    if not highest or not last:
        return []
    found = [highest]
    while found[-1].priority < last.priority and len(found) < MAX_PRIORITIES:
        priority = found[-1].priority + 1 if len(found) < MAX_PRIORITIES - 1 else last.priority
        if not (job := _job(*await keys.read([_first_from(priority)]))):
            break
        found.append(job)
    return [job.id for job in found]


def _first_from(priority: int) -> Command:
    return "ZRANGE", "prioritized", priority * SCORES_PER_PRIORITY, "+inf", "BYSCORE", "LIMIT", 0, 1, "WITHSCORES"


def _job(reply: object) -> _Prioritized | None:
    if not (found := ids(reply)):
        return None
    job, score = pair(found)
    if (value := number(score)) is None:
        raise malformed()
    return _Prioritized(job, int(value) // SCORES_PER_PRIORITY)
