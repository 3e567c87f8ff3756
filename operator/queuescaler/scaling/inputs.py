"""All that the forecast, the guards and the reports may look at."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from queuescaler.scaling.decision import rounded
from queuescaler.scaling.estimate.arrivals import ByQueue
from queuescaler.scaling.estimate.jobs import ROUNDS
from queuescaler.scaling.estimate.startup import SLOW
from queuescaler.scaling.sample import QueueKey, Reading
from queuescaler.scaling.settings import AIM, USEFUL, Settings
from queuescaler.scaling.state import State

LEAD, LEAD_SECONDS = 1.25, 4.0  # start-up times, since starts vary, and two samples
MIN_DELAY_SECONDS = 15.0  # the HPA looks no more often


class Deadline(NamedTuple):
    messages: int  # that must have begun by then
    seconds: float  # until we mean them to have; negative once that has passed


class QueueInputs(NamedTuple):
    """One queue: its own promise, and how much the others get in its way."""

    key: QueueKey
    reading: Reading
    drain_time: float
    arrival_rate: float
    share: float  # of the deliveries, while it competes with the others
    others_waiting: int
    others_arriving: float
    waiting: int  # those that more pods would begin sooner
    allowed: float | None  # messages a second, if something other than the pods sets the pace; 0 if nobody reads it

    @property
    def age(self) -> float:
        return self.reading.oldest_age or 0

    def with_others(self, messages: int, seconds: float) -> int:
        """The messages that workers will have begun by the time that they have begun so many of this queue's."""
        there_to_take = self.others_waiting + self.others_arriving * max(0, seconds)
        return messages + round(min(messages * (1 / self.share - 1), there_to_take)) if there_to_take else messages


class Inputs:
    """Each figure is worked out once. Those that are printed are rounded here, so that every sum checks by hand."""

    def __init__(self, queue: Reading, whole: Reading, state: State, settings: Settings) -> None:
        self.time, self.queue, self.fleet, self.settings, self.state = state.time, queue, state.fleet, settings, state
        self.current = max(state.fleet.replicas, state.last_desired)  # pods that can stay with no new decision to grow

        rate, slots = settings.service_rate or _rate(state, queue), state.concurrency.slots
        self.service_rate = rate and rounded(rate)
        self.rate_is_learned = bool(settings.service_rate or state.service.rate)  # or guessed from the first jobs' ages
        self.job_seconds = slots / self.service_rate if self.service_rate else 0

        self.queues = list(_each_queue(queue, whole, state, settings, (rate or 0) / slots))
        self.most_urgent = max(self.queues, key=lambda each: (each.age / each.drain_time, each.reading.waiting))
        self.deadlines = [
            Deadline(each.with_others(count, seconds), seconds - (1 - AIM) * each.drain_time)
            for each in self.queues
            if each.waiting
            for count, seconds in state.queues[each.key].backlog.deadlines(self.time, each.reading, each.drain_time)
        ]

        arriving = state.arrivals.rate(self.time, settings.drain_time)
        arriving += sum(each.allowed - each.arrival_rate for each in self.queues if each.allowed is not None)
        self.arrival_rate = rounded(max(0, arriving))
        self.load = self.arrival_rate / self.service_rate if self.service_rate else 0  # pods that arrivals keep busy

        self.startup = rounded(state.startup.seconds())
        self.lead = LEAD * state.startup.seconds(SLOW) + LEAD_SECONDS  # a pod is asked for this long before its need
        given = settings.scale_down_delay
        self.delay = max(self.startup, MIN_DELAY_SECONDS) if given is None else given  # before a pod goes
        first_read = state.jobs.long_after if state.jobs.holding_time and state.account.reads_wait_in_turn else 0
        self.reaction_time = self.startup + first_read  # from asking for a pod until it has begun all of its first read
        # The share of the drain time that a message can spend in the queue, and still be saved by a new pod.
        self.slack = max(USEFUL, 1 - self.reaction_time / settings.drain_time)

    @property
    def pods_in_use(self) -> float:
        """For the account. A pod that is half full counts as a half."""
        state, occupancy = self.state, self.state.occupancy
        if state.outage or (state.stall.unusual and not self.queue.in_flight):
            return 0
        if (self.queue.oldest_age or 0) > max(self.job_seconds, 1):
            return occupancy.working
        busy = occupancy.in_progress / state.concurrency.slots
        if self.service_rate and not state.visibility.holds(self.queue, state.concurrency, state.service.rate):
            busy = state.throughput / self.service_rate  # the utilization law
        return min(occupancy.working, busy + occupancy.caught)


def _each_queue(total: Reading, whole: Reading, state: State, settings: Settings, slot: float) -> Iterator[QueueInputs]:
    """`slot` is the messages a second that one slot does."""
    readings = total.by_queue()
    rates = {key: rounded(state.queues[key].arrivals.rate(state.time, settings.drain_time)) for key in readings}
    backlogs, arriving = sum(bool(reading.waiting) for reading in readings.values()), sum(rates.values())
    for key, reading in whole.by_queue().items():
        turns, waiting, drain_time = state.queues[key].turns, readings[key].waiting, settings.drain_time_of(key)
        allowed = 0 if turns.unread else allowed_rate(reading, slot, drain_time)
        share, others = turns.share(backlogs - bool(waiting)), (total.waiting - waiting, arriving - rates[key])
        yield QueueInputs(key, reading, drain_time, rates[key], share, *others, waiting * (allowed is None), allowed)


def _rate(state: State, queue: Reading) -> float | None:
    """Until a few rounds of jobs have been seen, Little's law: what a pod holds, over how long.

    If no job has finished, each takes at least as long as the first so far.
    """
    rate, seconds, slots = state.service.rate, state.jobs.holding_time, state.concurrency.slots
    if state.jobs.curve.longest is None:
        return rate or (slots / state.stall.seconds if state.stall.seconds and state.occupancy.in_progress else None)
    all_begun = not (queue.buffered or state.account.reads_wait_in_turn)
    early = rate is None or (all_begun and 0 < state.service.average.total.seconds < ROUNDS * seconds)
    return max(rate or 0, slots / seconds) if early and seconds else rate


def within_reach(queue: Reading, known: ByQueue) -> Reading:
    """Counts as `claimed`, and not `waiting`, what a worker has taken, or a limit holds back, or nobody reads."""
    unread = [key for key, each in known.items() if each.turns.unread]
    if not (queue.claimed or unread or any(each.allowance for each in queue.by_queue().values())):
        return queue
    parts = {
        key: _without(
            each, each.waiting if key in unread or (each.allowance and each.allowance.reached) else each.claimed
        )
        for key, each in queue.by_queue().items()
    }
    shares = tuple(share._replace(reading=parts.get(share[:2])) for share in queue.shares if len(queue.shares) > 1)
    total = _without(queue, sum(each.claimed for each in parts.values()))
    return replace(total, shares=shares, deaf=0 if unread else queue.deaf)  # a worker may well leave such a queue alone


def allowed_rate(queue: Reading, slot_rate: float, drain_time: float) -> float | None:
    """What the library's limit lets through, if that is too little to begin the waiting messages in time."""
    rate, concurrency, reached = queue.allowance or (None, None, False)
    most = min(rate or math.inf, (concurrency or 0) * slot_rate or math.inf)
    return most if most < math.inf and queue.waiting > (0 if reached else most * drain_time) else None


def _without(queue: Reading, messages: int) -> Reading:
    age = queue.oldest_age if queue.waiting > messages else None
    return replace(queue, waiting=queue.waiting - messages, claimed=messages, oldest_age=age)
