"""Feeds each reading to the learners, and gathers what they know for the rules."""

import math

from queuescaler.scaling.arrivals import Arrivals
from queuescaler.scaling.deadlines import Deadlines
from queuescaler.scaling.decision import Estimates
from queuescaler.scaling.history import Tally
from queuescaler.scaling.intervals import Interval, Intervals, Look
from queuescaler.scaling.jobs import Jobs
from queuescaler.scaling.limit import Limit, Traits
from queuescaler.scaling.losses import Losses
from queuescaler.scaling.sample import Fleet, Reading
from queuescaler.scaling.service import Service
from queuescaler.scaling.settings import Guesses, Settings
from queuescaler.scaling.situation import Situation
from queuescaler.scaling.stall import Stall
from queuescaler.scaling.startup import Startup

STALE_AFTER = 10  # job lengths, and
LEAST_STALE_AFTER = 60.0  # seconds, past which nobody is at work on an entry
UNPROVEN_GROWTH = 4  # pods to ask for, for each that has been seen to finish its jobs
ROUNDS_TO_JUDGE_BY = 5
DOUBT = 0.25  # standard deviations of λ / μ; more would keep the fleet steadier, at a price
MOST_DOUBT = 0.3


class Knowledge:
    def __init__(self, guesses: Guesses) -> None:
        self._intervals = Intervals()
        self._arrivals = Arrivals()
        self._service = Service(guesses)
        self._habits = self._service.habits
        self._startup = Startup(guesses.startup)
        self._deadlines = Deadlines()
        self._stall = Stall()
        self._limit = Limit()
        self._losses = Losses()
        self._jobs = Jobs()
        self._jobs_finish = guesses.service_rate is not None
        self._fleet_when_unproven = 0
        self._watching_since = 0.0

    def interrupt(self) -> None:
        self._intervals.interrupt()

    def estimates(self, settings: Settings) -> Estimates:
        concurrency = None if self._habits.one_at_a_time else self._habits.concurrency
        return Estimates(self._arrivals.rate, self._known_rate(settings), concurrency, self._startup.known)

    def learn(self, time: float, queue: Reading, fleet: Fleet, asked: int, settings: Settings) -> Situation:
        abandoned = queue.held_longer_than(math.inf if fleet.oldest_pod_age is None else fleet.oldest_pod_age)
        job = self._job(settings, math.inf)
        stale_after = max(STALE_AFTER * job, LEAST_STALE_AFTER)
        in_hand = max(0, queue.in_flight - max(abandoned, queue.held_longer_than(stale_after)))
        interval = self._intervals.up_to(Look(time, queue, fleet.ready, in_hand))

        since, arrivals = (time - interval.seconds, interval.arrivals) if interval else (time, 0)
        self._startup.learn(time, since, fleet)
        self._deadlines.learn(time, since, arrivals, queue, settings.drain_time)
        if interval:
            rounds = self._service.rounds
            self._learn_rates(time, interval, settings)
            if 2 * self._service.rounds < rounds:  # μ changed, and its evidence starts again
                self._fleet_when_unproven = fleet.ready
        else:
            self._watching_since, self._fleet_when_unproven = time, self._fleet_when_unproven or fleet.replicas

        return Situation(
            time=time,
            watched_for=time - self._watching_since,
            settings=settings,
            queue=queue,
            fleet=fleet,
            asked=asked,
            arrivals=arrivals,
            in_hand=in_hand,
            abandoned=abandoned,
            exposure=self._jobs.exposure(queue.held, fleet, job, stale_after),
            lost=self._losses.recent(time),
            overflowing=self._losses.in_doubt or bool(interval and interval.lost),
            deadlines=self._deadlines.pending(time),
            arrival_rate=self._arrivals.rate or 0.0,
            latest_arrival_rate=self._arrivals.latest,
            service_rate=settings.service_rate or self._service.rate,
            doubt=self._doubt(settings),
            one_at_a_time=self._habits.one_at_a_time,
            unproven_limit=self._unproven_limit(settings),
            stalled_for=self._stall.seconds,
            pods_when_stalled=self._stall.pods,
            ceiling=self._limit.ceiling,
            startup=self._startup.seconds,
            seconds_lost_starting=self._startup.seconds_to_go(time),
            overdue_pods=self._startup.overdue(time),
            stuck_pods=self._startup.stuck(time),
        )

    def _learn_rates(self, time: float, interval: Interval, settings: Settings) -> None:
        service, startup = self._service, self._startup.seconds
        self._arrivals.learn(interval, settings.drain_time)
        self._losses.learn(time, interval, service.rate if service.rounds >= ROUNDS_TO_JUDGE_BY else None)
        work = self._stall.learn(
            time, interval, self._known_rate(settings), self._habits.concurrency, settings.drain_time
        )
        self._jobs_finish |= interval.completions > 0
        if work and not self._losses.in_doubt:
            one_at_a_time = self._habits.one_at_a_time
            service.learn(work, startup)
            if self._habits.one_at_a_time != one_at_a_time:  # what was recorded of busy pods was wrong
                self._limit = Limit()
            busy = service.busy_pods(work)
            tally = Tally(work.completions, busy * work.seconds, work.seconds) if busy else Tally()
            traits = Traits(self._job(settings, 0), startup, service.scatter.sigmas)
            self._limit.learn(time, tally, work.saturated, traits)

    def _known_rate(self, settings: Settings) -> float | None:
        """Until a job has finished, the learner has only an upper bound."""
        return settings.service_rate or (self._service.rate if self._jobs_finish else None)

    def _job(self, settings: Settings, unknown: float) -> float:
        """Seconds for which a pod holds a message."""
        rate = self._known_rate(settings)
        return self._habits.concurrency / rate if rate else unknown

    def _doubt(self, settings: Settings) -> float:
        service = 0 if settings.service_rate else self._service.doubt
        return min(MOST_DOUBT, DOUBT * math.hypot(self._arrivals.doubt, service))

    def _unproven_limit(self, settings: Settings) -> int | None:
        if settings.service_rate or math.isinf(self._service.rounds):
            return None
        if self._service.only_a_floor:
            return 0  # if the backlog is still there at the next sample, that will measure μ
        return UNPROVEN_GROWTH * max(1, self._fleet_when_unproven, round(self._service.rounds))
