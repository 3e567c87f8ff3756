"""A stream with one consumer group: what waits, what is pending, and the running totals."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

from queuescaler.simulation.behaviour import Behaviour

LOADED_ENTRIES = 10_000  # of a replayed backlog


@dataclass(slots=True, eq=False)
class Entry:
    sequence: int  # from 1, in order of arrival
    arrived_at: float
    size: float
    begun: bool = False  # its wait is over, even if that job is killed
    consumer: str = ""
    delivered_at: float = 0.0
    renewed_at: float = 0.0
    renew_every: float | None = None  # while a live pod holds it

    def last_renewal(self, now: float) -> float:
        """Worked out when asked for, which spares a timer for each entry."""
        if self.renew_every is None:
            return self.renewed_at
        return now - (now - self.delivered_at) % self.renew_every

    def stop_renewing(self, now: float) -> None:
        self.renewed_at, self.renew_every = self.last_renewal(now), None


class Stream:
    def __init__(self, behaviour: Behaviour) -> None:
        self._behaviour = behaviour
        self.waiting: deque[Entry] = deque()
        self.claimable: deque[Entry] = deque()  # pending for a dead pod, and idle for long enough
        self.pending: dict[int, Entry] = {}  # by sequence, in that order
        self.added = self.trimmed = self.trimmed_with_proof = 0

    @property
    def lag(self) -> int:
        """How many entries wait."""
        return len(self.waiting)

    def add(self, now: float, size: float) -> None:
        self.added += 1
        self.waiting.append(Entry(self.added, now, size))
        while len(self.waiting) > self._behaviour.max_length:
            self.waiting.popleft()
            self.trimmed += 1
            self.trimmed_with_proof += self._behaviour.proves_losses

    def read(self, now: float, consumer: str, count: float, into: deque[Entry]) -> None:
        """Takes up to `count` entries: a dead pod's if there are any, and otherwise new ones."""
        source = self.claimable or self.waiting
        for _ in range(int(min(count, len(source)))):
            entry = source.popleft()
            entry.consumer, entry.renew_every = consumer, self._behaviour.renew_every
            entry.delivered_at = entry.renewed_at = now
            into.append(entry)
            if not self._behaviour.noack:
                self.pending[entry.sequence] = entry

    def acknowledge(self, entry: Entry) -> None:
        self.pending.pop(entry.sequence, None)

    def add_abandoned(self, consumer: str, delivered_at: float) -> None:
        """An entry that was delivered earlier, and that no one will acknowledge or claim."""
        self.added += 1
        self.pending[self.added] = Entry(self.added, delivered_at, 0, True, consumer, delivered_at, delivered_at)


class ReplayedStream(Stream):
    """`waiting` holds only the head of the backlog, and the rest is read again, so a long one takes no more memory.

    For a stream that is never trimmed, and gets no retries.
    """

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
