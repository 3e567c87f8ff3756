"""Which tasks are acknowledged only when they end, and so are in `unacked` while they run.

It is set for each task's name, and Redis doesn't say. But an early acknowledgement comes with a start, and leaves
more tasks running than there are entries. A late one comes with an end.
"""

import math

from queuescaler.queues.celery.heartbeats import BEAT_SECONDS, MARGIN, Heartbeats
from queuescaler.queues.celery.tasks import Task, Tasks

EARLY, GUESSED_LATE, LATE = -1, 1, 4  # each sign of an early acknowledgement takes one away
STEADY_EXCESS, FADING = 3, 0.9  # of running tasks over entries, summed over the readings
MAX_NAMES = 1024


class Acks:
    def __init__(self, *, late: bool) -> None:
        """`late` stands for the names that have shown nothing yet, until any task is acknowledged early."""
        self._late, self._some_early, self._excess = late, False, 0.0
        self._beliefs: dict[str, int] = {}
        self._entries = self._active = 0  # at the last reading
        self._start_at = self._end_at = -math.inf

    def is_late(self, task: Task) -> bool:
        return self._beliefs.get(task.entry.task, self._late and not self._some_early) > 0

    def is_sure(self, task: Task) -> bool:
        return self._beliefs.get(task.entry.task, GUESSED_LATE) != GUESSED_LATE

    def learn(self, tasks: Tasks, left: list[tuple[float, Task]], workers: Heartbeats, started: int, spare: int) -> int:
        """`left` has the entries that went lately, and when. `spare` is those of the starts that nothing explains.

        Returns how many entries are evidently running.
        """
        due, now, active = tasks.due, tasks.time, workers.active
        self._start_at = now if started else self._start_at
        self._end_at = now if self._active + started > active else self._end_at
        # A heartbeat can catch tasks that no reading did, but not steadily, nor if they ran on from the one before.
        self._excess = FADING * max(0, self._excess + active - len(due))
        surely = sum(each.ran_on for each in workers.live) > max(len(due), self._entries)
        self._some_early |= surely or self._excess > STEADY_EXCESS
        if self._some_early and active > max(len(due), self._entries):
            guesses = [task for task in due if task.began and not self.is_sure(task) and now - task.taken < MARGIN]
            for task in (*guesses, *(task for at, task in left if self._start_at >= at)):
                belief = self._beliefs.get(task.entry.task, EARLY)
                self._believe([task], belief - int(surely) if belief > GUESSED_LATE else EARLY)
        self._believe(
            [task for at, task in left if self._start_at < at < min(self._end_at, workers.all_heard_at)], LATE
        )
        # A worker with a free slot has prefetched nothing. And if the entries number just as many as the running
        # tasks, they probably are those tasks.
        running = [task for task in due if task.taken < min(workers.all_heard_at, self._start_at)]
        if len(due) <= active and all(each.last.active < workers.slots for each in workers.live):
            self._believe(running := [task for task in running if now - task.taken > BEAT_SECONDS], LATE)
        else:
            all_late = not self._some_early or self._active <= sum(bool(task.began) for task in due)
            alike = active in (len(due), self._entries) and (spare > 0 or active > self._active + started)
            running = [task for task in due[:active] if all_late and alike and task.entry.task not in self._beliefs]
            self._believe(running, GUESSED_LATE)
        # With a backlog, a guess could stand for long. Where some tasks are acknowledged early, that is the likelier.
        if self._some_early and (min(len(due), self._entries) > active or any(tasks.listed.values())):
            self._beliefs = {name: belief for name, belief in self._beliefs.items() if belief != GUESSED_LATE}
        self._entries, self._active = len(due), active
        return len(running)

    def _believe(self, tasks: list[Task], belief: int) -> None:
        known = self._beliefs if len(self._beliefs) < MAX_NAMES else {}
        self._beliefs = known | dict.fromkeys((task.entry.task for task in tasks), belief)
