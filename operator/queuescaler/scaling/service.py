"""Learns μ: completions per second of a pod that is busy.

A pod that holds one message at a time is busy exactly when it holds one. Pods that hold many (or none, as with
NOACK) are known to be busy only while messages wait; an empty queue then gives no more than a floor for μ.
"""

import math

from queuescaler.scaling.habits import Habits
from queuescaler.scaling.history import History, Tally
from queuescaler.scaling.intervals import Interval
from queuescaler.scaling.scatter import Scatter
from queuescaler.scaling.settings import Guesses

ENOUGH = 1500  # completions to average over: good to about 3%
WAVES = 4  # job lengths to average over at least, since jobs that start together finish together
SETTLING = 2  # job lengths for which a change in the fleet distorts its throughput
GROWTH = 1.2  # a smaller change hardly does
TO_START_READING = 8.0  # seconds; a pod with no readiness probe is ready while its program still loads
GUESS_SECONDS, GUESS_RANGE = 60, (3, 150)  # a first guess is worth the completions of one pod in that long
FLOOR_EVIDENCE = 30  # completions before a floor is believed
PROBE = 0.85  # pods with an empty queue are taken to be at most this busy
SHORTEST_VISIBLE_JOB = 0.01  # seconds; below it, much of a pod's time goes between an ack and the next read


class Service:
    def __init__(self, guesses: Guesses) -> None:
        self.habits = Habits(guesses.concurrency)
        self.scatter = Scatter()
        self._guessed = guesses.service_rate
        self._floor, self._lately = 0.0, History()
        self._ready, self._since_shrinking, self._since_growing = 0.0, math.inf, math.inf
        self._time_to_fill = 0.0
        self._start_measuring()

    @property
    def rate(self) -> float | None:
        return max(self._measured or 0, self._floor) or None

    @property
    def only_a_floor(self) -> bool:
        return self._measured is None

    @property
    def rounds(self) -> float:
        """The evidence for μ, in pod-loads of finished jobs. A guess is taken on trust."""
        return math.inf if self._guessed else self._busy.total.events / self.habits.concurrency

    @property
    def doubt(self) -> float:
        return 0 if self.rate == self._floor else self._busy.doubt

    @property
    def _job(self) -> float:
        if self.habits.one_at_a_time:
            return 1 / self.rate if self.rate else 0
        return self.habits.holding_time  # which does not depend on μ being right

    @property
    def _draining(self) -> bool:
        """Pods that were removed still hold and finish messages, which would be put down to those that stay."""
        return self._since_shrinking <= SETTLING * self._job

    @property
    def _filling(self) -> bool:
        """New pods may not be reading yet, or have had no time to finish what they took."""
        return self._since_growing < TO_START_READING + self._time_to_fill

    @property
    def _work_is_visible(self) -> bool:
        return self.habits.one_at_a_time and self.habits.seen_holding and (self.rate or 0) < 1 / SHORTEST_VISIBLE_JOB

    def busy_pods(self, interval: Interval) -> float | None:
        if self._work_is_visible:
            return interval.in_hand
        return interval.ready if interval.saturated and not (self._draining or self._filling) else None

    def learn(self, interval: Interval, startup: float) -> None:
        if not interval.completions and not interval.in_hand:
            return
        self.habits.time_the_holding(interval)
        self._follow_the_fleet(interval)
        if not self._draining:
            one_at_a_time = self.habits.one_at_a_time
            self.habits.learn(interval)
            if self.habits.one_at_a_time != one_at_a_time:  # "busy" has changed its meaning
                self._start_measuring()
        busy = self.busy_pods(interval)
        if self._work_is_visible:
            self._count_what_went_unseen(interval)
            self._forget_floor()
        elif not self._draining:
            self._learn_floor(interval, startup)
        if busy is not None:
            self._measure(interval, busy)

    def _follow_the_fleet(self, interval: Interval) -> None:
        before, self._ready = self._ready, interval.ready
        self._since_shrinking = 0 if interval.ready < before else self._since_shrinking + interval.seconds
        self._since_growing += interval.seconds
        if before >= 1 and interval.ready > GROWTH * before:  # less than one is the first pod, part-way through
            self._since_growing = self._time_to_fill = 0
        # Set once for each growth: pods that read all that waits hold it ever longer, and would never be done.
        self._time_to_fill = self._time_to_fill or SETTLING * self._job

    def _start_measuring(self) -> None:
        self._busy, self._measured = History(), self._guessed
        if self._guessed:
            worth = min(max(GUESS_SECONDS * self._guessed, GUESS_RANGE[0]), GUESS_RANGE[1])
            self._busy.add(Tally(worth, worth / self._guessed, worth / self._guessed))

    def _count_what_went_unseen(self, interval: Interval) -> None:
        """If many jobs ended before a sample first caught one running, they are far shorter than an interval."""
        unseen = self._lately.total.events
        if self.only_a_floor and unseen >= FLOOR_EVIDENCE:
            self._measured = unseen / interval.seconds
            self._busy.add(Tally(GUESS_RANGE[0], GUESS_RANGE[0] / self._measured, interval.seconds))

    def _measure(self, interval: Interval, busy: float) -> None:
        # Short jobs come and go between samples, so a glimpse of them says less than their number suggests.
        period = interval.seconds / interval.samples
        weight = 1 if interval.backlogged else 1 / (1 + (self.rate or 0) * period / 2)
        tally = Tally(weight * interval.completions, weight * busy * interval.seconds, interval.seconds)
        self._busy.add(tally, keep_events=ENOUGH, shortest=2 * WAVES * self._job)
        clumping = math.sqrt(self.habits.concurrency)  # a pod's messages can all finish at once
        surprised = self._busy.forget_if_surprised(max(self._job, 1.5 * period), max(clumping, self.scatter.sigmas))
        self.scatter.learn(tally)
        events, exposure, seconds = self._busy.total
        if surprised:  # the past is cut off, and any guess with it
            self._guessed = None
            self._forget_floor()
        if exposure:
            self._measured = max(events, 1) / exposure  # with none finished yet, as if one were about to
            if seconds < WAVES * self._job and not self.habits.one_at_a_time:  # it may have seen only a wave's crest
                self._measured = min(self._measured, self.habits.concurrency / self._job)

    def _learn_floor(self, interval: Interval, startup: float) -> None:
        """What pods have lately done, they can do, even if the average still holds their first, slow moments."""
        busy = interval.ready if interval.saturated else PROBE * interval.ready
        if not self.habits.one_at_a_time and not interval.saturated:
            busy = min(busy, interval.in_hand)
            if not self.only_a_floor:  # a full pod has been seen, and none can hold more
                busy = max(busy, interval.in_hand / self.habits.concurrency)
        shortest = WAVES * self._job if self.rate else startup
        tally = Tally(interval.completions, busy * interval.seconds, interval.seconds)
        self._lately.add(tally, keep_events=ENOUGH / 5, shortest=shortest)
        events, exposure, seconds = self._lately.total
        believable = exposure and events >= FLOOR_EVIDENCE and seconds >= shortest
        lately = events / exposure if believable else 0
        self._floor = lately if interval.saturated else max(self._floor, lately)

    def _forget_floor(self) -> None:
        self._floor, self._lately = 0.0, History()
