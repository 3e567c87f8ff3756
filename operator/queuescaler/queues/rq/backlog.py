"""When each waiting job arrived, and how long those that were begun had waited. No argument is read.

`at_front`, retries and scheduled jobs break the order, so the jobs at the head of the list are followed by their ids.
Those behind them are only counted. RQ's times are by its writers' clocks, and count only where our looks bear them out.
"""

import math
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

from queuescaler.queues.delayed import GRACE_SECONDS
from queuescaler.queues.redis.connections import Client
from queuescaler.queues.rq.commands import fields, send, stamp
from queuescaler.queues.rq.snapshot import QueueKeys, Snapshot
from queuescaler.scaling.sample import Begun

CLOCKS_AGREE_WITHIN = 2.0  # seconds
MAX_COHORTS = 256

_FIELDS = ("status", "enqueued_at", "started_at")
Job = Mapping[str, str]


class Cohort(NamedTuple):
    """Jobs that arrived, or began, between two times of Redis's clock."""

    jobs: int
    earliest: float
    latest: float
    stamp: float | None = None  # what RQ says, of a single one

    @property
    def is_borne_out(self) -> bool:
        slack = CLOCKS_AGREE_WITHIN
        return self.stamp is not None and self.earliest - slack <= self.stamp <= self.latest + slack

    def bounds(self, *, clocks_differ: bool = False) -> tuple[float, float]:
        """Of a job from before the first look, there is only its stamp to go by."""
        if self.stamp is None or not self.is_borne_out or (clocks_differ and self.earliest == -math.inf):
            return self.earliest, self.latest
        time = max(self.earliest, min(self.stamp, self.latest))
        return time, time


