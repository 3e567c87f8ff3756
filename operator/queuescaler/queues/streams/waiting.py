"""Counts the entries past a group's cursor. Redis's own `lag` is often nil, and on older servers too high."""

import bisect
from typing import NamedTuple

from queuescaler.queues.redis.connections import Client
from queuescaler.queues.streams.entries import Budget, EntryId
from queuescaler.queues.streams.snapshot import Snapshot, ids_between

LEAST_MARKS, MOST_MARKS = 16, 512
SPACING = 100  # entries between the marks that a scan leaves

TOLERANCE = 0.01
GLANCE = 4  # entries read at the cursor while `lag` can be believed
WINDOW, WINDOW_BYTES = 100, 256 * 1024  # read at the head, and again at the cursor, while it can't
SCAN_PAGE, SCAN_PAGES, SCAN_BYTES = 500, 20, 2 * 1024 * 1024  # what one sample may scan
SCANS, SCANS_PER = 10, 300.0  # samples that may scan, in so many seconds


class Mark(NamedTuple):
    entry: EntryId
    position: int  # entries ever added, less those that exist after this one


class Bracket(NamedTuple):
    """What the marks on either side of the cursor say about the number waiting."""

    least: int
    likely: int
    most: int
    above: Mark


class Marks:
    """Places in a stream whose position is known, for counting what lies past the cursor when `lag` can't."""

    def __init__(self) -> None:
        self._marks: list[Mark] = []

    def __len__(self) -> int:
        return len(self._marks)

    def note(self, snapshot: Snapshot, room: int) -> None:
        """Every sample leaves a mark at the stream's end, so a backlog that builds in sight needs no scan."""
        marks = self._marks
        if not marks or marks[-1].entry < snapshot.last_generated:
            marks.append(Mark(snapshot.last_generated, snapshot.added))
        del marks[: max(0, self._first_above(snapshot.cursor) - 1)]
        if len(marks) > min(MOST_MARKS, LEAST_MARKS + room):
            del marks[1:-1:2]

    def bracket(self, snapshot: Snapshot) -> Bracket:
        """Only for a snapshot in which something waits."""
        assert snapshot.first
        index = self._first_above(snapshot.cursor)
        above = self._marks[index]
        below = self._marks[index - 1] if index else Mark(snapshot.first, snapshot.removed + 1)
        share = (_place(snapshot.cursor, below, above) - _place(below.entry, below, above)) / (
            _place(above.entry, below, above) - _place(below.entry, below, above)
        )
        least, most = snapshot.added - above.position, snapshot.added - below.position
        if below.entry == snapshot.cursor and index:
            least = most
        return Bracket(least, round(most - share * (most - least)), most, above)

    def add_scan(self, start: Mark, ids: list[EntryId], reached: EntryId | None) -> None:
        """`ids` run down from `start`. `reached` is the cursor, if they go all the way to it."""
        found = [Mark(ids[back], start.position - back) for back in (*range(0, len(ids), SPACING), len(ids) - 1) if ids]
        if reached:
            found.append(Mark(reached, start.position - len(ids)))
        self._marks = sorted({mark.entry: mark for mark in (*self._marks, *found)}.values())

    def _first_above(self, entry: EntryId) -> int:
        return bisect.bisect_right(self._marks, entry, key=lambda mark: mark.entry)


def _place(entry: EntryId, below: Mark, above: Mark) -> int:
    """Ids are interpolated by their time, or by their sequence number if both marks have the same time."""
    return entry.sequence if below.entry.milliseconds == above.entry.milliseconds else entry.milliseconds


class Count(NamedTuple):
    waiting: int
    exact: bool
    improving: bool = False  # another sample would scan further


def plain_count(snapshot: Snapshot) -> int | None:
    """What needs no look at the entries: nothing waits, or everything does."""
    if not snapshot.first or not snapshot.last or snapshot.cursor >= snapshot.last:
        return 0
    return snapshot.length if snapshot.cursor < snapshot.first else None


def _exact_count(snapshot: Snapshot) -> int | None:
    """Also when the tail reaches the stream's end, or the head reaches the cursor."""
    if (waiting := plain_count(snapshot)) is not None:
        return waiting
    if snapshot.tail and snapshot.tail[-1] == snapshot.last:
        return len(snapshot.past_cursor)
    if snapshot.head and snapshot.head[-1] >= snapshot.cursor:
        return snapshot.length - bisect.bisect_right(snapshot.head, snapshot.cursor)
    return None


