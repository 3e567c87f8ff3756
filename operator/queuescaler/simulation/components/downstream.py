"""The service that every job calls. It decides when each job ends.

All running jobs advance at one speed (processor sharing). So one counter, `_progress`, stands for them all: a job ends
when that has grown by the job's length, and a change of speed moves every end without touching any job.
"""

import heapq
import itertools
import math
from functools import partial

from queuescaler.simulation.behaviour import Behaviour
from queuescaler.simulation.components.pod import Job
from queuescaler.simulation.components.timers import Timers

MINUTE_SECONDS = 60


class Downstream:
    def __init__(self, behaviour: Behaviour, timers: Timers) -> None:
        self._behaviour, self._timers = behaviour, timers
        self.next_finish = math.inf
        self._running: list[tuple[float, int, Job]] = []  # a heap, by the progress at which each ends
        self._order = itertools.count()
        self._progress = self._progress_at = 0.0
        self._speed = 1.0
        self._next_turn = 0.0
        self._quota_minute = self._quota_used = 0

    def call(self, job: Job) -> None:
        turn = self._take_turn(len(job.entries))
        if turn > self._timers.now:
            self._timers.at(turn, partial(self._run, job))
        else:
            self._run(job)

    def finish_next(self) -> Job:
        _, _, job = heapq.heappop(self._running)
        self.reschedule()
        return job

    def drop_killed(self) -> None:
        self._running = [call for call in self._running if not call[2].killed]
        heapq.heapify(self._running)
        self.reschedule()

    def reschedule(self) -> None:
        """To be called whenever the callers or the behaviour change."""
        self._catch_up()
        crowding = len(self._running) / self._behaviour.downstream_slots
        if self._behaviour.downstream_hung:
            self._speed = 0.0
        elif crowding > 1:
            self._speed = (1 - self._behaviour.overload_loss) ** math.log2(crowding) / crowding
        else:
            self._speed = 1.0
        if self._running and self._speed:
            self.next_finish = self._timers.now + max(0.0, self._running[0][0] - self._progress) / self._speed
        else:
            self.next_finish = math.inf

    def _catch_up(self) -> None:
        self._progress += self._speed * (self._timers.now - self._progress_at)
        self._progress_at = self._timers.now

    def _run(self, job: Job) -> None:
        if not job.killed:
            self._catch_up()
            heapq.heappush(self._running, (self._progress + job.seconds, next(self._order), job))
            self.reschedule()

    def _take_turn(self, messages: int) -> float:
        """When the rate limit and the quota let these messages through, first come, first served."""
        turn = max(self._timers.now, self._next_turn)
        minute = int(turn // MINUTE_SECONDS)
        if minute == self._quota_minute and self._quota_used >= self._behaviour.minute_quota:
            minute += 1
            turn = minute * MINUTE_SECONDS
        if minute != self._quota_minute:
            self._quota_minute, self._quota_used = minute, 0
        self._quota_used += messages
        self._next_turn = turn + messages / self._behaviour.rate_limit
        return turn
