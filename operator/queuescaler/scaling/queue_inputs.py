"""One queue, as the forecast sees it: its own promise, and how much the others get in its way."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from queuescaler.scaling.decision import rounded
from queuescaler.scaling.estimate.backlog import Deadline
from queuescaler.scaling.estimate.queues import QueueEstimates
from queuescaler.scaling.sample import QueueKey, Reading
from queuescaler.scaling.settings import TOLERATED, Settings


class QueueInputs(NamedTuple):
    key: QueueKey
    reading: Reading
    drain_time: float
    arrival_rate: float
    share: float  # of the deliveries, while it competes with the others
    others_waiting: int
    others_arriving: float
    own_deadlines: list[Deadline]

    @property
    def age(self) -> float:
        return self.reading.oldest_age or 0

    @property
    def tolerated_wait(self) -> float:
        return TOLERATED * self.drain_time

    def with_others(self, messages: int, seconds: float) -> int:
        """The messages that workers will have begun by the time that they have begun so many of this queue's."""
        if not (self.others_waiting or self.others_arriving):
            return messages
        there_to_take = self.others_waiting + self.others_arriving * max(0, seconds)
        return messages + round(min(messages * (1 / self.share - 1), there_to_take))

    def deadline(self, messages: int, seconds: float) -> Deadline:
        return Deadline(self.with_others(messages, seconds), seconds, self.drain_time)


def each_queue(
    time: float, queue: Reading, known: Mapping[QueueKey, QueueEstimates], arrival_rate: float, settings: Settings
) -> Iterator[QueueInputs]:
    readings = queue.by_queue()
    rates = dict.fromkeys(readings, arrival_rate)
    if len(readings) > 1:
        rates = {key: rounded(r.mean) if (r := known[key].arrivals.estimate(time, settings)) else 0 for key in readings}
    for key, reading in readings.items():
        drain_time = settings.drain_time_of(key)
        rivals = sum(bool(other.waiting) for name, other in readings.items() if name != key)
        others = queue.waiting - reading.waiting, sum(rate for name, rate in rates.items() if name != key)
        deadlines = list(known[key].deadlines(time, reading, drain_time))
        yield QueueInputs(key, reading, drain_time, rates[key], known[key].turns.share(rivals), *others, deadlines)
