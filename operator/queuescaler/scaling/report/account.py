"""The account of how long messages waited, and of what the pods cost. No decision depends on it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from queuescaler.scaling.estimate.interval import MAX_GAP_SECONDS
from queuescaler.scaling.report.totals import Period, Totals, last_hour_with
from queuescaler.scaling.report.waits import Waits
from queuescaler.scaling.sample import Fleet, Reading, Sample

MISSED_AFTER, MIN_MISSED_SECONDS = 4, 10.0  # times the interval before, and seconds


class Account(NamedTuple):
    totals: Totals = Totals()
    last_hour: tuple[Period, ...] = ()
    knows_waits: bool = False  # those of the last interval
    time: float | None = None
    interval: float = math.inf  # between the last two samples
    pods: int = 0
    streams: Mapping[tuple[str, str], Waits] = {}

    def add(self, sample: Sample, drain_time: float, *, busy_pods: float, acknowledging: bool) -> "Account":
        time, before = sample.time, self.totals
        seconds = 0 if self.time is None else time - self.time
        missed = seconds > min(MAX_GAP_SECONDS, max(MISSED_AFTER * self.interval, MIN_MISSED_SECONDS))
        totals, pods = before, _paid_for(sample.fleet)
        if seconds <= MAX_GAP_SECONDS:
            paid = (self.pods + pods) / 2
            totals = totals._replace(
                pod_seconds=totals.pod_seconds + paid * seconds,
                busy_pod_seconds=totals.busy_pod_seconds + min(busy_pods, paid) * seconds,
            )

        streams = self.streams
        if isinstance(sample.queue, Reading):
            streams = {}
            for name, queue in _each_stream(sample.queue).items():
                if (waits := self.streams.get(name)) is None:
                    streams[name] = Waits.at_first_sight(time, queue)
                    continue
                streams[name], begun = waits.follow(
                    time,
                    queue,
                    drain_time,
                    missed=missed or waits.time != self.time,
                    readers=pods if acknowledging else None,
                )
                for each in begun.waits:
                    totals = totals.with_waits(each, drain_time)
                if begun.uncounted:
                    totals = totals._replace(uncounted=totals.uncounted + begun.uncounted)

        new = Period(0, totals.started - before.started, totals.late - before.late, totals.uncounted - before.uncounted)
        measured = isinstance(sample.queue, Reading) and all(waits.ids_are_times for waits in streams.values())
        last_hour, interval = last_hour_with(self.last_hour, seconds, new), seconds or self.interval
        return Account(totals, last_hour, measured and not new.uncounted, time, interval, pods, streams)

    def for_other_queues(self) -> "Account":
        return self._replace(streams={})


def _paid_for(fleet: Fleet) -> int:
    return fleet.replicas + sum(pod.terminating for pod in fleet.pods or ())


def _each_stream(queue: Reading) -> dict[tuple[str, str], Reading]:
    """Each is read in order, but workers choose between them."""
    return {(share.stream, share.group): share.reading for share in queue.shares if share.reading} or {("", ""): queue}
