"""Follows each task from its arrival until it leaves the keys.

A list is taken in order, so its tasks need only be counted. A worker's buffer is not, so there each task is followed
by its tag, and brings its age with it from the list, and back.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from queuescaler.queues.celery.lists import TaskList
from queuescaler.queues.celery.unacked import Entry, Unacked

MAX_COHORTS, FIRST_COHORTS = 512, 16  # in one list; over which a backlog that we did not see arrive is spread


class Cohort(NamedTuple):
    """Tasks of one queue that arrived together."""

    arrived: float
    queue: str
    tasks: int = 1
    sure: bool = True  # if not, they were there when we first looked, and may be older


@dataclass(slots=True)
class Task:
    """One that a worker has taken. Times are by our clock, apart from those in its entry."""

    entry: Entry
    taken: float
    arrival: Cohort  # in the future, until its ETA has come
    began: float | None = None  # if it is running, and yet unacknowledged


class Tasks:
    def __init__(self, lists: Sequence[TaskList], waited: Mapping[str, float]) -> None:
        """`waited` has the age of each queue's oldest task, if an earlier reader knew it."""
        self._lists, self._waited = {each.key: each for each in lists}, waited
        self.time, self._horizon = -math.inf, math.inf
        self.listed: dict[str, deque[Cohort]] = {key: deque() for key in self._lists}  # oldest first
        self.taken: dict[bytes, Task] = {}

    def follow(self, unacked: Unacked, put_back: Mapping[bytes, str], now: float, redis_time: float) -> None:
        """`put_back` has the list to which each such tag has returned. Also notes what moved since the last time."""
        first, before, fresh = self.time == -math.inf, self.taken, defaultdict[str, list[Task]](list)
        self.midway, self.arrived, self.taken = now if first else (now + self.time) / 2, Counter[str](), {}
        self.passed: list[Cohort] = []  # they left a list, and are in no buffer
        self.left: list[Task] = []  # they left a buffer, and are in no list
        for tag, entry in unacked.entries.items():
            if entry.list:
                self.taken[tag] = task = before.get(tag) or self._new(entry, entry.list, now, redis_time - now)
                if (task.entry.list, task.entry.eta) != (entry.list, entry.eta):  # it was a guess
                    due = (entry.eta or 0) - redis_time + now
                    task.arrival = task.arrival._replace(
                        arrived=max(due, task.taken), queue=self._lists[entry.list].queue
                    )
                task.entry = entry
                if tag not in before and entry.received >= self._horizon and task.arrival.arrived <= now:
                    fresh[entry.list].append(task)
        for tag, task in ((tag, task) for tag, task in before.items() if task.arrival.arrived <= now):
            self.arrived[task.arrival.queue] += task.arrival.arrived > self.time
            if tag in put_back and task.began is None:
                self.listed[put_back[tag]].appendleft(task.arrival)
            elif tag not in unacked.entries and task.entry.received >= unacked.horizon:
                self.left.append(task)
        for key, source in self._lists.items():
            if first:
                self.listed[key].extend(self._at_first_sight(source, now, redis_time))
            else:
                self._follow_list(source, fresh[key], redis_time)
        self.due = [task for task in self.taken.values() if task.arrival.arrived <= now]
        self.time, self._horizon = now, unacked.horizon

    def _new(self, entry: Entry, key: str, now: float, offset: float) -> Task:
        """A worker's clock is believed only within the interval in which we saw the entry come."""
        source, seen_coming = self._lists[key], entry.received >= self._horizon
        taken = min(now, received := entry.received - offset)
        taken = self.midway if seen_coming and not self.time <= received <= now else taken
        if (due := (entry.eta or 0) - offset) > taken or seen_coming:
            return Task(entry, taken, Cohort(max(due, taken), source.queue))
        arrived = min(taken, now - self._waited.get(source.queue, 0)) if source.length else taken
        return Task(entry, taken, Cohort(arrived, source.queue, sure=source.queue in self._waited))

    def _at_first_sight(self, source: TaskList, now: float, redis_time: float) -> Iterator[Cohort]:
        overdue = sorted(eta - redis_time for eta in source.etas.values() if eta <= redis_time)
        yield from (Cohort(now + seconds, source.queue) for seconds in overdue)
        rest, age = source.due(redis_time) - len(overdue), self._waited.get(source.queue, 0)
        for step in range(FIRST_COHORTS, 0, -1):
            if (tasks := math.ceil(rest / step)) > 0:
                yield Cohort(now - age * step / FIRST_COHORTS, source.queue, tasks, source.queue in self._waited)
                rest -= tasks

    def _follow_list(self, source: TaskList, fresh: list[Task], redis_time: float) -> None:
        cohorts = self.listed[source.key]
        grown = source.due(redis_time) - count(cohorts)
        taken = max(source.taken, len(fresh), -grown)
        cohorts.extend([Cohort(self.midway, source.queue, grown + taken)] if grown + taken else ())
        self.arrived[source.queue] += grown + taken
        self.passed += take(cohorts, taken - len(fresh))  # the oldest are the likeliest to have been begun
        for task in fresh:
            (arrival,) = take(cohorts, 1)
            # If it went straight through the list, the time at which it was taken is more exact than the cohort's.
            if arrival.arrived != self.midway or (source.length and task.taken > self.midway):
                task.arrival = arrival
        if len(cohorts) > MAX_COHORTS:
            rows = list(cohorts)
            pairs = (rows[at]._replace(tasks=count(rows[at : at + 2])) for at in range(0, len(rows), 2))
            self.listed[source.key] = deque(pairs)


def count(cohorts: Iterable[Cohort]) -> int:
    return sum(each.tasks for each in cohorts)


def take(cohorts: deque[Cohort], tasks: int) -> list[Cohort]:
    """Removes and returns the oldest."""
    taken = []
    while tasks > 0 and cohorts:
        oldest = cohorts.popleft()
        cohorts.extendleft([oldest._replace(tasks=oldest.tasks - tasks)] if oldest.tasks > tasks else ())
        taken.append(oldest._replace(tasks=min(tasks, oldest.tasks)))
        tasks -= oldest.tasks
    return taken
