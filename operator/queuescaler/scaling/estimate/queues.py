"""What is learned of each queue by itself. Workers choose between queues, so each has its own backlog and deadlines."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from queuescaler.scaling.estimate.arrivals import Arrivals
from queuescaler.scaling.estimate.average import Tally
from queuescaler.scaling.estimate.backlog import Backlog, Deadline
from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.sample import QueueKey, Reading
from queuescaler.scaling.settings import Settings

MEMORY_DELIVERIES = 50
PRIOR_DELIVERIES = 4  # the weight of the first guess, that workers take from each queue in turn


class Turns(NamedTuple):
    """A queue's part in the deliveries, while messages waited in others."""

    while_waiting: Tally = Tally()  # and one of its own waited all through
    lately: Tally = Tally()

    def learn(self, own: Interval, total: Interval) -> "Turns":
        others_waited = total.before.waiting > own.before.waiting and total.after.waiting > own.after.waiting
        if not others_waited or not total.delivered:
            return self
        new = Tally(min(own.delivered, total.delivered), total.delivered)
        while_waiting = _with(self.while_waiting, new) if own.backlogged else self.while_waiting
        return Turns(while_waiting, _with(self.lately, new))

    def share(self, rivals: int) -> float:
        """What it would get if it had a backlog: 1 with priority, and next to nothing behind one that has."""
        seen, lately = self.while_waiting, self.lately
        waiting = (seen.events + PRIOR_DELIVERIES / (1 + rivals)) / (seen.exposure + PRIOR_DELIVERIES)
        return max(waiting, lately.events / (lately.exposure + PRIOR_DELIVERIES))


class QueueEstimates(NamedTuple):
    backlog: Backlog = Backlog()
    arrivals: Arrivals = Arrivals()
    turns: Turns = Turns()

    def deadlines(self, time: float, queue: Reading, drain_time: float) -> Iterator[Deadline]:
        """Priorities and a pattern's streams are not read in order of age, so the oldest may be older than we think."""
        cohorts, age = self.backlog.cohorts, queue.oldest_age or 0
        several_streams = any(len(each.shares) > 1 for each in (queue, *(s.reading or queue for s in queue.shares)))
        overtaken = several_streams or not queue.in_order
        behind = age - (time - cohorts[0].arrived_at) if cohorts and overtaken and age < drain_time else 0
        return self.backlog.deadlines(time + max(0, behind), drain_time)


def learn_each(
    known: Mapping[QueueKey, QueueEstimates], time: float, queue: Reading, total: Interval | None, settings: Settings
) -> dict[QueueKey, QueueEstimates]:
    before, learned = total.before.by_queue() if total else {}, {}
    for key, reading in queue.by_queue().items():
        backlog, arrivals, turns = known.get(key, QueueEstimates())
        own = total._replace(before=before[key], after=reading) if total and key in before else None
        if own and total and total.is_comparable and own.is_comparable and reading is not queue:
            arrivals = arrivals.learn(own, replace(settings, drain_time=settings.drain_time_of(key)))
            turns = turns.learn(own, total)
        if own and own.arrivals_are_known:
            backlog = backlog.learn(own, settings.drain_time_of(key))
        else:
            rate = arrivals.estimate(time, settings)
            backlog = Backlog.at_first_sight(time, reading, rate.mean if rate else 0, settings.drain_time_of(key))
        learned[key] = QueueEstimates(backlog, arrivals, turns)
    return learned


def _with(tally: Tally, new: Tally) -> Tally:
    return tally.times(MEMORY_DELIVERIES / max(MEMORY_DELIVERIES, tally.exposure)).plus(new)
