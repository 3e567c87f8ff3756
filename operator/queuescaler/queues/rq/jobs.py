"""The times and the workers of the jobs that run or are next, from their hashes. No argument is read."""

from collections.abc import Mapping
from typing import NamedTuple

from queuescaler.queues.redis.connections import Client
from queuescaler.queues.redis.pipeline import Command
from queuescaler.queues.rq.commands import age, fields, send
from queuescaler.queues.rq.snapshot import Snapshot
from queuescaler.scaling.sample import Held

MIN_RENEWAL_SECONDS = 1.0  # a heartbeat that comes sooner is part of the job's start

_RUNNING_FIELDS = ("status", "started_at", "last_heartbeat", "worker_name")
_WAITING_FIELDS = ("enqueued_at",)


class Jobs(NamedTuple):
    oldest_age: float | None
    held: tuple[Held, ...]


async def read_jobs(client: Client, prefix: str, snapshot: Snapshot) -> dict[str, Jobs]:
    job_key = f"{prefix}:job:".encode()
    commands: list[Command] = []
    for queue in snapshot.queues.values():
        commands += [("HMGET", job_key + job, *_WAITING_FIELDS) for job in queue.head]
        commands += [("HMGET", job_key + each.partition(b":")[0], *_RUNNING_FIELDS) for each in queue.executions]
    replies = await send(client, commands)

    found = {}
    for name, queue in snapshot.queues.items():
        ages = [age(fields(next(replies), _WAITING_FIELDS)["enqueued_at"], snapshot.now) for _ in queue.head]
        held = [_held(fields(next(replies), _RUNNING_FIELDS), prefix, snapshot) for _ in queue.executions]
        if unlisted := max(0, queue.running - len(held)):
            held.append(Held("", max((each.seconds for each in held), default=0), unlisted))
        held.sort(key=lambda each: each.seconds, reverse=True)
        found[name] = Jobs(max((each for each in ages if each is not None), default=None), tuple(held))
    return found


def _held(job: Mapping[str, str], prefix: str, snapshot: Snapshot) -> Held:
    seconds = age(job["started_at"], snapshot.now)
    if seconds is None or job["status"] == "queued":  # it is about to start, and any time is an earlier try's
        return Held("", 0, 1)
    worker = snapshot.workers.get(f"{prefix}:worker:{job['worker_name']}".encode())
    silent = age(job["last_heartbeat"], snapshot.now)
    renewed = silent if silent is not None and seconds - silent >= MIN_RENEWAL_SECONDS else None
    return Held(worker.consumer if worker else "", seconds, 1, renewed)
