"""A stream whose backlog takes no more memory when it is long, because its messages can be read again."""

from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice

from queuescaler.simulation.behaviour import Behaviour
from queuescaler.simulation.stream import Entry, Stream

LOADED_ENTRIES = 10_000


class ReplayedStream(Stream):
    """`waiting` holds only the head of the backlog. For a stream that is never trimmed, and gets no retries."""

    def __init__(self, behaviour: Behaviour, messages_from: Callable[[int], Iterable[tuple[float, float]]]) -> None:
        """`messages_from` gives each arrival and size, after skipping so many."""
        super().__init__(behaviour)
        self._messages_from = messages_from
        self._unloaded = 0

    @property
    def lag(self) -> int:
        return len(self.waiting) + self._unloaded

    def add(self, now: float, size: float) -> None:
        self.added += 1
        if self._unloaded or len(self.waiting) >= LOADED_ENTRIES:
            self._unloaded += 1
        else:
            self.waiting.append(Entry(self.added, now, size))

    def read(self, now: float, consumer: str, count: float, into: deque[Entry]) -> None:
        super().read(now, consumer, count, into)
        if self._unloaded and not self.waiting:
            loaded = self.added - self._unloaded
            messages = islice(self._messages_from(loaded), min(self._unloaded, LOADED_ENTRIES))
            self.waiting.extend(Entry(sequence, *message) for sequence, message in enumerate(messages, loaded + 1))
            self._unloaded -= len(self.waiting)
