"""One reading of all the RQ queues that feed a workload."""

from collections import Counter

from queuescaler.queues.delayed import DelayedJobs, read_delayed
from queuescaler.queues.reader import never_seen
from queuescaler.queues.redis.connections import Client
from queuescaler.queues.redis.errors import explained
from queuescaler.queues.redis.replies import pair
from queuescaler.queues.rq import completions
from queuescaler.queues.rq.commands import count
from queuescaler.queues.rq.completions import Completions
from queuescaler.queues.rq.jobs import Jobs, read_jobs
from queuescaler.queues.rq.remarks import remarks_on
from queuescaler.queues.rq.snapshot import Snapshot, take
from queuescaler.queues.rq.totals import Totals
from queuescaler.queues.total import total_of
from queuescaler.resource.rq import Rq
from queuescaler.scaling.sample import Problem, Reading, Share, UnmeasurableError

SCHEDULER_STARTS_WITHIN = 5.0  # seconds of its worker


class RqReader:
    improving = False

    def __init__(self, rq: Rq) -> None:
        self._prefix, self._names = rq.key_prefix, rq.names
        self._epoch, self._never_seen = 0, set(rq.names)
        self._last: Snapshot | None = None
        self._totals: dict[str, Totals] = {}
        self._left_out: dict[str, bool] = {}

    def start_over(self) -> None:
        self._epoch += 1
        self._last, self._totals, self._left_out = None, {}, {}

    async def aclose(self) -> None:
        pass

    async def read(self, client: Client) -> Reading:
        snapshot = await self._look(client)
        if not snapshot.has_keys and not self._last:
            message = f"No RQ queue or worker has a key that begins with {self._prefix + ':'!r} in this database."
            raise UnmeasurableError(Problem.STREAM_MISSING, message)
        jobs = await read_jobs(client, self._prefix, snapshot)
        delayed = {
            name: await read_delayed(client, f"{self._prefix}:scheduled:{name}", snapshot.now, 1)
            for name, queue in snapshot.queues.items()
            if queue.scheduled
        }

        # Nothing is changed before here, so a reading that fails half way loses no count.
        ended = completions.between(self._last, snapshot) if self._last else Completions(Counter(), set())
        self._note_what_is_left_out(snapshot)
        self._last = snapshot
        self._never_seen -= {name for name, queue in snapshot.queues.items() if any(queue) or ended.jobs[name]}
        shares = [
            Share(name, "", self._reading(name, snapshot, jobs[name], delayed.get(name, DelayedJobs()), ended))
            for name in self._names
        ]
        return total_of(shares, self._epoch)

    async def _look(self, client: Client) -> Snapshot:
        """The last look's workers are read also if they have stopped since, which gives their final counts."""
        with explained("TIME"):
            reply = await client.time()
        seconds, microseconds = map(count, pair(reply))
        now = seconds + microseconds / 1e6
        known, before = (self._last.registered, self._last.now) if self._last else ([], now)
        snapshot = await take(client, self._prefix, self._names, known, now, before)
        if new := set(snapshot.registered) - set(known):
            snapshot = await take(client, self._prefix, self._names, [*known, *new], now, before)
        return snapshot

    def _note_what_is_left_out(self, snapshot: Snapshot) -> None:
        """Jobs that stop counting, or count again, have neither begun nor arrived. So the totals begin anew."""
        left_out = {
            name: snapshot.suspended or bool(queue.overdue and _lacks_a_scheduler(name, snapshot))
            for name, queue in snapshot.queues.items()
        }
        changed = [name for name, was in self._left_out.items() if was != left_out[name]]
        for name in changed:
            self._totals[name] = Totals(completed=self._totals[name].completed)
        self._epoch, self._left_out = self._epoch + bool(changed), left_out

    def _reading(self, name: str, snapshot: Snapshot, jobs: Jobs, delayed: DelayedJobs, ended: Completions) -> Reading:
        queue, no_scheduler = snapshot.queues[name], _lacks_a_scheduler(name, snapshot)
        length = 0 if snapshot.suspended else queue.length
        overdue = 0 if self._left_out[name] else queue.overdue
        ages = (jobs.oldest_age if length else None, delayed.overdue_for if overdue else None)
        totals = self._totals[name] = self._totals.get(name, Totals()).follow(
            ended.jobs[name], length + overdue + queue.running, len(queue.workers)
        )
        stranded = no_scheduler and bool(queue.overdue or delayed.upcoming)
        return Reading(
            waiting=length + overdue,
            in_flight=queue.running,
            oldest_age=max((age for age in ages if age is not None), default=None),
            arrived=totals.arrived,
            completed=totals.completed,
            epoch=self._epoch,
            held=jobs.held,
            estimated=name in ended.guessed or snapshot.too_many_workers,
            upcoming=() if snapshot.suspended or no_scheduler else delayed.upcoming,
            remarks=(*remarks_on(name, snapshot, stranded=stranded), *map(never_seen, self._never_seen & {name})),
        )


def _lacks_a_scheduler(name: str, snapshot: Snapshot) -> bool:
    """With no worker it can't be known, and the first one may bring a scheduler."""
    queue = snapshot.queues[name]
    workers = (snapshot.workers.get(key) for key in queue.workers)
    return not queue.has_scheduler and any(
        worker and worker.alive and worker.age > SCHEDULER_STARTS_WITHIN for worker in workers
    )
