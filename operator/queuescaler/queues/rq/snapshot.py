"""One look at RQ's queues and workers. It is one pipeline, so that a job is seldom missed on its way between keys."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from queuescaler.queues.delayed import GRACE_SECONDS
from queuescaler.queues.redis.connections import Client
from queuescaler.queues.redis.pipeline import Command
from queuescaler.queues.rq.commands import age, count, fields, members, send

MAX_WORKERS = 1000  # to read, and also the running jobs to list for each queue
HEAD = 4  # waiting jobs whose age is read, since at_front puts new ones before the oldest
KEPT_FOR_SECONDS = 10.0  # a result that expires sooner may be swept before the next look

_COUNTERS = ("successful_job_count", "failed_job_count")
_WORKER_FIELDS = (*_COUNTERS, "birth", "death", "hostname", "pid", "queues")


class Worker(NamedTuple):
    birth: str  # tells two lives under one name apart
    age: float
    alive: bool
    ended: int  # jobs, of all its queues
    consumer: str
    queues: frozenset[str]


class Queue(NamedTuple):
    results_as_before: int  # in the finished and failed registries, counted as at the last look
    results: int  # and counted as the next look will
    running: int
    abandoned: int  # their leases have run out
    executions: list[bytes]  # the running jobs: ID, or ID:EXECUTION
    length: int
    head: list[bytes]
    overdue: int
    scheduled: int
    has_scheduler: bool
    workers: list[bytes]


class Snapshot(NamedTuple):
    now: float
    workers: dict[bytes, Worker]  # by key; those that were asked for and have a hash
    queues: dict[str, Queue]
    suspended: bool
    has_keys: bool
    registered: list[bytes]  # the keys of the queues' workers
    too_many_workers: bool


async def take(
    client: Client, prefix: str, names: Sequence[str], worker_keys: Sequence[bytes], now: float, before: float
) -> Snapshot:
    """Keys are read against a job's direction of travel, so one that moves meanwhile is never counted twice."""
    commands: list[Command] = [("HMGET", key, *_WORKER_FIELDS) for key in worker_keys]
    for name in names:
        commands += _commands_for(prefix, name, now, before)
    commands += [("EXISTS", f"{prefix}:{key}") for key in ("suspended", "queues", "workers")]
    replies = await send(client, commands)

    hashes = {key: fields(next(replies), _WORKER_FIELDS) for key in worker_keys}
    queues = {name: _queue(replies) for name in names}
    suspended, *signs = (count(reply) > 0 for reply in replies)
    ours = f"{prefix}:worker:".encode()
    registered = sorted({key for queue in queues.values() for key in queue.workers if key.startswith(ours)})
    return Snapshot(
        now,
        {key: _worker(found, now) for key, found in hashes.items() if any(found.values())},
        queues,
        suspended,
        suspended or any(signs) or any(any(queue) for queue in queues.values()),
        registered[:MAX_WORKERS],
        too_many_workers=len(registered) > MAX_WORKERS,
    )


def _commands_for(prefix: str, name: str, now: float, before: float) -> list[Command]:
    return [
        *(
            ("ZCOUNT", f"{prefix}:{registry}:{name}", time + KEPT_FOR_SECONDS, "+inf")
            for time in (before, now)
            for registry in ("finished", "failed")
        ),
        ("ZCOUNT", f"{prefix}:wip:{name}", now, "+inf"),
        ("ZCOUNT", f"{prefix}:wip:{name}", "-inf", f"({now}"),
        ("ZRANGE", f"{prefix}:wip:{name}", now, "+inf", "BYSCORE", "LIMIT", 0, MAX_WORKERS),
        ("LLEN", f"{prefix}:queue:{name}"),
        ("LRANGE", f"{prefix}:queue:{name}", 0, HEAD - 1),
        ("ZCOUNT", f"{prefix}:scheduled:{name}", "-inf", now - GRACE_SECONDS),
        ("ZCOUNT", f"{prefix}:scheduled:{name}", "-inf", "+inf"),
        ("EXISTS", f"{prefix}:scheduler-lock:{name}"),
        ("SRANDMEMBER", f"{prefix}:workers:{name}", MAX_WORKERS + 1),  # all of them, unless there are more
    ]


def _queue(replies: Iterator[object]) -> Queue:
    return Queue(
        results_as_before=count(next(replies)) + count(next(replies)),
        results=count(next(replies)) + count(next(replies)),
        running=count(next(replies)),
        abandoned=count(next(replies)),
        executions=members(next(replies), MAX_WORKERS),
        length=count(next(replies)),
        head=members(next(replies), HEAD),
        overdue=count(next(replies)),
        scheduled=count(next(replies)),
        has_scheduler=count(next(replies)) > 0,
        workers=members(next(replies), MAX_WORKERS + 1),
    )


def _worker(found: Mapping[str, str], now: float) -> Worker:
    return Worker(
        birth=found["birth"],
        age=age(found["birth"], now) or 0,
        alive=not found["death"],
        ended=sum(int(found[name]) for name in _COUNTERS if found[name].isdecimal() and len(found[name]) < 19),
        consumer=f"{found['hostname'][:253]}#{found['pid'][:10]}" if found["hostname"] else "",
        queues=frozenset(found["queues"].split(",")) - {""},
    )
