"""Follows the jobs at the head of each line by their ids, since priorities, lifo and retries leave no order to go by.

A job arrived when the log says so. Failing that, its timestamp is held within what our own readings allow.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice, pairwise
from typing import NamedTuple

from queuescaler.queues.bullmq.keys import Command, Job, Keys
from queuescaler.queues.bullmq.snapshot import Snapshot, scored
from queuescaler.queues.delayed import GRACE_SECONDS
from queuescaler.scaling.sample import Begun

MAX_PRIORITIES = 8  # that are looked for behind the head: the lowest, and the rest from the highest down
SCORES_PER_PRIORITY = 2**32  # the low bits number the jobs in order of arrival
MAX_EVEN_SECONDS = 10.0  # between readings, for starts that were not logged to be taken as evenly spread
STEPS = 10  # into which such starts are split, if their jobs were not followed

Wait = tuple[float, float | None]  # the least and the most


class Arrival(NamedTuple):
    time: float
    exact: bool = True  # or else it may have been any earlier


class Line(NamedTuple):
    oldest_age: float = 0.0
    newest_age: float = 0.0
    in_order: bool = True


class Waiting:
    """It lasts for one epoch."""

    def __init__(self, resumed_at: float) -> None:
        self.line = Line()
        self.head: list[bytes] = []  # in the order in which workers take them
        self._arrivals: dict[bytes, Arrival] = {}
        self._resumed_at = resumed_at
        self._all_seen_at = 0.0  # a job that we don't know of arrived after this
        self._skew = 0.0  # by which the latest producer's clock is ahead

    @property
    def followed(self) -> int:
        return len(self._arrivals)

    def strangers(self, snapshot: Snapshot, far: list[bytes]) -> set[bytes]:
        """The jobs to look up."""
        logged = {each.job for each in snapshot.events.entries if each.name == b"waiting" and not each.previous}
        return {*_head(snapshot), *far} - self._arrivals.keys() - logged | {*_latest(snapshot)}

    def follow(
        self,
        last: Snapshot | None,
        snapshot: Snapshot,
        far: list[bytes],
        jobs: Mapping[bytes, Job],
        starts: int,
        *,
        keep: int,
    ) -> tuple[Begun, ...]:
        """Gives the waits of the `starts` jobs that were begun since the last snapshot. Remembers `keep` jobs."""
        head, was = _head(snapshot), self.line
        self._learn_skew(last, snapshot, jobs)
        waits = list(self._logged(snapshot))
        if last and not snapshot.events.whole:
            waits += self._left(last, snapshot, {*head, *far}, starts)
        self._place(snapshot, head, jobs)
        self._place(snapshot, far, jobs)

        ages = [self._wait(self._arrivals[job], snapshot.now)[0] for job in (*head, *far)] or [0.0]
        times = (self._arrivals[job].time for job in head)
        in_order = not snapshot.prioritized and all(one <= two + GRACE_SECONDS for one, two in pairwise(times))
        self.line, counts = Line(max(ages), min(ages), in_order), Counter(waits[:starts])
        if last:
            counts.update(self._unfollowed(last, snapshot, starts, counts.total(), was))
        self.head = head
        self._forget(snapshot, {*head, *far}, keep)
        return tuple(Begun(messages, *wait) for wait, messages in counts.items())

    def _logged(self, snapshot: Snapshot) -> Iterator[Wait]:
        for event in snapshot.events.entries:
            if event.name == b"delayed":
                self._arrivals[event.job] = Arrival(max(event.time, event.due))
            elif event.name == b"waiting" and event.previous != b"delayed":
                self._arrivals[event.job] = Arrival(event.time)
            elif event.name == b"waiting" and event.job in self._arrivals:  # busy workers promote a job late
                self._arrivals[event.job] = min(self._arrivals[event.job], Arrival(event.time))
            elif event.name == b"active" and (arrival := self._arrivals.pop(event.job, None)):
                yield self._wait(arrival, event.time)
            elif event.name == b"removed":
                self._arrivals.pop(event.job, None)
            elif event.name == b"resumed":
                self._resumed_at = event.time

    def _left(self, last: Snapshot, snapshot: Snapshot, still_waiting: set[bytes], starts: int) -> Iterator[Wait]:
        left = (job for job in self.head if job not in still_waiting and job in self._arrivals)
        seconds = snapshot.now - last.now
        for place, job in enumerate(islice(left, starts)):
            arrival = self._arrivals.pop(job)
            if seconds <= MAX_EVEN_SECONDS:
                yield self._wait(arrival, last.now + seconds * (place + 1 / 2) / starts)
            else:
                yield self._wait(arrival, last.now)[0], self._wait(arrival, snapshot.now)[1]

    def _unfollowed(self, last: Snapshot, snapshot: Snapshot, starts: int, followed: int, was: Line) -> Counter[Wait]:
        """They came and went between two readings, or from far back in a line."""
        seconds, jobs = snapshot.now - last.now, starts - followed
        overtook = not (last.plain and last.prioritized) and {*last.next_in_line} & {*snapshot.next_in_line}
        old = 0 if overtook or self._all_seen_at == last.now else max(0, min(jobs, last.waiting - followed))
        waits = Counter[Wait]({(0.0, seconds): jobs - old})
        if not (was.in_order and self.line.in_order) or seconds > MAX_EVEN_SECONDS:
            waits[0.0, was.oldest_age + seconds] += old
        elif old:
            end = self.line.oldest_age if starts < last.waiting else was.newest_age + seconds * last.waiting / starts
            for step in range(STEPS):
                wait = round(was.oldest_age + (end - was.oldest_age) * (step + 1 / 2) / STEPS, 2)
                waits[wait, wait] += old * (step + 1) // STEPS - old * step // STEPS
        return +waits

    def _wait(self, arrival: Arrival, until: float) -> Wait:
        seconds = round(max(0.0, until - max(arrival.time, self._resumed_at)), 2)
        return seconds, seconds if arrival.exact else None

    def _place(self, snapshot: Snapshot, line: list[bytes], jobs: Mapping[bytes, Job]) -> None:
        """A job that has ended and been removed since the snapshot is as old as the one behind it."""
        behind = None
        for job_id in reversed(line):
            if job_id not in self._arrivals:
                job = jobs.get(job_id)
                gone = job and job.attempts is None
                self._arrivals[job_id] = behind if gone and behind else self._arrival(snapshot, job_id, job)
            behind = self._arrivals[job_id]

    def _arrival(self, snapshot: Snapshot, job_id: bytes, job: Job | None) -> Arrival:
        now, earliest = snapshot.now, self._all_seen_at
        ready = snapshot.next_delayed.get(job_id) or (job and job.ready)
        if job and job.delayed:
            earliest -= GRACE_SECONDS
        elif ready and job_id not in snapshot.next_delayed:
            ready -= self._skew
        if not ready or ready > now + GRACE_SECONDS:
            return Arrival(now, exact=now - earliest <= MAX_EVEN_SECONDS)
        return Arrival(min(now, max(earliest, ready)))

    def _learn_skew(self, last: Snapshot | None, snapshot: Snapshot, jobs: Mapping[bytes, Job]) -> None:
        for job_id, time in _latest(snapshot).items():
            ready = None if jobs[job_id].delayed else jobs[job_id].ready
            if ready and time:
                self._skew = ready - time
            elif ready and last and snapshot.added > last.added and job_id not in self._arrivals:
                self._skew = ready - min(snapshot.now, max(last.now, ready))

    def _forget(self, snapshot: Snapshot, seen: set[bytes], keep: int) -> None:
        if len(self.head) >= snapshot.waiting:
            self._all_seen_at, due = snapshot.now, snapshot.now - GRACE_SECONDS
            self._arrivals = {job: each for job, each in self._arrivals.items() if job in seen or each.time > due}
        unseen = [job for job in self._arrivals if job not in seen]
        if dropped := set(unseen[: max(0, len(self._arrivals) - keep)]):  # a new dict, since one never shrinks
            self._arrivals = {job: each for job, each in self._arrivals.items() if job not in dropped}


def _head(snapshot: Snapshot) -> list[bytes]:
    return [] if snapshot.paused else [*snapshot.next_in_line, *islice(snapshot.next_delayed, snapshot.overdue)]


def _latest(snapshot: Snapshot) -> dict[bytes, float | None]:
    """The job that was added last, if one shows, and when."""
    logged = [(event.job, event.time) for event in snapshot.events.entries if event.name == b"added"]
    return dict(logged[-1:]) or dict.fromkeys(snapshot.last_in_line)


async def far_back(keys: Keys, snapshot: Snapshot) -> list[bytes]:
    """Where the oldest job may be, if not at the head: last in line with lifo, or first of its priority."""
    if snapshot.paused:
        return []
    found = list(snapshot.last_in_line)
    if snapshot.prioritized and len(snapshot.next_in_line) < snapshot.plain + snapshot.prioritized:
        lowest, priority = await _first(keys, ("ZRANGE", "prioritized", -1, -1, "WITHSCORES")), 0
        for place in range(1, MAX_PRIORITIES + 1) if lowest else ():
            score = (lowest[1] if lowest and place == MAX_PRIORITIES else priority) * SCORES_PER_PRIORITY
            command = "ZRANGE", "prioritized", score, "+inf", "BYSCORE", "LIMIT", 0, 1, "WITHSCORES"
            if not (first := await _first(keys, command)):
                break
            found.append(first[0])
            priority = first[1] + 1
    return found


async def _first(keys: Keys, command: Command) -> tuple[bytes, int] | None:
    """A job and its priority."""
    return next(((job, int(score) // SCORES_PER_PRIORITY) for job, score in scored(*await keys.read([command]))), None)
