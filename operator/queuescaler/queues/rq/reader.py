"""One reading of all the RQ queues that feed a workload."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from queuescaler.queues.delayed import read_delayed
from queuescaler.queues.reader import PodNames, Quota, never_seen, total_of
from queuescaler.queues.redis.connections import Client
from queuescaler.queues.redis.errors import explained
from queuescaler.queues.redis.replies import pair
from queuescaler.queues.rq import completions, running
from queuescaler.queues.rq.backlog import Backlog
from queuescaler.queues.rq.commands import count
from queuescaler.queues.rq.completions import Completions, Totals
from queuescaler.queues.rq.running import LEASE_SECONDS, DeafPods, Lease, Running
from queuescaler.queues.rq.snapshot import MAX_WORKERS, Snapshot, take
from queuescaler.resource.queues import Rq
from queuescaler.scaling.sample import Effect, Held, Problem, Reading, Remark, Share, UnmeasurableError, Upcoming

SCHEDULER_STARTS_WITHIN = 5.0  # seconds of its worker
SCHEDULER_MOVES_WITHIN = 10.0  # seconds; it looks every second
IDLE_WORKER_WRITES_WITHIN = 480.0  # seconds, on RQ's default settings

_SUSPENDED = Remark("Suspended", "RQ is suspended, so no pod is added for its jobs. Run `rq resume`.")
_KEYS_LOST = Remark(
    "KeysLost",
    "Redis has lost the keys of RQ's workers, so their jobs can't be counted until they write.",
    Effect.HOLDS,
)
_TOO_MANY_WORKERS = Remark(
    "TooManyWorkers", f"Only {MAX_WORKERS} of RQ's workers are read, so its rates are too low.", Effect.HOLDS
)


class RqReader:
    improving = False

    def __init__(self, rq: Rq, pods: PodNames | None = None, quota: Quota | None = None) -> None:
        self._prefix, self._names, self._deaf = rq.key_prefix, rq.names, DeafPods(pods)
        self._epoch, self._never_seen = -1, set(rq.names)
        self._quota = (quota or Quota()).join(self)
        self.start_over()

    def start_over(self) -> None:
        self._epoch += 1
        self._last: Snapshot | None = None
        self._has_seen_keys = False
        self._ended = Completions.none()
        self._running: dict[bytes, Running] = {}
        self._abandoned: dict[bytes, Running] = {}
        self._backlogs = dict.fromkeys(self._names, Backlog())
        self._totals = dict.fromkeys(self._names, Totals())
        self._left_out: dict[str, bool] = {}
        self._unmoved_since: dict[str, float] = {}  # jobs have been overdue since then, with a scheduler there

    async def aclose(self) -> None:
        self._quota.leave(self)

    async def read(self, client: Client) -> Reading:
        last, (snapshot, leases) = self._last, await self._look(client)
        self._has_seen_keys |= snapshot.has_keys
        if not self._has_seen_keys:
            self._last = snapshot  # whatever comes is newer than this, whatever its stamp says
            message = f"No RQ queue or worker has a key that begins with {self._prefix + ':'!r} in this database."
            raise UnmeasurableError(Problem.STREAM_MISSING, message)
        ended = completions.between(last, snapshot, self._ended) if last else Completions.none()
        jobs, abandoned = running.follow(self._running | self._abandoned, leases, snapshot, last)
        begun = Counter(ended.jobs)
        begun.update(job.lease.queue for job in jobs.values())
        begun.subtract(job.lease.queue for member, job in self._running.items() if member not in abandoned)
        backlogs, upcoming, ids = {}, {}, {job.lease.job for job in jobs.values()}
        for name, queue in snapshot.queues.items():
            hashes = await self._backlogs[name].read_jobs(client, self._prefix, queue, ended.jobs[name] + queue.started)
            backlogs[name] = self._backlogs[name].follow(snapshot, queue, hashes, ids, begun[name] if last else 0)
            if queue.scheduled:
                key = f"{self._prefix}:scheduled:{name}"
                upcoming[name] = (await read_delayed(client, key, snapshot.now, 1)).upcoming

        # Nothing is changed before here, so a reading that fails half way loses no count.
        self._last, self._ended, self._backlogs = snapshot, ended, backlogs
        self._running, self._abandoned = jobs, abandoned
        self._quota.use(self, len(jobs) + sum(len(each.head) + len(each.due) for each in backlogs.values()))
        self._note_what_is_left_out(snapshot)
        self._never_seen -= {name for name, queue in snapshot.queues.items() if queue.has_keys or ended.jobs[name]}
        shares = [Share(name, "", self._reading(name, snapshot, upcoming.get(name, ()))) for name in self._names]
        return replace(total_of(shares, self._epoch), deaf=self._deaf.count(last, snapshot))

    async def _look(self, client: Client) -> tuple[Snapshot, dict[bytes, Lease]]:
        """A worker registers only when it starts, so one that Redis has forgotten is found by memory or by its job."""
        with explained("TIME"):
            reply = await client.time()
        seconds, microseconds = map(count, pair(reply))
        now, keys = seconds + microseconds / 1e6, self._known_workers()
        for _ in range(2):
            snapshot = await take(client, self._prefix, self._names, keys, now, self._last, self._quota.room(self))
            leases = await running.read_leases(client, self._prefix, snapshot)
            holders = (lease.holder for lease in leases.values() if lease.holder)
            if not (new := {*snapshot.registered, *holders}.difference(keys)):
                break
            keys = [*keys, *new]
        return snapshot, leases

    def _known_workers(self) -> list[bytes]:
        """The last look's workers are read also if they have stopped since, which gives their final counts."""
        if not (last := self._last):
            return []
        holders = [job.lease.holder for job in (self._running | self._abandoned).values() if job.lease.holder]
        recent = last.now - IDLE_WORKER_WRITES_WITHIN
        others = [key for key, each in last.workers.items() if each.alive or (each.lost and each.seen_at > recent)]
        return list(dict.fromkeys([*last.registered, *holders, *others]))[:MAX_WORKERS]

    def _note_what_is_left_out(self, snapshot: Snapshot) -> None:
        """Jobs that stop counting, or count again, have neither begun nor arrived. So the totals begin anew."""
        unmoved = (name for name, queue in snapshot.queues.items() if queue.overdue and queue.has_scheduler)
        self._unmoved_since = {name: self._unmoved_since.get(name, snapshot.now) for name in unmoved}
        left_out = {
            name: snapshot.suspended
            or bool(queue.overdue and _lacks_a_scheduler(name, snapshot))
            or snapshot.now - self._unmoved_since.get(name, snapshot.now) > SCHEDULER_MOVES_WITHIN
            for name, queue in snapshot.queues.items()
        }
        changed = [name for name, was in self._left_out.items() if was != left_out[name]]
        for name in changed:
            self._totals[name] = Totals(completed=self._totals[name].completed, failed=self._totals[name].failed)
        self._epoch, self._left_out = self._epoch + bool(changed), left_out

    def _reading(self, name: str, snapshot: Snapshot, upcoming: tuple[Upcoming, ...]) -> Reading:
        queue, backlog, no_scheduler = snapshot.queues[name], self._backlogs[name], _lacks_a_scheduler(name, snapshot)
        length = 0 if snapshot.suspended else queue.length
        overdue = 0 if self._left_out[name] else queue.overdue
        held = [running.as_held(job, snapshot) for job in self._running.values() if job.lease.queue == name]
        if (unlisted := queue.started - len(queue.leases)) > 0:
            held.append(Held("", max((each.seconds for each in held), default=0), unlisted))
        in_flight = sum(each.entries for each in held)
        workers = max(len(queue.workers), sum(each.alive for each in snapshot.workers.values()))
        totals = self._totals[name] = self._totals[name].follow(
            self._ended.jobs[name], self._ended.failed[name], length + overdue + in_flight, workers
        )
        remarks = tuple(self._remarks(name, snapshot, stranded=no_scheduler and bool(queue.overdue or upcoming)))
        return Reading(
            waiting=length + overdue,
            in_flight=in_flight,
            oldest_age=backlog.oldest_age(snapshot.now, listed=length > 0, due=overdue > 0),
            arrived=totals.arrived,
            completed=totals.completed,
            failed=totals.failed,
            epoch=self._epoch,
            held=tuple(sorted(held, key=lambda each: each.seconds, reverse=True)),
            estimated=name in self._ended.guessed or snapshot.too_many_workers,
            in_order=backlog.in_order,
            upcoming=() if snapshot.suspended or no_scheduler else upcoming,
            remarks=remarks,
            begun=backlog.begun,
            blind=length + overdue < queue.length + queue.overdue or _KEYS_LOST in remarks,
        )

    def _remarks(self, name: str, snapshot: Snapshot, *, stranded: bool) -> Iterator[Remark]:
        if snapshot.suspended:
            yield _SUSPENDED
            return
        if any(each.lost and snapshot.now - each.seen_at < LEASE_SECONDS for each in snapshot.workers.values()):
            yield _KEYS_LOST
        if stranded:
            message = (
                f"No scheduler moves the scheduled jobs of {name!r} to their queue, so no pod is added for them. "
                "Start the workers with --with-scheduler."
            )
            yield Remark("NoScheduler", message, Effect.KEEPS_ONE_POD)
        elif self._left_out[name]:
            message = f"The scheduler leaves jobs of {name!r} overdue, which more pods can't help. Check its clock."
            yield Remark("SchedulerBehind", message, Effect.KEEPS_ONE_POD)
        if any(job.lease.queue == name for job in self._abandoned.values()):
            message = f"A dead worker left jobs of {name!r}. One pod stays, as it takes a worker to retry or fail them."
            yield Remark("AbandonedJobs", message, Effect.KEEPS_ONE_POD)
        if snapshot.too_many_workers:
            yield _TOO_MANY_WORKERS
        if name in self._never_seen:
            yield never_seen(name)


def _lacks_a_scheduler(name: str, snapshot: Snapshot) -> bool:
    """With no worker it can't be known, and the first one may bring a scheduler."""
    return not snapshot.queues[name].has_scheduler and any(
        worker.alive and name in worker.queues and snapshot.now - worker.born_at > SCHEDULER_STARTS_WITHIN
        for worker in snapshot.workers.values()
    )
