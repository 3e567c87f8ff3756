"""The account of how long messages waited, and of what the pods cost. The late count feeds the reserve."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from queuescaler.scaling.estimate.interval import MAX_GAP_SECONDS
from queuescaler.scaling.report.totals import Period, Spread, Totals, count_of, last_hour_with
from queuescaler.scaling.report.waits import Waits
from queuescaler.scaling.sample import ONLY_QUEUE, Begun, Fleet, QueueKey, Reading, Sample
from queuescaler.scaling.settings import Settings

MISSED_AFTER, MIN_MISSED_SECONDS = 4, 10.0  # times the interval before, and seconds


class QueueAccount(NamedTuple):
    started: int = 0
    late: int = 0
    last_hour: tuple[Period, ...] = ()
    streams: Mapping[str, Waits] = {}  # one, or those that a pattern matched

    def counting(self, new: Period, seconds: float, streams: Mapping[str, Waits]) -> "QueueAccount":
        last_hour = last_hour_with(self.last_hour, seconds, new)
        return QueueAccount(self.started + new.started, self.late + new.late, last_hour, streams)


class Account(NamedTuple):
    totals: Totals = Totals()
    last_hour: tuple[Period, ...] = ()
    queues: Mapping[QueueKey, QueueAccount] = {}
    knows_waits: bool = False  # those of the last interval
    time: float | None = None
    interval: float = math.inf  # between the last two samples
    pods: int = 0

    @property
    def by_queue(self) -> dict[QueueKey, QueueAccount]:
        """Empty unless there are several."""
        return {key: account for key, account in self.queues.items() if key != ONLY_QUEUE}

    @property
    def hours_by_queue(self) -> dict[QueueKey, tuple[Period, ...]]:
        return {key: account.last_hour for key, account in self.by_queue.items()}

    @property
    def reads_wait_in_turn(self) -> bool:
        return any(
            waits.buffers.habit.works_in_turn for each in self.queues.values() for waits in each.streams.values()
        )

    def add(self, sample: Sample, settings: Settings, *, busy_pods: float, acknowledging: bool) -> "Account":
        time, totals, pods = sample.time, self.totals, _paid_for(sample.fleet)
        seconds = 0 if self.time is None else time - self.time
        missed = seconds > min(MAX_GAP_SECONDS, max(MISSED_AFTER * self.interval, MIN_MISSED_SECONDS))
        if seconds <= MAX_GAP_SECONDS:
            totals = totals.with_pods((self.pods + pods) / 2, busy_pods, seconds)

        readings = sample.queue.by_queue() if isinstance(sample.queue, Reading) else {}
        queues, holders = {}, pods if acknowledging else None
        shares = sample.queue.shares if isinstance(sample.queue, Reading) else ()
        missing = [(share.stream, share.group) for share in shares if not share.reading]
        for key in [*readings, *missing] if readings else self.queues:
            account, before, drain_time = self.queues.get(key, QueueAccount()), totals, settings.drain_time_of(key)
            streams = {} if readings else dict(account.streams)
            for name, stream in _each_stream(readings[key]).items() if key in readings else ():
                if stream.begun is not None:
                    totals = totals.with_waits(*_judged(stream.begun, drain_time), drain_time)
                elif waits := account.streams.get(name):
                    gap = missed or waits.time != self.time
                    streams[name], begun = waits.follow(time, stream, drain_time, missed=gap, holders=holders)
                    totals = totals.with_waits(begun.waits, begun.uncounted, drain_time)
                else:
                    streams[name] = Waits.at_first_sight(time, stream)
            queues[key] = account.counting(totals.since(before), seconds, streams)

        new = totals.since(self.totals)
        timed = all(waits.ids_are_times for account in queues.values() for waits in account.streams.values())
        knows_waits = bool(readings) and timed and not new.uncounted
        last_hour = last_hour_with(self.last_hour, seconds, new)
        return Account(totals, last_hour, queues, knows_waits, time, seconds or self.interval, pods)

    def without_streams(self) -> "Account":
        return self._replace(queues={key: account._replace(streams={}) for key, account in self.queues.items()})


def _judged(begun: Sequence[Begun], drain_time: float) -> tuple[list[Spread], int]:
    """The waits that are surely on one side of the drain time, and how many are not."""
    sure = [each for each in begun if each.least > drain_time or (each.most is not None and each.most <= drain_time)]
    waits = [Spread(each.least, each.most or each.least, each.messages) for each in sure if each.messages]
    return waits, sum(each.messages for each in begun) - count_of(waits)


def _paid_for(fleet: Fleet) -> int:
    return fleet.replicas + sum(pod.terminating for pod in fleet.pods)


def _each_stream(queue: Reading) -> dict[str, Reading]:
    """Each is read in order, but workers choose between them."""
    if not queue.shares:
        return {"": queue}
    readings = ((share.stream, share.reading) for share in queue.shares if share.reading)
    return {f"{name} {inner}": each for name, reading in readings for inner, each in _each_stream(reading).items()}