class Backlog(NamedTuple):
    head: Mapping[bytes, Cohort] = {}
    rest: tuple[Cohort, ...] = ()  # behind the head, in the list's order
    due: Mapping[bytes, Cohort] = {}  # scheduled jobs that are overdue
    more_due: int = 0
    enqueued: Mapping[bytes, str] = {}  # of the head. It changes when a retry puts the same id back
    clocks_differ: bool = False
    begun: tuple[Begun, ...] = ()  # since the last look
    early: int = 0  # of those, how many the workers' counts don't show yet

    def oldest_age(self, now: float, *, listed: bool, due: bool) -> float | None:
        cohorts = [*((*self.head.values(), *self.rest) if listed else ()), *(self.due.values() if due else ())]
        return max((max(0, now - self._arrival(each)[1]) for each in cohorts), default=None)

    @property
    def in_order(self) -> bool:
        times = [self._arrival(each)[1] for each in self.head.values()]
        return not times or times[0] <= min(times) + CLOCKS_AGREE_WITHIN

    async def read_jobs(self, client: Client, prefix: str, queue: QueueKeys, taken: int) -> dict[bytes, Job]:
        """Those that have come or gone, and the first `taken`, which may have gone and come back."""
        changed = (self.head.keys() ^ set(queue.head)) | (self.due.keys() - queue.due.keys())
        ids = list(changed.union(list(self.head)[:taken]))
        replies = await send(client, [("HMGET", f"{prefix}:job:".encode() + job, *_FIELDS) for job in ids])
        return {job: fields(reply, _FIELDS) for job, reply in zip(ids, replies, strict=True)}

    def follow(
        self, snapshot: Snapshot, queue: QueueKeys, jobs: Mapping[bytes, Job], running: Collection[bytes], begun: int
    ) -> "Backlog":
        """`begun` is how many the workers' counts show to have been begun since the last look."""
        now, before, listed = snapshot.now, snapshot.before, set(queue.head)
        fresh, rest = Cohort(1, before, now), deque(self.rest)
        enqueued = {job: jobs[job]["enqueued_at"] if job in jobs else self.enqueued[job] for job in queue.head}
        moved = {job: each for job, each in self.due.items() if job not in queue.due}
        known = {**self.head, **moved}
        retried = {job for job in self.head if job in jobs and jobs[job]["enqueued_at"] != self.enqueued[job]}
        kept = {job: each for job, each in known.items() if job in listed and job not in retried}
        left = {job: jobs[job] for job in known if job not in kept and jobs[job]["status"] != "canceled"}

        started = [job for job, found in left.items() if job in running or _has_started(found, retried=job in retried)]
        unmoved = [job for job, found in left.items() if found["status"] == "queued" and job not in started]
        # They were pushed out of the head, unless a job that was behind them still shows. Then a worker has them.
        places = {job: place for place, job in enumerate(self.head)}
        last_kept = max((places[job] for job in kept if job in places), default=-1)
        deep = [job for job in unmoved if queue.length > len(listed) and places.get(job, math.inf) > last_kept]
        started += [job for job in unmoved if job not in deep][: len(snapshot.workers)]
        begun -= self.early
        started += [job for job, found in left.items() if not any(found.values())][: max(0, begun - len(started))]
        waits = [self._wait(known[job], fresh._replace(stamp=stamp(left[job]["started_at"]))) for job in started]

        buried = [known[job] for job in deep if job in places]
        rest.extend(known[job] for job in deep if job not in places)
        if self.more_due and len(moved) == len(self.due):
            rest.append(Cohort(self.more_due, max(each.bounds()[0] for each in moved.values()), before))
        if last_kept < 0 and not buried:
            waits += [self._wait(each, fresh) for each in _taken_from(rest, begun - len(started))]
        unseen = begun - sum(each.messages for each in waits)
        if unseen > 0:  # they came and were begun between two looks
            waits.append(Begun(unseen, 0, now - before))

        head, in_front = {}, last_kept >= 0 or bool(buried)
        for job in queue.head:
            in_front = in_front and job not in kept
            from_behind = [] if in_front or job in kept else _taken_from(rest, 1)
            head[job] = kept.get(job) or (from_behind or [fresh])[0]._replace(stamp=stamp(enqueued[job]))
        rest.extendleft(reversed(buried))
        if (new := queue.length - len(head) - sum(each.jobs for each in rest)) > 0:
            rest.insert(0 if in_front else len(rest), fresh._replace(jobs=new))
        _taken_from(rest, -new)

        doubted = any(each.stamp and each.latest == now and not each.is_borne_out for each in head.values())
        falling_due = Cohort(1, before - GRACE_SECONDS, now)
        due = {job: self.due.get(job) or falling_due._replace(stamp=score) for job, score in queue.due.items()}
        clocks_differ = bool(head) and (doubted or self.clocks_differ)
        more_due, early = queue.overdue - len(due), min(len(started), max(0, -unseen))
        return Backlog(head, _fewer(rest), due, more_due, enqueued, clocks_differ, tuple(waits), early)

    def _arrival(self, cohort: Cohort) -> tuple[float, float]:
        return cohort.bounds(clocks_differ=self.clocks_differ)

    def _wait(self, arrived: Cohort, began: Cohort) -> Begun:
        (first, last), (soonest, latest) = self._arrival(arrived), began.bounds()
        return Begun(arrived.jobs, max(0, soonest - last), max(0, latest - first) if first > -math.inf else None)


def _has_started(found: Job, *, retried: bool) -> bool:
    return bool(found["started_at"]) and (retried or found["status"] != "queued")


def _taken_from(cohorts: deque[Cohort], jobs: int) -> list[Cohort]:
    taken = []
    while cohorts and jobs > 0:
        first = cohorts.popleft()
        if first.jobs > jobs:
            cohorts.appendleft(first._replace(jobs=first.jobs - jobs))
        taken.append(first._replace(jobs=min(jobs, first.jobs)))
        jobs -= first.jobs
    return taken


def _fewer(cohorts: Iterable[Cohort]) -> tuple[Cohort, ...]:
    """Joins the neighbours that are closest in time. A job's own stamp narrows it again when it reaches the head."""
    joined = list(cohorts)
    while len(joined) > MAX_COHORTS:
        spans = [(each.jobs, *each.bounds()) for each in joined]
        pairs = [Cohort(a[0] + b[0], min(a[1], b[1]), max(a[2], b[2])) for a, b in pairwise(spans)]
        places = range(0, len(pairs), 2)
        closest = sorted(places, key=lambda place: pairs[place].latest - pairs[place].earliest)[: MAX_COHORTS // 4]
        for place in sorted(closest, reverse=True):
            joined[place : place + 2] = [pairs[place]]
    return tuple(joined)
