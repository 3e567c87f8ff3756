"""BullMQ's log of each change of a job's state, which is timed by Redis's clock.

Entries hold return values, and Redis can't leave a field out. So the bytes are rationed, and no value is kept.
"""

import math
from typing import NamedTuple

from queuescaler.queues.bullmq.keys import Command, Keys, number
from queuescaler.queues.redis.replies import expect, malformed, pair

COMMAND = "XREVRANGE"
BYTES_PER_SECOND, MOST_BYTES = 250_000, 1_000_000  # of all a reader's queues: in the long run, and in one reading
ENTRY_BYTES = 200  # charged beyond its values, which limits a reading to about 4,000 entries
LARGEST_PAGE = 32  # entries, whose size shows only once they have come
RETRY_SECONDS = 60.0  # after a refusal


class Event(NamedTuple):
    id: bytes
    time: float
    name: bytes
    job: bytes
    previous: bytes  # the job's state
    due: float  # of a delayed job
    size: int


class Events(NamedTuple):
    entries: tuple[Event, ...] = ()  # oldest first, up to the snapshot
    whole: bool = False  # none is missing since the last reading
    cursor: bytes | None = None  # for the next reading

    def count(self, *names: bytes) -> int:
        return sum(event.name in names for event in self.entries)


class EventLog:
    def __init__(self) -> None:
        self.refused = False
        self.part = 1.0  # of the ration
        self._credit, self._time, self._retry_at = float(MOST_BYTES), -math.inf, -math.inf

    def newest(self, now: float, cursor: bytes | None) -> Command | None:
        """To be sent with the counts, so that the log is cut at the same instant. None while it must be left alone."""
        self._credit = min(
            self.part * MOST_BYTES, self._credit + self.part * BYTES_PER_SECOND * max(0, now - self._time)
        )
        self._time = now
        if self._credit <= 0 or now < self._retry_at <= now + RETRY_SECONDS:
            return None
        return COMMAND, "events", "+", f"({cursor.decode()}" if cursor else "-", "COUNT", 1

    async def read(self, keys: Keys, newest: object, cursor: bytes | None) -> Events:
        """Reads back from the reply to `newest`, as far as the cursor or the ration allows."""
        if newest is None:
            return Events()
        self.refused = isinstance(newest, Exception)
        if self.refused:
            self._retry_at = self._time + RETRY_SECONDS
            return Events()
        page = found = self._entries(newest)
        if not found:
            return Events((), bool(cursor), cursor)  # Bull has no log
        largest = 0
        while page and found[-1].id != cursor and self._credit > 0:
            largest = max(largest, *(event.size for event in page))
            size = max(1, min(LARGEST_PAGE, 3 * len(found), int(self._credit / largest)))
            span = f"({found[-1].id.decode()}", cursor.decode() if cursor else "-"
            page = self._entries(*await keys.read([(COMMAND, "events", *span, "COUNT", size)]))
            found = [*found, *page]
        whole = found[-1].id == cursor if cursor else not page  # a trim may have passed the cursor
        return Events(tuple(event for event in reversed(found) if event.id != cursor), whole, found[0].id)

    def _entries(self, reply: object) -> list[Event]:
        events = [_event(*pair(entry)) for entry in expect(reply, list)]
        self._credit -= sum(event.size for event in events)
        return events


def _event(entry_id: object, body: object) -> Event:
    entry_id, values = expect(entry_id, bytes), expect(body, dict)
    milliseconds, _, serial = entry_id.partition(b"-")
    if not (milliseconds.isdigit() and serial.isdigit() and len(entry_id) < 42):
        raise malformed()
    name, job, previous, due = (expect(values.get(key, b""), bytes) for key in (b"event", b"jobId", b"prev", b"delay"))
    size = ENTRY_BYTES + sum(len(expect(value, bytes)) for value in values.values())
    return Event(entry_id, int(milliseconds) / 1000, name, job, previous, (number(due) or 0) / 1000, size)
