"""Who holds each active job, and for how long it has."""

from collections.abc import Mapping
from typing import NamedTuple

from queuescaler.queues.bullmq.events import Events
from queuescaler.queues.bullmq.keys import Command, Keys, fields, ids, number
from queuescaler.queues.bullmq.snapshot import Snapshot
from queuescaler.queues.redis.replies import expect, optional
from queuescaler.scaling.sample import Held

LOCK_SECONDS = 30.0  # BullMQ's default. A longer lock looks newly renewed until it has this much left.
ABANDONED = 1e9  # seconds without renewal: longer than any pod has lived, so none is kept for the job's sake
MAX_NAME_BYTES = 253  # as long as a pod's name can be
WORKER_ID_BYTES = 8  # of a lock's token, which is the worker's UUID, a colon and a serial number


class Start(NamedTuple):
    time: float  # by Redis's clock
    processed_on: float | None  # by the worker's. It tells one attempt from the next.


async def held_jobs(
    keys: Keys, snapshot: Snapshot, known: Mapping[bytes, Start], events: Events, earliest: float
) -> tuple[tuple[Held, ...], dict[bytes, Start]]:
    """`known` is what the last call returned. No other job was begun before `earliest`."""
    jobs = snapshot.oldest_active
    if not jobs:
        return (), {}
    commands: list[Command] = []
    for job in jobs:
        commands += [("HMGET", job, "processedOn", "pb"), ("GET", job + b":lock"), ("PTTL", job + b":lock")]
    *replies, active_now = await keys.read([*commands, ("LRANGE", "active", -len(jobs), -1)])
    still_active = set(ids(active_now))
    logged = {event.job: event.time for event in events.entries if event.name == b"active"}

    rows, starts = [], {}
    for job, job_fields, lock, lock_ms in zip(jobs, replies[::3], replies[1::3], replies[2::3], strict=True):
        stamp, name = fields(job_fields, 2)
        processed_on, before = number(stamp), known.get(job)
        if job in logged:
            begun = logged[job]
        elif before and before.processed_on == processed_on:
            begun = before.time
        else:
            begun = snapshot.now if processed_on is None else max(earliest, processed_on / 1000)
        starts[job] = Start(min(begun, snapshot.now), processed_on)
        seconds = snapshot.now - starts[job].time
        if token := optional(lock, bytes):
            rows.append(Held(_consumer(name, token), seconds, 1, _renewed(expect(lock_ms, int), seconds)))
        else:  # its worker has died, or has finished it since the snapshot, or (in Bull) is about to lock it
            rows.append(Held("", seconds, 1, ABANDONED if job in still_active and seconds else None))
    if rest := snapshot.active - len(jobs):  # they are no older, and any pod may have one
        rows.append(Held("", rows[-1].seconds, rest))
    return tuple(rows), starts


def _consumer(name: bytes | None, token: bytes) -> str:
    """The id tells apart workers that share a name. With no pod's name in it, the job protects every pod."""
    worker = token[:WORKER_ID_BYTES]
    return (name[:MAX_NAME_BYTES] + b":" + worker if name else worker).decode(errors="replace")


def _renewed(lock_ms: int, held_seconds: float) -> float | None:
    if not 0 <= lock_ms < 2**63:
        return None
    seconds = max(0.0, LOCK_SECONDS - lock_ms / 1000)
    return seconds if seconds < held_seconds - 1 else None  # or else it is the lock that came with the job
