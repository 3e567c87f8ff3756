"""One look at RQ's queues and workers. It is one pipeline, so that a job is seldom missed on its way between keys."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from queuescaler.queues.delayed import GRACE_SECONDS
from queuescaler.queues.redis.connections import Client
from queuescaler.queues.redis.pipeline import Command
from queuescaler.queues.rq.commands import count, fields, members, scored, send, stamp

MAX_WORKERS = 1000  # to read, and also the running jobs to list for each queue
HEAD = 500  # waiting jobs that are followed by their ids, and as many overdue ones
ALL_HEADS = 2000  # of a reader's queues together
KEPT_FOR_SECONDS = 10.0  # a result that expires sooner may be swept before the next look

_COUNTERS = ("successful_job_count", "failed_job_count")
_WORKER_FIELDS = (*_COUNTERS, "birth", "death", "hostname", "pid", "queues", "state", "last_heartbeat")


class WorkerRecord(NamedTuple):
    birth: str = ""  # tells two lives under one name apart
    born_at: float = 0.0  # by Redis's clock, as is the next
    seen_at: float = -math.inf  # when it last had a hash
    alive: bool = False  # it has one now, with no death in it. Redis expires the hash of a worker that falls silent
    lost: bool = False  # its hash went together with its place in the workers' set, so it may well live
    busy: bool = False
    ended: int = 0  # jobs, of all its queues
    failed: int = 0
    consumer: str = ""
    queues: frozenset[str] = frozenset()


class Results(NamedTuple):
    finished: int
    failed: int


class QueueKeys(NamedTuple):
    results_as_before: Results  # counted as at the last look
    results: Results  # and as the next look will
    started: int
    leases: dict[bytes, float]  # of those, ID or ID:EXECUTION, with an end that is by the worker's clock
    length: int
    head: list[bytes]
    overdue: int
    due: dict[bytes, float]  # the first of those
    scheduled: int
    has_scheduler: bool
    workers: list[bytes]

    @property
    def has_keys(self) -> bool:
        return any((*self.results, self.started, self.length, self.scheduled, self.has_scheduler, self.workers))


class Snapshot(NamedTuple):
    now: float
    before: float  # the time of the last look
    workers: dict[bytes, WorkerRecord]  # by key; all that were asked for
    queues: dict[str, QueueKeys]
    suspended: bool
    has_keys: bool
    registered: list[bytes]  # the keys of the queues' workers
    too_many_workers: bool


async def take(
    client: Client,
    prefix: str,
    names: Sequence[str],
    worker_keys: Sequence[bytes],
    now: float,
    last: Snapshot | None,
    room: int,
) -> Snapshot:
    """Keys are read against a job's direction of travel, so one that moves meanwhile is never counted twice.

    The queues share `room` for the waiting jobs that are followed by their ids.
    """
    head = max(1, min(HEAD, min(room, ALL_HEADS) // len(names)))
    before, known = (min(last.now, now), last.workers) if last else (-math.inf, {})
    commands: list[Command] = [("HMGET", key, *_WORKER_FIELDS) for key in worker_keys]
    for name in names:
        commands += _commands_for(prefix, name, now, before, head)
    commands += [("EXISTS", f"{prefix}:{key}") for key in ("suspended", "queues", "workers")]
    replies = await send(client, commands)

    hashes = {key: fields(next(replies), _WORKER_FIELDS) for key in worker_keys}
    queues = {name: _queue(replies) for name in names}
    suspended, *signs = (count(reply) > 0 for reply in replies)
    ours = f"{prefix}:worker:".encode()
    registered = {key for queue in queues.values() for key in queue.workers if key.startswith(ours)}
    workers = {
        key: _worker(found, known.get(key, WorkerRecord()), now, before, registered=key in registered)
        for key, found in hashes.items()
    }
    has_keys = suspended or any(signs) or any(queue.has_keys for queue in queues.values())
    listed = sorted(registered)[:MAX_WORKERS]
    return Snapshot(now, before, workers, queues, suspended, has_keys, listed, len(registered) > MAX_WORKERS)


def _commands_for(prefix: str, name: str, now: float, before: float, head: int) -> list[Command]:
    started, scheduled = f"{prefix}:wip:{name}", f"{prefix}:scheduled:{name}"
    return [
        *(
            ("ZCOUNT", f"{prefix}:{registry}:{name}", time + KEPT_FOR_SECONDS, "+inf")
            for time in (before, now)
            for registry in ("finished", "failed")
        ),
        ("ZCOUNT", started, "-inf", "+inf"),
        ("ZRANGE", started, -MAX_WORKERS, -1, "WITHSCORES"),
        ("LLEN", f"{prefix}:queue:{name}"),
        ("LRANGE", f"{prefix}:queue:{name}", 0, head - 1),
        ("ZCOUNT", scheduled, "-inf", now - GRACE_SECONDS),
        ("ZRANGE", scheduled, "-inf", now - GRACE_SECONDS, "BYSCORE", "LIMIT", 0, head, "WITHSCORES"),
        ("ZCOUNT", scheduled, "-inf", "+inf"),
        ("EXISTS", f"{prefix}:scheduler-lock:{name}"),
        ("SRANDMEMBER", f"{prefix}:workers:{name}", MAX_WORKERS + 1),  # all of them, unless there are more
    ]


def _queue(replies: Iterator[object]) -> QueueKeys:
    return QueueKeys(
        results_as_before=Results(count(next(replies)), count(next(replies))),
        results=Results(count(next(replies)), count(next(replies))),
        started=count(next(replies)),
        leases=scored(next(replies)),
        length=count(next(replies)),
        head=members(next(replies), HEAD),
        overdue=count(next(replies)),
        due=scored(next(replies)),
        scheduled=count(next(replies)),
        has_scheduler=count(next(replies)) > 0,
        workers=members(next(replies), MAX_WORKERS + 1),
    )


def _worker(
    found: Mapping[str, str], was: WorkerRecord, now: float, before: float, *, registered: bool
) -> WorkerRecord:
    """A worker says who it is only when it starts. If Redis loses that, what it said before still holds."""
    if not any(found.values()):
        return was._replace(birth="", alive=False, lost=was.lost or (was.alive and not registered), ended=0, failed=0)
    succeeded, failed = (int(found[n]) if found[n].isdecimal() and len(found[n]) < 19 else 0 for n in _COUNTERS)
    is_new = was.seen_at < 0 or found["birth"] not in ("", was.birth)
    return WorkerRecord(
        birth=found["birth"],
        born_at=max(before, min(stamp(found["birth"]) or now, now)) if is_new else was.born_at,
        seen_at=now,
        alive=not found["death"],
        busy=found["state"] == "busy" if found["state"] else was.busy,
        ended=succeeded + failed,
        failed=failed,
        consumer=f"{found['hostname'][:253]}#{found['pid'][:10]}" if found["hostname"] else was.consumer,
        queues=frozenset(found["queues"].split(",")) - {""} or was.queues,
    )
