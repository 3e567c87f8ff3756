"""Remembers when the waiting messages arrived, so that their deadlines don't recede."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from queuescaler.scaling.sample import Reading

RESOLUTION = 40  # batches per drain time


class Deadline(NamedTuple):
    messages: int  # a batch, and all that is ahead of it
    age: float  # seconds that the batch has waited


@dataclass(slots=True)
class _Batch:
    arrived_at: float
    messages: int


class Deadlines:
    def __init__(self) -> None:
        self._batches: deque[_Batch] = deque()  # oldest first

    def learn(self, now: float, since: float, arrivals: int, queue: Reading, drain_time: float) -> None:
        batches = self._batches
        if batches and since - batches[-1].arrived_at < drain_time / RESOLUTION:
            batches[-1].messages += arrivals
        elif arrivals:
            batches.append(_Batch(since, arrivals))

        gone = sum(batch.messages for batch in batches) - queue.waiting
        if gone < 0:
            self._adopt(-gone, now, queue, drain_time)
        while gone > 0 and gone >= batches[0].messages:
            gone -= batches.popleft().messages
        if gone > 0:
            batches[0].messages -= gone
        while len(batches) > 2 * RESOLUTION:  # the oldest are overdue, and so all alike
            batches[0].messages += batches[1].messages
            del batches[1]

    def _adopt(self, messages: int, now: float, queue: Reading, drain_time: float) -> None:
        """Messages that were not seen to arrive. If they are already overdue, they get one whole drain time."""
        age = queue.oldest_age or 0
        if self._batches or age >= drain_time:
            self._batches.append(_Batch(now, messages))
        else:
            self._batches.append(_Batch(now - age, messages))

    def pending(self, now: float) -> list[Deadline]:
        deadlines, ahead = [], 0
        for batch in self._batches:
            ahead += batch.messages
            deadlines.append(Deadline(ahead, now - batch.arrived_at))
        return deadlines
