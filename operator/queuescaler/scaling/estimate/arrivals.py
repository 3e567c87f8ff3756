"""When messages arrive: the arrival rate λ, and the times of those that wait, so that their deadlines don't recede.

Workers choose between queues, so each queue has its own backlog, arrival rate and share of the workers' time.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from queuescaler.scaling.estimate.average import SURPRISE_SIGMAS, Average, Tally
from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.sample import QueueKey, Reading
from queuescaler.scaling.settings import MIN_HISTORY_SECONDS, MIN_WINDOW_SECONDS, TOLERATED, Settings

MEMORY_DRAIN_TIMES = 4
MEMORY_LUMPS = 10
COHORTS_PER_DRAIN_TIME = 30
MEMORY_DELIVERIES = 50
PRIOR_DELIVERIES = 4  # the weight of the first guess, that workers take from each queue in turn


class Cohort(NamedTuple):
    """Messages that arrived at about the same time."""

    arrived_at: float
    messages: float


class Arrivals(NamedTuple):
    """An even flow, plus lumps if they keep coming. A single lump is backlog, and not a rate."""

    latest: tuple[float, ...] = ()  # the rates of the last two intervals
    flow: Average = Average()
    flow_before_change: float = math.inf
    lumps: tuple[Cohort, ...] = ()

    def learn(self, interval: Interval, drain_time: float) -> "Arrivals":
        latest = (*self.latest[-1:], interval.arrivals / interval.seconds)
        if not self.latest:  # the first could be a flow or a lump
            return self._replace(latest=latest)
        expected = min(self.latest) * interval.seconds  # of two, since a lump may straddle a sample
        even = min(interval.arrivals, expected + SURPRISE_SIGMAS * (math.sqrt(expected) + 1))
        if interval.arrivals > 3 * even:  # clearly a lump, which must not look like a rise either
            even = expected
        memory = max(MEMORY_DRAIN_TIMES * drain_time, MIN_HISTORY_SECONDS)
        flow = self.flow.add(Tally(even, interval.seconds, interval.seconds), seconds=memory)
        lumps = self._lumps_with(Cohort(interval.end, interval.arrivals - even), interval.seconds, memory)
        changed = flow.since_change()
        if changed and changed.total.rate > flow.total.rate:  # the first moments of a rise looked like a lump
            return Arrivals(latest, changed, self._believed_flow(drain_time))
        if changed and len(changed.tallies) > 1:  # one empty interval may be chance, or a producer's hiccup
            return Arrivals(latest, changed, self._believed_flow(drain_time), lumps)
        return Arrivals(latest, flow, self.flow_before_change, lumps)

    def rate(self, time: float, drain_time: float) -> float:
        return self._believed_flow(drain_time) + self._lump_rate(time) if self.flow.tallies else 0

    def _believed_flow(self, drain_time: float) -> float:
        """Up to a doubling is believed at once. More is believed as it lasts, since a spike may pass."""
        rate, lasted = self.flow.total.rate, self.flow.total.seconds / (TOLERATED * drain_time)
        return rate - max(0, rate - 2 * self.flow_before_change) * max(0, 1 - lasted)

    def _lumps_with(self, new: Cohort, interval: float, memory: float) -> tuple[Cohort, ...]:
        lumps = [lump for lump in self.lumps if new.arrived_at - lump.arrived_at <= memory]
        if new.messages:
            rest = lumps.pop().messages if lumps and new.arrived_at - lumps[-1].arrived_at < 1.5 * interval else 0
            lumps.append(Cohort(new.arrived_at, rest + new.messages))
        return tuple(lumps[-MEMORY_LUMPS:])

    def _lump_rate(self, time: float) -> float:
        """From the third lump on, and without the largest. It fades once the next is overdue."""
        if len(self.lumps) < 3:
            return 0
        sizes, (first, second, *_, last) = [lump.messages for lump in self.lumps], self.lumps
        return (sum(sizes) - max(sizes)) / max(last.arrived_at - first.arrived_at, time - second.arrived_at)


class Backlog(NamedTuple):
    cohorts: tuple[Cohort, ...] = ()  # oldest first

    @classmethod
    def at_first_sight(cls, time: float, queue: Reading, arrival_rate: float, drain_time: float) -> "Backlog":
        """What the arrival rate explains came evenly, and the rest came with the oldest message.

        If that is overdue already, all get one whole drain time from now.
        """
        age = queue.oldest_age if queue.oldest_age and queue.oldest_age < drain_time else 0
        steps = COHORTS_PER_DRAIN_TIME
        each = min(queue.waiting, round(arrival_rate * age)) // steps
        even = (Cohort(time - age * (1 - step / steps), each) for step in range(steps))
        cohorts = (Cohort(time - age, queue.waiting - each * steps), *even)
        return cls(tuple(cohort for cohort in cohorts if cohort.messages))

    def learn(self, interval: Interval, drain_time: float) -> "Backlog":
        cohorts, since = list(self.cohorts), interval.end - interval.seconds
        known = sum(cohort.messages for cohort in cohorts)
        added = max(interval.arrivals, interval.after.waiting - known)
        if cohorts and since - cohorts[-1].arrived_at < drain_time / COHORTS_PER_DRAIN_TIME:
            cohorts[-1] = Cohort(cohorts[-1].arrived_at, cohorts[-1].messages + added)
        elif added:
            cohorts.append(Cohort(since, added))

        taken = known + added - interval.after.waiting
        while cohorts and taken >= cohorts[0].messages:
            taken -= cohorts.pop(0).messages
        if taken:
            cohorts[0] = Cohort(cohorts[0].arrived_at, cohorts[0].messages - taken)
        if len(cohorts) > 2 * COHORTS_PER_DRAIN_TIME:  # the oldest are overdue, and so all alike
            cohorts[:2] = [Cohort(cohorts[0].arrived_at, cohorts[0].messages + cohorts[1].messages)]
        return Backlog(tuple(cohorts))

    def deadlines(self, time: float, queue: Reading, drain_time: float) -> Iterator[tuple[int, float]]:
        """For each cohort: its messages with all that are ahead of them, and the seconds until they are late."""
        # Priorities and a pattern's streams are not read in order of age, so the oldest may be older than we think.
        age, ahead = queue.oldest_age or 0, 0.0
        several_streams = any(len(each.shares) > 1 for each in (queue, *(s.reading or queue for s in queue.shares)))
        if self.cohorts and (several_streams or not queue.in_order) and age < drain_time:
            time = max(time, self.cohorts[0].arrived_at + age)
        for arrived_at, messages in self.cohorts:
            ahead += messages
            yield round(ahead), arrived_at + drain_time - time


class Turns(NamedTuple):
    """A queue's part in the deliveries, while messages waited in others."""

    while_waiting: Tally = Tally()  # and one of its own waited all through
    lately: Tally = Tally()
    passed_over: Tally = Tally()  # what others have had, with none of theirs waiting and a pod idle, since it had any

    @property
    def unread(self) -> bool:
        return self.passed_over.events > 0 and self.passed_over.seconds >= MIN_WINDOW_SECONDS

    def learn(self, own: Interval, total: Interval, pods: int) -> "Turns":
        passed_over = self.passed_over if not own.delivered and (own.after.waiting or own.after.claimed) else Tally()
        if own.backlogged and not own.delivered and own.after.waiting == total.after.waiting:
            passed_over = passed_over.plus(Tally(total.delivered * (total.after.in_flight < pods), 0, own.seconds))
        others_waited = total.before.waiting > own.before.waiting and total.after.waiting > own.after.waiting
        if not others_waited or not total.delivered:
            return self._replace(passed_over=passed_over)
        new = Tally(min(own.delivered, total.delivered), total.delivered)
        while_waiting, lately = (each.faded(exposure=MEMORY_DELIVERIES).plus(new) for each in self[:2])
        return Turns(while_waiting if own.backlogged else self.while_waiting, lately, passed_over)

    def share(self, rivals: int) -> float:
        """What it would get if it had a backlog: 1 with priority, and next to nothing behind one that has."""
        seen, lately = self.while_waiting, self.lately
        waiting = (seen.events + PRIOR_DELIVERIES / (1 + rivals)) / (seen.exposure + PRIOR_DELIVERIES)
        return max(waiting, lately.events / (lately.exposure + PRIOR_DELIVERIES))


class QueueEstimates(NamedTuple):
    backlog: Backlog = Backlog()
    arrivals: Arrivals = Arrivals()
    turns: Turns = Turns()


ByQueue = Mapping[QueueKey, QueueEstimates]


def learn_each(known: ByQueue, total: Interval, overall: Arrivals, settings: Settings, pods: int) -> ByQueue:
    before, time, learned = total.before.by_queue(), total.end, {}
    for key, reading in total.after.by_queue().items():
        (backlog, arrivals, turns), drain_time = known.get(key, QueueEstimates()), settings.drain_time_of(key)
        own = total._replace(before=before[key], after=reading) if key in before and key in known else None
        if reading is total.after:
            arrivals = overall
        elif own and total.is_comparable and own.is_comparable:
            arrivals, turns = arrivals.learn(own, drain_time), turns.learn(own, total, pods)
        if own and own.arrivals_are_known:
            backlog = backlog.learn(own, drain_time)
        else:
            backlog = Backlog.at_first_sight(time, reading, arrivals.rate(time, drain_time), drain_time)
        learned[key] = QueueEstimates(backlog, arrivals, turns)
    return learned
