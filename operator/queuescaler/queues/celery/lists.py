"""One list of tasks. Producers push at its head, and workers pop at its tail or put tasks back there.

Tasks with an ETA lie among the others, and only reading them tells them apart. Each message has a position, which
stays the same while it is in the list, so that none has to be read twice.
"""

from typing import Any

from queuescaler.queues.celery.formats import message_of, tag_of
from queuescaler.queues.celery.wire import Wire
from queuescaler.queues.redis.pipeline import Command
from queuescaler.queues.redis.replies import expect

FIRST_BATCH = 8  # messages
MAX_ETAS = 10_000  # that a reader's lists remember together; any more count as waiting
MAX_STRETCHES = 16


class TaskList:
    def __init__(self, queue: str, key: str, wire: Wire) -> None:
        self.queue, self.key, self._wire = queue, key, wire
        self._positions = range(0)  # from the tail to the head
        self._head = self.tail = b""  # tags
        self.etas: dict[int, float] = {}
        self.room = MAX_ETAS  # for ETAs
        self.unread: list[range] = []
        self._delayed_share = 0.0  # of the last batch, which stands for those that are unread
        self._peek, self.size = FIRST_BATCH, 0.0  # messages to read at the head, and the bytes of each
        self.taken = 0  # due tasks that evidently left since the last reading
        self.exact_for = 0  # readings in a row at which `taken` was all that had left
        self.in_use = False  # it has been seen to hold a task

    @property
    def length(self) -> int:
        return len(self._positions)

    @property
    def is_estimate(self) -> bool:
        return bool(self.unread) or len(self.etas) >= max(1, self.room)

    def make_room(self, room: int, lists: int) -> None:
        """That many lists share it."""
        self.room = min(MAX_ETAS, room) // max(1, lists)

    def commands(self, sharers: int) -> list[Command]:
        count = self._wire.allows(self._peek, self.size, sharers)
        return [("LRANGE", self.key, -1, -1), ("LRANGE", self.key, 0, count - 1)] if count else []

    def follow(self, replies: list[Any], now: float) -> None:
        """Takes the length, and the replies to `commands` if there were any."""
        length = min(max(0, expect(replies[0], int)), 2**53)
        oldest, newest = (self._wire.paid(reply)[:length] for reply in replies[1:] or [[], []])
        tail, heads = tag_of(oldest[0]) if oldest else b"", [tag_of(each) for each in newest]
        pushed = self._pushed(length, tail, heads)
        self.exact_for, self.in_use = 0 if pushed is None else self.exact_for + 1, self.in_use or length > 0
        all_are_new = pushed is None and len(heads) == length and self._head and self._head not in heads
        popped = self.length if all_are_new else self.length + (pushed or 0) - length
        popped_early = sum(eta > now for at, eta in self.etas.items() if at < self._positions.start + popped)
        self.taken = 0 if self.unread else max(0, popped - popped_early)
        self._peek = FIRST_BATCH + 2 * (min(self.length, len(newest)) if pushed is None else pushed)
        if length and not heads:  # no bytes to spare, so the length must do
            pushed = max(0, length - self.length)
        elif pushed is None:
            self._positions, self.etas, self.unread, pushed = range(0), {}, [], length
        self._move(pushed, length)
        if new := newest[:pushed]:
            self._note(new, now)
        self._head, self.tail = heads[0] if heads else b"", tail

    async def scan(self, now: float) -> None:
        """Goes on only while it finds ETAs, so a plain backlog costs the same at any length."""
        while self.unread:
            wanted = min(len(self.unread[-1]), MAX_ETAS if self._delayed_share else FIRST_BATCH)
            if not (messages := await self.read(self._positions.start - self.unread[-1].stop, wanted)):
                return
            self._note(messages, now)
            if self._wire.left <= 0:
                return

    async def read(self, first: int, count: int) -> list[bytes]:
        """`first` is counted from the tail, which producers don't move."""
        count = self._wire.allows(count, self.size)
        replies = await self._wire.send(("LRANGE", self.key, first, first + count - 1)) if count else [[]]
        return self._wire.paid(replies[0])[:count]

    def due(self, now: float) -> int:
        unread = sum(map(len, self.unread))
        return max(0, self.length - sum(eta > now for eta in self.etas.values()) - round(unread * self._delayed_share))

    def _pushed(self, length: int, tail: bytes, heads: list[bytes]) -> int | None:
        if tail and tail == self.tail and length >= self.length:
            return length - self.length
        pushed = heads.index(self._head) if self._head in heads else None
        return None if pushed == length - self.length else pushed  # then some were popped, and others put back

    def _move(self, pushed: int, length: int) -> None:
        before = self._positions
        self._positions = after = range(before.stop + pushed - length, before.stop + pushed)
        stretches = (range(after.start, before.start), *self.unread, range(before.stop, after.stop))
        still_there = (range(max(each.start, after.start), each.stop) for each in stretches)
        self.unread = [each for each in still_there if each][-MAX_STRETCHES:]
        if after.start > before.start:
            self.etas = {at: eta for at, eta in self.etas.items() if at >= after.start}

    def _note(self, messages: list[bytes], now: float) -> None:
        """They are the newest of the last unread stretch, newest first."""
        stretch = self.unread.pop()
        found = zip(reversed(stretch), messages, strict=False)
        etas = {at: eta for at, text in found if b'"eta": null' not in text and (eta := message_of(text).eta)}
        self._delayed_share = sum(eta > now for eta in etas.values()) / len(messages)
        self.etas |= dict(list(etas.items())[: max(0, self.room - len(self.etas))])
        if etas and len(stretch) > len(messages) and len(self.etas) < self.room:
            self.unread.append(stretch[: -len(messages)])
