"""Counts the entries past a group's cursor. Redis's own `lag` is often nil, and on older servers too high."""

import bisect
from typing import NamedTuple

from queuescaler.streams.connections import Client
from queuescaler.streams.marks import Bracket, Marks
from queuescaler.streams.snapshot import Snapshot, ids_between

TOLERANCE = 0.01
WINDOW, WINDOW_BYTES = 100, 256 * 1024  # entries read at the head, and again at the cursor
SCAN, SCAN_BYTES = 10_000, 2 * 1024 * 1024  # entries that one sample may scan
SCAN_ALLOWANCE = 100_000  # entries scanned before the cursor has to earn more by moving
FORGETTING = 0.95  # per sample, of the largest entry seen


class Count(NamedTuple):
    waiting: int
    exact: bool
    improving: bool = False  # another sample would scan further


def plain_count(snapshot: Snapshot) -> int | None:
    """What needs no look at the entries: nothing waits, or everything does."""
    if not snapshot.first or not snapshot.last or snapshot.cursor >= snapshot.last:
        return 0
    return snapshot.length if snapshot.cursor < snapshot.first else None


def _windowed_count(snapshot: Snapshot) -> int | None:
    """Exact when the tail reaches the stream's end, or the head reaches the cursor."""
    if snapshot.tail and snapshot.tail[-1] == snapshot.last:
        return len(snapshot.tail) - bisect.bisect_right(snapshot.tail, snapshot.cursor)
    if snapshot.head and snapshot.head[-1] >= snapshot.cursor:
        return snapshot.length - bisect.bisect_right(snapshot.head, snapshot.cursor)
    return None


class WaitingCounter:
    def __init__(self, stream: str) -> None:
        self._stream = stream
        self._entry_bytes = 0.0
        self.start_over()

    def start_over(self) -> None:
        self._marks = Marks()
        self._lag_was_right = False
        self._allowance = SCAN_ALLOWANCE
        self._position: int | None = None
        self._removed_when_marked: int | None = None

    def window_size(self, snapshot: Snapshot) -> int:
        return self._entries_in(WINDOW_BYTES, WINDOW, snapshot)

    async def count(self, client: Client, snapshot: Snapshot) -> Count:
        self._entry_bytes = max(self._entry_bytes * FORGETTING, snapshot.entry_bytes)
        self._drop_marks_after_deletions(snapshot)
        self._marks.note(snapshot)
        waiting = plain_count(snapshot)
        if waiting is None:
            waiting = _windowed_count(snapshot)
        if waiting is None:
            count = await self._count_far(client, snapshot)
        else:
            count, self._lag_was_right = Count(waiting, exact=True), snapshot.lag == waiting
        position = snapshot.added - count.waiting
        if self._position is not None and not count.improving:
            self._allowance = min(SCAN_ALLOWANCE, self._allowance + max(0, position - self._position))
        self._position = position
        return count

    async def _count_far(self, client: Client, snapshot: Snapshot) -> Count:
        """The cursor is far from both ends. Believe `lag` as far as the marks bear it out, and else scan."""
        bracket, lag = self._bracket(snapshot), snapshot.lag
        if lag is not None and bracket.least <= lag <= bracket.most:
            if self._lag_was_right and snapshot.last_deleted <= snapshot.cursor:
                return Count(lag, exact=True)
            if abs(lag - bracket.likely) <= TOLERANCE * lag:
                return Count(lag, exact=not snapshot.removed or bracket.least == bracket.most)
        self._lag_was_right = False
        if self._worth_scanning(bracket):
            await self._scan(client, snapshot, bracket)
            bracket = self._bracket(snapshot)
        if lag is not None and bracket.least <= lag <= bracket.most:
            self._lag_was_right = bracket.least == bracket.most
            return Count(lag, self._lag_was_right, self._worth_scanning(bracket))
        return Count(bracket.likely, False, self._worth_scanning(bracket))

    def _bracket(self, snapshot: Snapshot) -> Bracket:
        """The marks' answer, held within what the windows prove."""
        at_least = max(1, len(snapshot.tail) - bisect.bisect_right(snapshot.tail, snapshot.cursor))
        at_most = snapshot.length - len(snapshot.head)
        *counts, above = self._marks.bracket(snapshot)
        least, likely, most = (min(max(count, at_least), at_most) for count in counts[:3])
        return Bracket(least, likely, most, above)

    def _worth_scanning(self, bracket: Bracket) -> bool:
        return self._allowance > 0 and bracket.most - bracket.least > max(WINDOW, TOLERANCE * bracket.least)

    async def _scan(self, client: Client, snapshot: Snapshot, bracket: Bracket) -> None:
        most = self._entries_in(SCAN_BYTES, SCAN, snapshot)
        ids, largest = await ids_between(client, self._stream, snapshot.cursor, bracket.above.entry, most)
        self._marks.add_scan(bracket.above, ids, snapshot.cursor if len(ids) < most else None)
        self._entry_bytes = max(self._entry_bytes, largest)
        self._allowance -= SCAN * max(1, len(ids)) // most  # large entries use it up as fast as many small ones

    def _drop_marks_after_deletions(self, snapshot: Snapshot) -> None:
        """Deleting a waiting entry shifts the position of every mark before it."""
        if snapshot.last_deleted <= snapshot.cursor or self._removed_when_marked is None:
            self._removed_when_marked = snapshot.removed
        elif snapshot.removed - self._removed_when_marked > TOLERANCE * (snapshot.added - (self._position or 0)):
            self._marks, self._removed_when_marked = Marks(), snapshot.removed

    def _entries_in(self, budget: int, most: int, snapshot: Snapshot) -> int:
        return max(2, min(most, int(budget / max(self._entry_bytes, snapshot.entry_bytes, 1))))