class WaitingCounter:
    def __init__(self, stream: str) -> None:
        self._stream = stream
        self._budget = Budget()
        self.start_over()

    def start_over(self) -> None:
        self.marks = Marks()
        self._proven_at: Snapshot | None = None  # when `lag` was last known to be right
        self._lag_was_believed = False
        self._position = 0  # of the cursor, at the last count
        self._scans, self._rested_at = 0, 0.0
        self._removed_when_marked: int | None = None

    def needs_window(self, snapshot: Snapshot) -> bool:
        """A glance that can't reach the stream's end would add nothing to a `lag` that is sound."""
        lag_will_do = (snapshot.lag or 0) > GLANCE and not snapshot.torn and self._lag_is_sound(snapshot)
        return plain_count(snapshot) is None and not lag_will_do

    def window_size(self, snapshot: Snapshot) -> int:
        self._budget.saw(0, snapshot.entry_bytes)
        # A window helps only if it can reach from one of the stream's ends to the cursor.
        out_of_reach = self._lag_was_believed and WINDOW < (snapshot.lag or 0) < snapshot.length - WINDOW
        return self._budget.entries(GLANCE if out_of_reach or self._lag_is_sound(snapshot) else WINDOW, WINDOW_BYTES)

    async def count(self, client: Client, snapshot: Snapshot, room: int) -> Count:
        self._budget.saw(len(snapshot.tail), snapshot.entry_bytes)
        if abs(snapshot.now - self._rested_at) > SCANS_PER:
            self._scans, self._rested_at = 0, snapshot.now
        self._drop_marks_after_deletions(snapshot)
        self.marks.note(snapshot, room)
        waiting = _exact_count(snapshot)
        count = await self._count_far(client, snapshot) if waiting is None else Count(waiting, exact=True)
        if snapshot.torn:
            count = count._replace(exact=False)
        self._lag_was_believed = count.waiting == snapshot.lag
        self._proven_at = snapshot if count.exact and self._lag_was_believed else None
        self._position = snapshot.added - count.waiting
        return count

    def _lag_is_sound(self, snapshot: Snapshot) -> bool:
        """It was right, and nothing that could have been waiting was deleted or trimmed since."""
        then = self._proven_at
        if then is None or snapshot.lag is None:
            return False
        return snapshot.last_deleted == then.last_deleted <= then.cursor and snapshot.removed <= self._position

    async def _count_far(self, client: Client, snapshot: Snapshot) -> Count:
        """The cursor is far from both ends. Believe `lag` as far as the marks bear it out, and else scan."""
        bracket, lag = self._bracket(snapshot), snapshot.lag
        deleted_ahead = snapshot.last_deleted > snapshot.cursor
        if lag is not None and bracket.least <= lag <= bracket.most:
            if self._lag_is_sound(snapshot):
                return Count(lag, exact=True)
            if abs(lag - bracket.likely) <= TOLERANCE * lag:
                return Count(lag, exact=bracket.least == bracket.most and not deleted_ahead)
        if self._worth_scanning(bracket):
            await self._scan(client, snapshot)
            bracket = self._bracket(snapshot)
        if lag is not None and bracket.least <= lag <= bracket.most:
            return Count(lag, bracket.least == bracket.most and not deleted_ahead, self._worth_scanning(bracket))
        return Count(bracket.likely, False, self._worth_scanning(bracket))

    def _bracket(self, snapshot: Snapshot) -> Bracket:
        """The marks' answer, held within what the windows prove."""
        tail, found = snapshot.past_cursor, self.marks.bracket(snapshot)
        if tail and tail[-1] >= found.above.entry:  # what lies between the cursor and the next mark is in sight
            count = snapshot.added - found.above.position + bisect.bisect_right(tail, found.above.entry)
            found = Bracket(count, count, count, found.above)
        at_least, at_most = len(tail) + 1, snapshot.length - len(snapshot.head)
        least, likely, most = (min(max(count, at_least), at_most) for count in found[:3])
        return Bracket(least, likely, most, found.above)

    def _worth_scanning(self, bracket: Bracket) -> bool:
        return self._scans < SCANS and bracket.most - bracket.least > max(WINDOW, TOLERANCE * bracket.least)

    async def _scan(self, client: Client, snapshot: Snapshot) -> None:
        """Backwards, from the nearest mark to the cursor."""
        self._scans += 1
        bytes_left = SCAN_BYTES
        for _ in range(SCAN_PAGES):
            start, most = self.marks.bracket(snapshot).above, self._budget.entries(SCAN_PAGE, bytes_left)
            ids, largest = await ids_between(client, self._stream, snapshot.cursor, start.entry, most)
            self.marks.add_scan(start, ids, snapshot.cursor if len(ids) < most else None)
            self._budget.saw(len(ids), largest)
            bytes_left -= len(ids) * largest
            if len(ids) < most or bytes_left <= largest:
                return

    def _drop_marks_after_deletions(self, snapshot: Snapshot) -> None:
        """Deleting a waiting entry shifts the position of every mark before it."""
        if snapshot.last_deleted <= snapshot.cursor or self._removed_when_marked is None:
            self._removed_when_marked = snapshot.removed
        elif snapshot.removed - self._removed_when_marked > TOLERANCE * (snapshot.added - self._position):
            self.marks, self._removed_when_marked = Marks(), snapshot.removed
