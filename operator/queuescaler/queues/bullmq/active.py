"""Who holds each active job, and for how long it has."""

from queuescaler.queues.bullmq.keys import Command, Keys, fields, ids, number
from queuescaler.queues.bullmq.snapshot import Snapshot
from queuescaler.queues.redis.replies import expect, optional
from queuescaler.scaling.sample import Held

LOCK_SECONDS = 30.0  # BullMQ's default. A longer lock looks newly renewed until it has this much left.
ABANDONED = 1e9  # seconds without renewal: longer than any pod has lived, so none is kept for the job's sake
MAX_NAME_BYTES = 253  # as long as a pod's name can be
WORKER_ID_BYTES = 8  # of a lock's token, which is the worker's UUID, a colon and a serial number


async def held_jobs(keys: Keys, snapshot: Snapshot) -> tuple[Held, ...]:
    jobs = snapshot.oldest_active
    if not jobs:
        return ()
    commands: list[Command] = []
    for job in jobs:
        commands += [("HMGET", job, "processedOn", "pb"), ("GET", job + b":lock"), ("PTTL", job + b":lock")]
    *replies, active_now = await keys.read([*commands, ("LRANGE", "active", -len(jobs), -1)])
    still_active = set(ids(active_now))

    rows = []
    for job, job_fields, lock, lock_ms in zip(jobs, replies[::3], replies[1::3], replies[2::3], strict=True):
        processed_on, name = fields(job_fields, 2)
        begun = number(processed_on)
        seconds = 0.0 if begun is None else max(0.0, snapshot.now - begun / 1000)
        if token := optional(lock, bytes):
            rows.append(Held(_consumer(name, token), seconds, 1, _renewed(expect(lock_ms, int), seconds)))
        else:  # its worker has died, or else has finished it since the snapshot
            rows.append(Held("", seconds, 1, ABANDONED if job in still_active else None))
    if rest := snapshot.active - len(jobs):  # they are no older, and any pod may have one
        rows.append(Held("", rows[-1].seconds, rest))
    return tuple(rows)


def _consumer(name: bytes | None, token: bytes) -> str:
    """The id tells apart workers that share a name. With no pod's name in it, the job protects every pod."""
    worker = token[:WORKER_ID_BYTES]
    return (name[:MAX_NAME_BYTES] + b":" + worker if name else worker).decode(errors="replace")


def _renewed(lock_ms: int, held_seconds: float) -> float | None:
    if not 0 <= lock_ms < 2**63:
        return None
    seconds = max(0.0, LOCK_SECONDS - lock_ms / 1000)
    return seconds if seconds < held_seconds - 1 else None  # or else it is the lock that came with the job
