"""Reads the BullMQ queues that feed a workload."""

from collections.abc import Iterator
from itertools import islice

from queuescaler.queues.bullmq.active import Start, held_jobs
from queuescaler.queues.bullmq.events import COMMAND, EventLog
from queuescaler.queues.bullmq.keys import Keys, look_up
from queuescaler.queues.bullmq.limits import Limits
from queuescaler.queues.bullmq.snapshot import SCORES_PER_SECOND, Snapshot, take
from queuescaler.queues.bullmq.totals import Change, Totals, newly_delayed, put_back
from queuescaler.queues.bullmq.waiting import Waiting, far_back
from queuescaler.queues.delayed import DelayedJobs, read_delayed
from queuescaler.queues.reader import Quota, total_of
from queuescaler.queues.redis.connections import Client
from queuescaler.resource.queues import BullMq
from queuescaler.scaling.sample import Allowance, Begun, Effect, Problem, Reading, Remark, Share, UnmeasurableError

MAX_ACTIVE_JOBS = 500  # that one reading looks at one by one, and as many in each line; its queues share them
MAX_ARRIVALS = 5000  # that its queues remember together. Other jobs are looked up as they near the head


class QueueReader:
    """One queue, from one reading to the next."""

    _totals: Totals  # from the first reading on

    def __init__(self, prefix: str, name: str) -> None:
        self.name, self._start = name, f"{prefix}:{name}:"
        self._epoch = 0
        self.start_over()

    def start_over(self) -> None:
        self._last: Snapshot | None = None
        self._log, self._limits, self._waiting = EventLog(), Limits(), Waiting(0.0)
        self._starts: dict[bytes, Start] = {}
        self.traffic = 1  # the jobs that the last reading had to do with, and never 0

    @property
    def followed(self) -> int:
        return self._waiting.followed + len(self._starts) + len(self._last.next_delayed if self._last else ())

    async def read(self, client: Client, most: int, arrivals: int, part: float) -> Reading:
        """It reads `most` jobs of each state, and has that `part` of the log's bytes and of the `arrivals` to keep."""
        self._log.part = part
        keys, last, waiting = Keys(client, self._start), self._last, self._waiting
        snapshot = await take(keys, most, self._log, last)
        if not snapshot.exists:
            raise UnmeasurableError(Problem.STREAM_MISSING, self._missing())
        resumed = bool(last and last.paused)
        if last and (snapshot.added < last.added or snapshot.paused != last.paused):
            last, waiting = None, Waiting(snapshot.now if resumed else 0.0)
        far, delayed = await far_back(keys, snapshot), DelayedJobs()
        jobs = await look_up(keys, waiting.strangers(snapshot, far) | self._telling(last, snapshot, most))
        earliest = last.now if last and last.active <= len(last.oldest_active) else 0.0
        held, starts = await held_jobs(keys, snapshot, self._starts, snapshot.events, earliest)
        if snapshot.delayed and not snapshot.paused:
            delayed = await read_delayed(client, f"{self._start}delayed", snapshot.now, SCORES_PER_SECOND)

        # Nothing is noted until all is read, so that the next reading makes up for one that fails.
        self._last = snapshot._replace(events=snapshot.events._replace(entries=()))
        self._waiting, self._starts = waiting, starts
        if not last:
            self._totals, self._epoch = Totals(snapshot, resumed=resumed), self._epoch + 1
        self._totals.note(snapshot, jobs.values(), logged=snapshot.has_log and not self._log.refused)
        change = self._totals.add(last, snapshot, jobs, waiting.head) if last else Change()
        begun = waiting.follow(last, snapshot, far, jobs, change.starts, keep=int(arrivals * part))
        if snapshot.has_put_off:  # those that left the line may not have been begun
            begun, change = (), change._replace(doubtful=change.doubtful + change.starts)
        self.traffic = 1 + change.starts + min(snapshot.waiting, arrivals)
        allowance = self._limits.allowance(last or snapshot, snapshot, change.starts)
        return Reading(
            waiting=snapshot.waiting,
            in_flight=snapshot.active,
            oldest_age=waiting.line.oldest_age if snapshot.waiting else None,
            arrived=self._totals.arrived,
            completed=self._totals.completed,
            failed=self._totals.failed,
            epoch=self._epoch,
            held=held,
            estimated=snapshot.torn,
            in_order=waiting.line.in_order,
            upcoming=delayed.upcoming,
            remarks=tuple(self._remarks(snapshot, allowance)),
            begun=(*begun, Begun(change.doubtful, 0.0, None)) if change.doubtful else begun,
            allowance=allowance,
            blind=(snapshot.has_groups or snapshot.has_put_off) and not snapshot.paused,
        )

    def _telling(self, last: Snapshot | None, snapshot: Snapshot, most: int) -> set[bytes]:
        """Jobs that show what the log doesn't: why one was put back, or with no log, how jobs are added here."""
        if snapshot.events.whole:
            return {job for job, _ in islice(put_back(last, snapshot), most)} if last else set()
        ended = (job for job, _ in (*snapshot.completed.newest, *snapshot.failed.newest))
        delayed = newly_delayed(last, snapshot) if last else islice(snapshot.next_delayed, 1)
        return {*snapshot.oldest_active[-1:], *delayed, *ended}

    def _remarks(self, snapshot: Snapshot, allowance: Allowance | None) -> Iterator[Remark]:
        queue = f"The BullMQ queue {self.name!r}"
        if snapshot.paused:
            yield Remark("QueuePaused", f"{queue} is paused, so its jobs are not scaled for.")
        elif snapshot.has_groups:
            message = f"{queue} has jobs in BullMQ Pro's groups. They are unseen, and not scaled for."
            yield Remark("GroupsUnseen", message, Effect.HOLDS)
        elif snapshot.has_put_off:
            message = f"Bull's limiter has put off jobs of {self.name!r}. They are unseen until their turn."
            yield Remark("RateLimited", message, Effect.KEEPS_ONE_POD)
        if snapshot.concurrency is not None:
            message = f"{queue} has a global concurrency of {snapshot.concurrency}. More pods can't run more jobs."
            yield Remark("ConcurrencyLimited", message)
        if (allowance and allowance.rate) or snapshot.limiter:
            yield Remark("RateLimited", f"{queue} has a rate limit. More pods can't exceed it.")
        if self._log.refused and snapshot.has_log:
            message = f"The Redis user may not run {COMMAND} on {self._start + 'events'!r}. Allow it, so that "
            yield Remark("EventsUnread", f"{message}refused adds, removals and failures are all told from completions.")

    def _missing(self) -> str:
        hint = "Give the name that the Queue has, and not a key." if ":" in self.name else "Check the name and prefix."
        return f"The BullMQ queue {self.name!r} does not exist: there is no key {self._start + 'meta'!r}. {hint}"


