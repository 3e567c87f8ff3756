"""All that the forecast, the guards and the reports may look at."""

import math
from collections import Counter
from typing import NamedTuple

from queuescaler.scaling.decision import rounded
from queuescaler.scaling.estimate.average import Estimate
from queuescaler.scaling.estimate.backlog import Deadline
from queuescaler.scaling.queue_inputs import QueueInputs, each_queue
from queuescaler.scaling.sample import Fleet, Reading
from queuescaler.scaling.settings import Settings
from queuescaler.scaling.state import Measured, State

USEFUL = 0.25  # of the drain time: a new pod is given at least this long to help


class Inputs(NamedTuple):
    time: float
    queue: Reading
    fleet: Fleet
    settings: Settings
    state: State
    arrival_rate: Estimate
    service_rate: Estimate | None
    startup: float
    queues: list[QueueInputs]
    deadlines: list[Deadline]  # of all the queues, soonest first
    buffered: int  # messages that wait in the workers' prefetch buffers

    @classmethod
    def of(cls, now: Measured, state: State, settings: Settings) -> "Inputs":
        """Figures are rounded here as they are printed, so that every sum checks by hand."""
        arrival_rate = state.arrivals.estimate(now.time, settings) or Estimate.exactly(0)
        service_rate = _service_rate(state, settings)
        queues = list(each_queue(now.time, now.queue, state.queues, rounded(arrival_rate.mean), settings))
        deadlines = (queue.deadline(each.messages, each.seconds) for queue in queues for each in queue.own_deadlines)
        return cls(
            *now,
            settings,
            state,
            Estimate(*map(rounded, arrival_rate)),
            service_rate and Estimate(*map(rounded, service_rate)),
            rounded(state.startup.estimate().mean),
            queues,
            sorted(deadlines, key=lambda deadline: deadline.seconds),
            _buffered(now, state),
        )

    @property
    def last_desired(self) -> int:
        return self.fleet.replicas if self.state.last_desired is None else self.state.last_desired

    @property
    def current(self) -> int:
        """The pods that can be kept with no new decision to grow."""
        return max(self.fleet.replicas, self.last_desired)

    @property
    def rate_is_learned(self) -> bool:
        """If not, `service_rate` is only what the age of the first jobs allows."""
        return bool(self.settings.service_rate or self.state.service.rate)

    @property
    def job_seconds(self) -> float:
        return self.state.concurrency.slots / self.service_rate.mean if self.service_rate else 0

    @property
    def most_urgent(self) -> QueueInputs:
        """The queue that has used up most of its drain time."""
        return max(self.queues, key=lambda queue: (queue.age / queue.drain_time, queue.reading.waiting))

    def useful_seconds(self, drain_time: float) -> float:
        """Without a least time, a deadline that a new pod can barely make would ask for any number of them."""
        return max(USEFUL * drain_time, self.startup / 2)

    @property
    def busy_pods(self) -> int:
        occupancy = self.state.occupancy
        return math.ceil(occupancy.in_progress / self.state.concurrency.slots) + occupancy.caught

    @property
    def pods_in_use(self) -> float:
        """For the account. A pod that is half full counts as a half."""
        occupancy, concurrency = self.state.occupancy, self.state.concurrency
        if self.state.outage or (self.state.silence.stalled and not self.queue.in_flight):
            return 0
        if (self.queue.oldest_age or 0) > max(self.job_seconds, 1):
            return occupancy.working
        if self.state.service.busy_time_is_visible(concurrency) or not self.service_rate:
            return min(occupancy.working, occupancy.in_progress / concurrency.slots + occupancy.caught)
        return min(occupancy.working, self.arrival_rate.mean / self.service_rate.mean + occupancy.caught)


def _buffered(now: Measured, state: State) -> int:
    """If messages wait although some pod holds only a few, what the others hold beyond that has not been begun."""
    settling = state.settling
    if settling.full_from is None or now.time < settling.drained_at or not state.concurrency.several:
        return now.queue.buffered
    held: Counter[str] = Counter()
    for each in now.queue.held:
        if each.consumer and each.seconds <= state.jobs.long_after:
            held[each.consumer] += each.entries
    return max(now.queue.buffered, held.total() - len(held) * min(held.values(), default=0))


def _service_rate(state: State, settings: Settings) -> Estimate | None:
    if settings.service_rate:
        return Estimate.exactly(settings.service_rate)
    learned, by_littles_law = state.service.estimate(), _by_littles_law(state)
    if learned is None:
        return Estimate.exactly(by_littles_law) if by_littles_law else None
    # Less than one job's time may have shown only part of a wave of jobs that began together.
    if by_littles_law and 0 < state.service.average.total.seconds < (state.jobs.holding_time or 0):
        return learned._replace(high=max(learned.high, by_littles_law))
    return learned


def _by_littles_law(state: State) -> float | None:
    """What a pod holds, over how long. If no job has finished, each takes at least as long as the first so far."""
    silence, seconds = state.silence.work, state.jobs.holding_time
    if seconds is None and silence.held_seconds and state.occupancy.in_progress:
        return state.concurrency.slots / silence.seconds
    return state.concurrency.slots / seconds if seconds and state.concurrency.several else None
