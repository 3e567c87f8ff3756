"""What BullMQ's own limits let through.

`meta` states the global ones. A worker's limiter shows only as a counter that expires with its window. Its maximum is
the value at which that counter stops, while jobs wait and a worker has room.
"""

import math

from queuescaler.queues.bullmq.snapshot import Snapshot
from queuescaler.scaling.sample import Allowance

BY_HAND = 2**53 - 1  # what rateLimit() sets the counter to
ABSENCES = 3  # readings in a row with a backlog, starts and no counter, after which the limiter has been taken out
TRIAL = 2.5  # intervals for which a maximum that has shown once is taken to be reached
SLACK_SECONDS = 0.1  # in the end of a window, which two commands give


class Limits:
    def __init__(self) -> None:
        self._suspected: float | None = None  # a worker that is closing also leaves jobs waiting, so once is no proof
        self._max: float | None = None
        self._shortest, self._longest = 0.0, math.inf  # that its window can be
        self._last_full: tuple[float, int] | None = None  # when a full window ended, and the starts until then
        self._starts = self._absences = 0
        self._reached_until = -math.inf

    def allowance(self, last: Snapshot, snapshot: Snapshot, starts: int) -> Allowance | None:
        """It has no rate while a limiter is counting whose maximum has not shown yet."""
        now, seconds = snapshot.now, snapshot.now - last.now
        counter, left = snapshot.limiter or (0, 0)
        suspected = self._suspected
        if counter < BY_HAND:
            self._learn(last, snapshot, starts)
        # A gap between windows makes the longest too long. The readings then bound it better.
        window = self._longest if self._longest <= self._shortest + seconds + SLACK_SECONDS else self._shortest
        limit = snapshot.global_limit or ((self._max, window) if self._max and window else None)
        if limit and snapshot.waiting and limit[0] <= counter < BY_HAND:
            self._reached_until = now + left + max(limit[1], 2 * seconds)
        if self._suspected != suspected and not limit:  # no pod is bought until a few more readings have told
            self._reached_until = now + TRIAL * (seconds or 1) if self._suspected else -math.inf
        full = snapshot.concurrency is not None and snapshot.active >= snapshot.concurrency
        reached = now < self._reached_until or (bool(snapshot.waiting) and (full or counter >= BY_HAND))
        if not (limit or reached or counter or snapshot.concurrency is not None):
            return None
        return Allowance(limit[0] / limit[1] if limit else None, snapshot.concurrency, reached)

    def _learn(self, last: Snapshot, snapshot: Snapshot, starts: int) -> None:
        counter, left = snapshot.limiter or (0, 0)
        self._starts += starts
        self._absences = 0 if counter else self._absences + bool(starts and snapshot.waiting)
        if self._max and (counter > self._max or self._absences >= ABSENCES):
            self._max, self._last_full, self._reached_until = None, None, -math.inf
            self._shortest, self._longest = 0.0, math.inf
        self._shortest = max(self._shortest, left)
        if counter and snapshot.plain + snapshot.prioritized and _has_room(last, snapshot):
            self._max, self._suspected = counter if counter == self._suspected else self._max, counter
        elif counter > (self._suspected or 0):
            self._suspected = None
        if counter and counter == self._max:
            end, (last_end, last_starts) = snapshot.now + left, self._last_full or (0, self._starts)
            if (windows := round((self._starts - last_starts) / counter)) and end > last_end + SLACK_SECONDS:
                self._longest = min(self._longest, (end - last_end) / windows)
            if self._longest < self._shortest - SLACK_SECONDS:  # the window has been changed
                self._shortest, self._longest = left, math.inf
            self._last_full = end, self._starts


def _has_room(last: Snapshot, snapshot: Snapshot) -> bool:
    """A worker takes its next job in the same step in which it ends one, unless something forbids it."""
    if snapshot.paused or (snapshot.concurrency is not None and snapshot.active >= snapshot.concurrency):
        return False
    steps = [event.name for event in snapshot.events.entries if event.name in (b"active", b"completed", b"failed")]
    return snapshot.active < max(1, last.active) or steps[-1:] not in ([], [b"active"])
