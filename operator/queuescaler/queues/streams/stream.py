"""Turns one stream's snapshots into readings."""

from dataclasses import dataclass

from queuescaler.queues.redis.connections import Client
from queuescaler.queues.streams import snapshot as snapshots
from queuescaler.queues.streams.deliveries import Deliveries, Gap, Holdings
from queuescaler.queues.streams.entries import LAST_ID, EntryId
from queuescaler.queues.streams.snapshot import PENDING_PAGE, Snapshot, Window, pending_after
from queuescaler.queues.streams.waiting import Count, WaitingCounter
from queuescaler.scaling.sample import Held, Problem, Reading, Remark, UnmeasurableError

UNLISTED = ""  # the consumer of entries that were counted but not read

FINISHED_OF_A_CAREFUL_TRIM = 900  # entries left behind the cursor, as our library leaves them; a full stream has few
SKIP_SHOWN_FOR_SECONDS = 330.0  # a little longer than the loss that it explains
_START_AT_ZERO = (
    "Have each worker run XGROUP CREATE with the id 0 and MKSTREAM before it subscribes (FastStream: in an on_startup "
    'hook, and not by last_id; taskiq: consumer_id="0").'
)


class Holders:
    """Lists the pending entries, at a bounded cost however many there are."""

    def __init__(self, stream: str, group: str) -> None:
        self._stream, self._group = stream, group
        self._recent_from: EntryId | None = None
        self._deliveries = Deliveries()

    async def read(self, client: Client, snapshot: Snapshot, page: int) -> Holdings:
        oldest = snapshot.oldest_pending
        unlisted = snapshot.in_flight - len(oldest)
        if unlisted <= 0 or len(oldest) < page:  # a short page is whole, even if the count has moved on
            self._recent_from = None
            return self._deliveries.update(snapshot.now, oldest)

        # The oldest may all be leftovers, so read the newest too. Those in between are taken to be like the
        # newest if these fill a page, and else like the oldest.
        self._recent_from = min(self._recent_from or snapshot.cursor, snapshot.cursor)
        start = max(self._recent_from, oldest[-1].entry)
        recent = (await pending_after(client, self._stream, self._group, start, page))[:unlisted]
        unlisted -= len(recent)
        like, gaps = oldest[-1], [Gap(oldest[-1].entry, start, unlisted)]
        if len(recent) == page:
            like, self._recent_from = recent[0], snapshot.cursor
            gaps.append(Gap(recent[-1].entry, LAST_ID, 0))  # how many lie on which side of the page is not known
        holdings = self._deliveries.update(snapshot.now, [*oldest, *recent], gaps)
        return holdings._replace(held=(*holdings.held, Held(UNLISTED, like.idle, unlisted))) if unlisted else holdings


@dataclass(frozen=True, slots=True)
class _Counted:
    snapshot: Snapshot
    count: Count

    @property
    def position(self) -> int:
        return self.snapshot.added - self.count.waiting


