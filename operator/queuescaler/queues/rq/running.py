"""The jobs that run, and on which worker. No argument is read.

A lease's end is by its worker's clock, so it is never compared with Redis's. A job runs for as long as its worker's
hash lasts, which Redis expires by its own clock when the lease would end.
"""

import re
import time
from collections.abc import Mapping
from typing import NamedTuple

from queuescaler.queues.reader import PodNames
from queuescaler.queues.redis.connections import Client
from queuescaler.queues.rq.commands import fields, send, stamp
from queuescaler.queues.rq.snapshot import Snapshot, WorkerRecord
from queuescaler.scaling.sample import Held

LEASE_SECONDS = 90.0  # of a worker that renews it, on RQ's default settings
ENDLESS_LEASE_SECONDS = 400.0  # a SimpleWorker takes 420 for a job with no timeout

_FIELDS = ("status", "started_at", "last_heartbeat", "worker_name", "timeout")
_EXECUTION = re.compile(rb":[0-9a-f]{32}\Z")

DEAF_AFTER = 10.0  # seconds, since an idle worker may be sweeping the registries
LIST_EVERY = 30.0  # seconds, while a pod is suspected


class Lease(NamedTuple):
    queue: str
    job: bytes = b""
    holder: bytes = b""  # the worker's key, once it has begun
    started: float | None = None  # by the worker's clock, as is the next
    heartbeat: float | None = None
    seconds: float = LEASE_SECONDS
    is_final: bool = False  # it was taken for the whole job, as a SimpleWorker's is, and is never renewed
    is_endless: bool = False  # and the job may outlast it


class Running(NamedTuple):
    lease: Lease
    since: float  # by Redis's clock, as is the next
    renewed_at: float


async def read_leases(client: Client, prefix: str, snapshot: Snapshot) -> dict[bytes, Lease]:
    """RQ 2 puts an execution's id after the job's. In RQ 1, the job's own id may end like that."""
    members = {member: name for name, queue in snapshot.queues.items() for member in queue.leases}
    ids = list({job for member in members for job in (member, _EXECUTION.sub(b"", member))})
    replies = await send(client, [("HMGET", f"{prefix}:job:".encode() + job, *_FIELDS) for job in ids])
    hashes = {job: fields(reply, _FIELDS) for job, reply in zip(ids, replies, strict=True)}
    leases = {}
    for member, name in members.items():
        job = member if any(hashes[member].values()) else _EXECUTION.sub(b"", member)
        leases[member] = _lease(Lease(name, job), hashes[job], snapshot.queues[name].leases[member], prefix)
    return leases


def _lease(lease: Lease, found: Mapping[str, str], end: float, prefix: str) -> Lease:
    started, heartbeat = stamp(found["started_at"]), stamp(found["last_heartbeat"])
    if started is None or found["status"] == "queued":  # it is about to start, and any time is an earlier try's
        return lease
    heartbeat, timeout = max(started, heartbeat or started), found["timeout"]
    first_lease = end - started if heartbeat == started else 0
    is_endless = timeout == "-1" and first_lease > ENDLESS_LEASE_SECONDS
    is_final = is_endless or (timeout.isdecimal() and first_lease > float(timeout))
    holder = f"{prefix}:worker:{found['worker_name']}".encode() if found["worker_name"] else b""
    return Lease(lease.queue, lease.job, holder, started, heartbeat, end - heartbeat, is_final, is_endless)


