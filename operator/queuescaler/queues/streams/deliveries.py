"""Follows pending entries from one sample to the next, since Redis forgets a delivery when its lease is renewed.

A consumer that claims its own entry looks like a renewal. A job from before the first sample counts from its last one.
It does no I/O and reads no clock, so a simulator can feed it too.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from queuescaler.queues.streams.entries import EntryId
from queuescaler.queues.streams.prefetch import PrefetchDetector, Read
from queuescaler.scaling.sample import Held

SAME_READ = 0.01  # seconds; Redis 7.0 reads its clock anew for each entry that it delivers
CLOCK_ERROR = 0.2  # seconds; the time and the idle times can come from different round trips


class Pending(NamedTuple):
    entry: EntryId
    consumer: str
    idle: float  # seconds since it was last delivered or claimed


class Gap(NamedTuple):
    """Ids that were not listed, so that an entry missing there may still be pending."""

    after: EntryId  # the last one listed before it
    through: EntryId
    entries: int


class Holdings(NamedTuple):
    held: tuple[Held, ...]
    buffered: int
    buffered_age: float | None


class Deliveries:
    """Of one stream and one group. It remembers only the entries of the last list."""

    def __init__(self) -> None:
        self._read_of: dict[EntryId, Read] = {}
        self._prefetch = PrefetchDetector()
        self._is_first_sample = True

    def update(self, now: float, pending: Sequence[Pending], gaps: Sequence[Gap] = ()) -> Holdings:
        """`now` is Unix time, as in the ids, and `pending` is in id order."""
        self._note_departures(now, pending, gaps)
        reads = self._group_by_read(now, pending)
        self._read_of = {each.entry: read for read, entries in reads.items() for each in entries}
        self._is_first_sample = False
        for read, entries in reads.items():
            read.ahead = [each.entry for each in entries if read.front is None or each.entry > read.front]
            read.in_order &= len(read.ahead) == len(entries)

        buffering, stride = self._prefetch.buffering(now, reads), self._prefetch.stride
        buffered = [entry for read in buffering for entry in read.ahead[stride:]]
        # What follows a buffer was delivered no earlier, to workers with the same habit.
        ends = {read.ahead[-1] for read in buffering if read.ahead}
        unlisted = [gap for gap in gaps if gap.entries and gap.after in ends]
        oldest = min([*buffered, *(gap.after for gap in unlisted)], default=None)
        return Holdings(
            held=tuple(row for read, entries in reads.items() for row in _rows(now, read, entries)),
            buffered=len(buffered) + sum(gap.entries for gap in unlisted),
            buffered_age=oldest.age(now) if oldest else None,
        )

    def _note_departures(self, now: float, pending: Sequence[Pending], gaps: Sequence[Gap]) -> None:
        holders = {each.entry: each.consumer for each in pending}
        last_acknowledged: dict[Read, EntryId] = {}
        for entry, read in self._read_of.items():  # each read's entries are in id order
            if entry in holders:
                read.claimed |= holders[entry] != read.consumer
            elif not any(gap.after < entry <= gap.through for gap in gaps):
                last_acknowledged[read] = entry
        for read, entry in last_acknowledged.items():
            if not read.claimed:
                self._prefetch.note_acknowledged(now, read, entry)

    def _group_by_read(self, now: float, pending: Sequence[Pending]) -> dict[Read, list[Pending]]:
        reads: dict[Read, list[Pending]] = defaultdict(list)
        latest: dict[str, Read] = {}
        for each in pending:
            read = self._read_of.get(each.entry)
            if read is None or read.consumer != each.consumer:
                read = latest.get(each.consumer)
                if read is None or abs(reads[read][0].idle - each.idle) > SAME_READ or _was_reset(now, read, each):
                    read = Read(each.consumer, now - each.idle, predates_us=self._is_first_sample)
            reads[read].append(each)
            latest[each.consumer] = read
        return reads


def _was_reset(now: float, read: Read, pending: Pending) -> bool:
    """Whether its idle time counts from something other than this read."""
    return abs(now - read.delivered_at - pending.idle) > CLOCK_ERROR


def _rows(now: float, read: Read, entries: list[Pending]) -> list[Held]:
    """One row, or two if the consumer renews only some of the entries and has given up on the others."""
    age = now - read.delivered_at
    renewed = [each.idle for each in entries if each.idle < age - CLOCK_ERROR]
    untouched = [each.idle for each in entries if each.idle >= age - CLOCK_ERROR]
    rows = [Held(read.consumer, max(untouched), len(untouched))] if untouched else []
    return [*rows, Held(read.consumer, age, len(renewed), min(renewed))] if renewed else rows
