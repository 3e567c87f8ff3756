"""Places in a stream whose position is known, for counting what lies past the cursor when `lag` can't."""

import bisect
from typing import NamedTuple

from queuescaler.queues.streams.ids import EntryId
from queuescaler.queues.streams.snapshot import Snapshot

LEAST_MARKS, MOST_MARKS = 16, 512
SPACING = 100  # entries between the marks that a scan leaves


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