class StreamSampler:
    def __init__(self, stream: str, group: str) -> None:
        self.stream, self.group = stream, group
        self._counter = WaitingCounter(stream)
        self._holders = Holders(stream, group)
        self._previous: _Counted | None = None
        self._epoch = self._lost = self._completed = 0
        self._passed = 0  # the group's position at the last reading
        self._group_was_missing = False
        self._skip: tuple[float, Remark] | None = None

    @property
    def improving(self) -> bool:
        return self._previous is not None and self._previous.count.improving

    @property
    def server_time(self) -> float:
        """At the last reading."""
        assert self._previous
        return self._previous.snapshot.now

    @property
    def wanted(self) -> int:
        """The entries that it would follow one by one."""
        return len(self._counter.marks) + (self._previous.snapshot.in_flight if self._previous else 0)

    def start_over(self) -> None:
        self._previous = None
        self._counter.start_over()

    async def read(self, client: Client, page: int = PENDING_PAGE) -> Reading:
        """It lists up to two pages of pending entries, and keeps about a page of marks."""
        try:
            snapshot = await self._snapshot(client, page)
        except UnmeasurableError as error:
            if error.problem in (Problem.STREAM_MISSING, Problem.GROUP_MISSING):
                self._group_was_missing, self._previous = True, None
            if error.problem is Problem.STREAM_MISSING:
                self._passed = 0
            raise
        now = _Counted(snapshot, await self._counter.count(client, snapshot, page))
        oldest_age = await self._oldest_age(client, snapshot) if now.count.waiting else None
        holdings = await self._holders.read(client, snapshot, page)

        before, self._previous = self._previous, now
        # A loss shows as a rise within one epoch, so what a new group has skipped is given from its second reading on.
        skipped = self._skipped_by_new_group(now) if self._group_was_missing else 0
        self._lost, self._passed, self._group_was_missing = self._lost + skipped, now.position, False
        if before and not before.count.improving:
            self._lost += _lost_between(before, now)
            # An estimate can step back. Holding the total until it catches up lets such errors cancel.
            self._completed = max(self._completed, now.position - snapshot.in_flight - self._lost)
        else:
            self._epoch += 1
            self._completed = now.position - snapshot.in_flight - self._lost
        return Reading(
            waiting=now.count.waiting,
            in_flight=snapshot.in_flight,
            oldest_age=oldest_age,
            arrived=snapshot.added,
            completed=self._completed,
            lost=self._lost - skipped,
            epoch=self._epoch,
            held=holdings.held,
            estimated=not now.count.exact,
            overrun=before is not None and _overrun(before, now),
            buffered=holdings.buffered,
            buffered_age=holdings.buffered_age,
            remarks=(self._skip[1],) if self._skip and snapshot.now < self._skip[0] else (),
        )

    def _skipped_by_new_group(self, now: _Counted) -> int:
        """Redis counts a group's reads only once they have touched an end of the stream, so no count is proof."""
        snapshot, until = now.snapshot, now.snapshot.now + SKIP_SHOWN_FOR_SECONDS
        passed = now.position - snapshot.in_flight - (self._passed if self._passed <= snapshot.added else 0)
        if passed <= 0 or snapshot.last_deleted != EntryId(0, 0):  # deletions also stop that count
            return 0
        if snapshot.entries_read is None:
            message = f"The group {self.group!r} was created at the end of {self.stream!r}, past what was waiting."
            self._skip = until, Remark("MessagesSkipped", f"{message} {_START_AT_ZERO}")
            return passed
        if not now.count.waiting:  # which is also how a group at $ looks once it has read a newer message
            message = f"The new group {self.group!r} is past {passed} messages of {self.stream!r}."
            self._skip = until, Remark("NewGroup", f"{message} If it was created at $, some were never read.")
        return 0

    async def _snapshot(self, client: Client, page: int) -> Snapshot:
        """An empty queue, the usual case, takes one round trip."""
        snapshot = await self._take(client, page)
        while self._counter.needs_window(snapshot):
            window = Window(snapshot.cursor, self._counter.window_size(snapshot))
            snapshot = await self._take(client, page, window)
            if snapshot.cursor >= window.after:  # or else the group was rewound meanwhile
                break
        return snapshot

    async def _take(self, client: Client, page: int, window: Window | None = None) -> Snapshot:
        snapshot = await snapshots.take(client, self.stream, self.group, window, page)
        if self._previous and _went_backwards(self._previous.snapshot, snapshot):
            if snapshot.added < self._previous.snapshot.added and snapshot.first != self._previous.snapshot.first:
                self._group_was_missing, self._passed = True, 0  # both were made anew between two readings
            self.start_over()
        return snapshot

    async def _oldest_age(self, client: Client, snapshot: Snapshot) -> float | None:
        assert snapshot.first
        if snapshot.first > snapshot.cursor:
            return snapshot.first.age(snapshot.now)
        waiting = snapshot.past_cursor or await snapshots.first_after(client, self.stream, snapshot.cursor)
        # Workers that deleted them all between two round trips are so fast that the cursor's own age will do.
        return min(waiting, default=snapshot.cursor).age(snapshot.now)


def _went_backwards(before: Snapshot, after: Snapshot) -> bool:
    """The stream was made anew, the group was rewound, or a replica that was behind took over."""
    if after.added < before.added or after.removed < before.removed or after.cursor < before.cursor:
        return True
    return after.removed == before.removed and before.first not in (None, after.first)


def _lost_between(before: _Counted, after: _Counted) -> int:
    """Entries that stopped waiting, and that Redis shows were not read."""
    old, new = before.snapshot, after.snapshot
    if not (before.count.exact and after.count.exact):
        return 0
    if new.cursor == old.cursor:
        read = 0
    elif old.entries_read is not None and new.entries_read is not None and new.entries_read > old.entries_read:
        read = new.entries_read - old.entries_read
    else:
        return 0
    return max(0, min(after.position - before.position - read, new.removed - old.removed))


def _overrun(before: _Counted, after: _Counted) -> bool:
    """Newer servers count trimmed entries as read once the cursor passes them, so a loss can leave no proof."""
    old, new = before.snapshot, after.snapshot
    trimmed = new.removed > old.removed and new.last_deleted == old.last_deleted
    spares_finished = after.position - new.removed >= FINISHED_OF_A_CAREFUL_TRIM
    return trimmed and not spares_finished and after.count.waiting > 0 and new.removed > before.position