class BullMqReader:
    improving = False

    def __init__(self, spec: BullMq, quota: Quota | None = None) -> None:
        self._queues = [QueueReader(spec.prefix, name) for name in spec.names]
        self._quota = (quota or Quota()).join(self)
        self._epoch = 0
        self._epochs: list[int | None] = []

    def start_over(self) -> None:
        for queue in self._queues:
            queue.start_over()

    async def aclose(self) -> None:
        self._quota.leave(self)

    async def read(self, client: Client) -> Reading:
        shares, errors = [], []
        room, queues = self._quota.room(self), len(self._queues)
        traffic = sum(queue.traffic for queue in self._queues)
        most = max(1, min(MAX_ACTIVE_JOBS, room // 4) // queues)  # of each of four states
        for queue in self._queues:
            part = (1 / queues + queue.traffic / traffic) / 2  # half is shared equally, and half by need
            try:
                shares.append(Share(queue.name, "", await queue.read(client, most, min(MAX_ARRIVALS, room), part)))
            except UnmeasurableError as error:
                if error.problem is not Problem.STREAM_MISSING:
                    raise
                queue.start_over()
                shares.append(Share(queue.name, "", problem=error.problem))
                errors.append(error)
        self._quota.use(self, sum(queue.followed for queue in self._queues))
        if len(errors) == len(shares):
            raise errors[0]
        epochs = [share.reading.epoch if share.reading else None for share in shares]
        self._epoch, self._epochs = self._epoch + (epochs != self._epochs), epochs
        return total_of(shares, self._epoch)
