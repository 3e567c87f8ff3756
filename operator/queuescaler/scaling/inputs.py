"""All that the forecast, the guards and the reports may look at."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from queuescaler.scaling.decision import rounded
from queuescaler.scaling.estimate.arrivals import ByQueue
from queuescaler.scaling.estimate.jobs import ROUNDS
from queuescaler.scaling.sample import Fleet, QueueKey, Reading
from queuescaler.scaling.settings import AIM, USEFUL, Settings
from queuescaler.scaling.state import State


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


class Inputs(NamedTuple):
    time: float
    queue: Reading
    fleet: Fleet
    settings: Settings
    state: State
    arrival_rate: float
    service_rate: float | None
    startup: float
    queues: list[QueueInputs]
    deadlines: list[Deadline]  # of all the queues

    @classmethod
    def of(cls, total: Reading, whole: Reading, state: State, settings: Settings) -> "Inputs":
        """Figures are rounded here as they are printed, so that every sum checks by hand."""
        rate, startup = settings.service_rate or _rate(state, total), rounded(state.startup.seconds())
        queues = list(_each_queue(total, whole, state, settings, (rate or 0) / state.concurrency.slots))
        arriving = state.arrivals.rate(state.time, settings.drain_time)
        arriving += sum(each.allowed - each.arrival_rate for each in queues if each.allowed is not None)
        deadlines = [
            Deadline(queue.with_others(count, seconds), seconds - (1 - AIM) * queue.drain_time)
            for queue in queues
            if queue.waiting
            for count, seconds in state.queues[queue.key].backlog.deadlines(state.time, queue.reading, queue.drain_time)
        ]
        arriving, rate = rounded(max(0, arriving)), rate and rounded(rate)
        return cls(state.time, total, state.fleet, settings, state, arriving, rate, startup, queues, deadlines)

    @property
    def current(self) -> int:
        """The pods that can be kept with no new decision to grow."""
        return max(self.fleet.replicas, self.state.last_desired)

    @property
    def rate_is_learned(self) -> bool:
        """If not, `service_rate` is only what the age of the first jobs allows."""
        return bool(self.settings.service_rate or self.state.service.rate)

    @property
    def job_seconds(self) -> float:
        return self.state.concurrency.slots / self.service_rate if self.service_rate else 0

    @property
    def reaction_time(self) -> float:
        """From asking for a pod until it has begun all of its first read."""
        jobs = self.state.jobs
        return self.startup + (jobs.long_after if jobs.holding_time and self.state.account.reads_wait_in_turn else 0)

    @property
    def slack(self) -> float:
        """The share of the drain time that a message can spend in the queue, and still be saved by a new pod."""
        return max(USEFUL, 1 - self.reaction_time / self.settings.drain_time)

    @property
    def load(self) -> float:
        """The pods that the arrivals keep busy."""
        return self.arrival_rate / self.service_rate if self.service_rate else 0

    @property
    def most_urgent(self) -> QueueInputs:
        """The queue that has used up most of its drain time."""
        return max(self.queues, key=lambda queue: (queue.age / queue.drain_time, queue.reading.waiting))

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
    """Moves them from `waiting` to `claimed`: those that a worker has taken, or a limit holds back, or nobody reads."""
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