def follow(
    before: Mapping[bytes, Running], leases: Mapping[bytes, Lease], snapshot: Snapshot, last: Snapshot | None
) -> tuple[dict[bytes, Running], dict[bytes, Running]]:
    """The jobs that run, and those that a dead worker has left."""
    running: dict[bytes, Running] = {}
    abandoned: dict[bytes, Running] = {}
    for member, lease in leases.items():
        job = _timed(lease, before.get(member), snapshot)
        (running if _is_alive(job, snapshot) else abandoned)[member] = job
    if any(queue.started > len(queue.leases) for queue in snapshot.queues.values()):
        return running, abandoned

    # A job can lose its lease and run on: Redis lost it, or a worker with another clock took it for expired.
    holders = {job.lease.holder for job in running.values()}
    unleased = {job.lease.holder: (member, job) for member, job in before.items() if member not in leases}
    for key, worker in snapshot.workers.items():
        was = last.workers.get(key) if last else None
        if key in holders or not (was and was.busy and worker.busy and worker.ended <= was.ended):
            continue
        if key in unleased:
            member, job = unleased[key]
            if worker.alive or (worker.lost and snapshot.now - worker.seen_at < job.lease.seconds):
                running[member] = job._replace(renewed_at=worker.seen_at)
        elif worker.alive and worker.queues and worker.queues <= snapshot.queues.keys():
            running[key] = Running(Lease(min(worker.queues), holder=key), snapshot.before, snapshot.now)
    return running, abandoned


def _timed(lease: Lease, was: Running | None, snapshot: Snapshot) -> Running:
    """A new heartbeat came since the last look, and the worker's clock says how long after the start."""
    now = snapshot.now
    if was and (lease == was.lease or not lease.holder):
        return was
    if lease.started is None or lease.heartbeat is None:
        return Running(lease, now, now)
    since = max(snapshot.before, min(lease.heartbeat, now)) - (lease.heartbeat - lease.started)
    agrees = was and was.lease.started == lease.started and abs(since - was.since) <= now - snapshot.before
    return Running(lease, was.since if was and agrees else since, now)


def _is_alive(job: Running, snapshot: Snapshot) -> bool:
    lease = job.lease
    if not (worker := snapshot.workers.get(lease.holder)):
        return snapshot.now - job.renewed_at < max(lease.seconds, LEASE_SECONDS)
    if (stamp(worker.birth) or 0) > (lease.started or 0):  # another has taken its name
        return False
    return worker.alive or (lease.is_endless and not worker.birth)


def as_held(job: Running, snapshot: Snapshot) -> Held:
    """Silence says nothing against a worker that is not meant to renew."""
    consumer = snapshot.workers.get(job.lease.holder, WorkerRecord()).consumer
    silent = 0 if job.lease.is_final else max(0, snapshot.now - job.renewed_at)
    return Held(consumer, max(0, snapshot.now - job.since), 1, silent if job.lease.holder else None)


class DeafPods:
    """Pods whose workers are idle and take nothing, as after a lost connection.

    An idle worker takes a job at once. But one that was killed looks idle for minutes, so only the list of pods makes
    it certain.
    """

    def __init__(self, pods: PodNames | None) -> None:
        self._pods = pods
        self._since: dict[bytes, tuple[float, float]] = {}  # by Redis's clock, and by ours

    def count(self, last: Snapshot | None, snapshot: Snapshot) -> int:
        if not (pods := self._pods) or not last or last.suspended or snapshot.suspended:
            self._since = {}
            return 0
        untouched = {name for name, queue in snapshot.queues.items() if set(queue.head) & set(last.queues[name].head)}
        alive = {key: worker for key, worker in snapshot.workers.items() if worker.alive}
        self._since = {
            key: self._since.get(key, (snapshot.now, time.monotonic()))
            for key, worker in alive.items()
            if not worker.busy and worker.queues & untouched and last.workers.get(key, worker).ended == worker.ended
        }
        idle = {key: ours for key, (since, ours) in self._since.items() if snapshot.now - since >= DEAF_AFTER}
        hosts = {key: worker.consumer.partition("#")[0] for key, worker in alive.items()}
        suspects = {hosts[key] for key in idle} - {host for key, host in hosts.items() if key not in idle}
        confirmed = {hosts[key] for key in idle if idle[key] <= pods.listed_at}.intersection(suspects, pods.names)
        pods.wanted_since = max([pods.wanted_since, *idle.values()])
        if confirmed and time.monotonic() - pods.listed_at > LIST_EVERY:
            pods.wanted_since = time.monotonic()
        return len(confirmed)
