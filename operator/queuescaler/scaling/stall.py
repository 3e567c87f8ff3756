"""Notices workers that are ready but finish nothing. More of them would finish nothing too.

It also keeps such a silence from the other learners until it ends, since it would look like a collapse of μ.
"""

import math

from queuescaler.scaling.intervals import Interval

MISSED = 10  # completions that should have come by now; by chance, none do once in 20,000 times
JOBS = 3  # job lengths, since pods that start together finish together
TO_TAKE_WORK = 30.0  # seconds for a ready pod to take its first message
FIRST_JOB = 15 * 60.0  # seconds of patience while nothing says how long a job is


class Stall:
    def __init__(self) -> None:
        self.seconds: float | None = None  # for which the workers have been stalled
        self.pods = 0  # that were ready when the silence began
        self._silence: Interval | None = None  # with work to do, pods to do it, and no completion
        self._empty_handed = 0.0
        self._recurs_until = -math.inf

    def learn(
        self, now: float, interval: Interval, rate: float | None, concurrency: float, drain_time: float
    ) -> Interval | None:
        """Returns what the other learners may see. `rate` is None until something says how long a job takes."""
        silence = self._silence.then(interval) if self._silence else interval
        if interval.completions or not interval.ready or not (interval.saturated or interval.in_hand):
            # One stall is an outage. Another straight after it means that jobs have become that long.
            outage = self.seconds is not None and now - silence.seconds > self._recurs_until
            if self.seconds is not None:
                self._recurs_until = now + self.seconds / JOBS
            self.seconds, self._silence, self._empty_handed = None, None, 0
            return interval if outage or not rate else silence

        self.pods, self._silence = self.pods if self._silence else math.ceil(interval.ready), silence
        self._empty_handed = 0 if interval.in_hand else self._empty_handed + interval.seconds
        if rate:
            busy = silence.ready if interval.saturated else min(silence.ready, silence.in_hand / concurrency)
            overdue = rate * busy * silence.seconds > MISSED and silence.seconds > JOBS * concurrency / rate
        else:
            overdue = silence.seconds > max(FIRST_JOB, drain_time)
        stalled = overdue or self._empty_handed >= TO_TAKE_WORK
        self.seconds = silence.seconds if stalled else None
        return None if rate or stalled else interval  # with no rate, each silent second tightens the bound on it
