"""One list of tasks. Producers push at its head, and workers pop at its tail or put tasks back there.

Tasks with an ETA lie among the others, and only reading them tells them apart. Each message has a position, which
stays the same while it is in the list, so that none has to be read twice.
"""

import math
from typing import Any

from redis.asyncio import Redis

from queuescaler.queues.celery.budget import Budget
from queuescaler.queues.celery.commands import send, strings
from queuescaler.queues.celery.messages import eta_of, fingerprint
from queuescaler.queues.redis.pipeline import Command
from queuescaler.queues.redis.replies import expect, malformed

FIRST_BATCH = 8  # messages
MAX_ETAS = 10_000  # to remember; any more count as waiting
MAX_STRETCHES = 16


class TaskList:
    def __init__(self, key: str) -> None:
        self._key = key
        self._positions = range(0)  # from the tail to the head
        self._head: bytes | None = None  # fingerprints
        self._tail: bytes | None = None
        self._tail_since = 0.0
        self._etas: dict[int, float] = {}
        self._unread: list[range] = []
        self._delayed_share = 0.0  # of the last batch, which stands for those that are unread
        self._peek = FIRST_BATCH
        self._read_at = -math.inf
        self._sent_after = -math.inf  # of the tasks that are yet to be read
        self.in_use = False  # it has been seen to hold a task
        self.taken = 0  # due tasks that evidently left since the last reading
        self.exact = False  # no others left

    @property
    def length(self) -> int:
        return len(self._positions)

    @property
    def scanning(self) -> bool:
        return bool(self._unread)

    @property
    def is_estimate(self) -> bool:
        return self.scanning or len(self._etas) >= MAX_ETAS

    def commands(self, budget: Budget, sharers: int) -> list[Command]:
        count = budget.allows(self._peek, sharers)
        ends: list[Command] = [("LRANGE", self._key, -1, -1), ("LRANGE", self._key, 0, count - 1)]
        return [("LLEN", self._key), *(ends if count else ())]

    def follow(self, replies: list[Any], now: float, budget: Budget) -> None:
        """Takes the replies to `commands`."""
        length = expect(replies[0], int)
        if not 0 <= length < 2**53:
            raise malformed()
        self.in_use |= length > 0
        if not self._unread:
            self._sent_after = self._read_at
        self._read_at = now
        if len(replies) == 1:  # no bytes to spare, so the length must do
            self.taken, self.exact = max(0, self.length - length), False
            self._move(max(0, length - self.length), length)
            self._head = None
            return
        oldest, newest = strings(replies[1]), strings(replies[2])[:length]
        budget.spend([*oldest, *newest])
        tail, heads = fingerprint(oldest[0]) if oldest else None, [fingerprint(each) for each in newest]
        pushed = self._pushed(length, tail, heads)
        self.exact = pushed is not None
        all_are_new = pushed is None and len(heads) == length and self._head and self._head not in heads
        popped = self.length if all_are_new else self.length + (pushed or 0) - length
        popped_early = sum(eta > now for at, eta in self._etas.items() if at < self._positions.start + popped)
        self.taken = 0 if self._unread else max(0, popped - popped_early)
        if pushed is None:
            if not all_are_new:  # so some may be read again
                self._sent_after = min([self._sent_after, *self._etas.values()])
            self._peek = 2 * max(FIRST_BATCH // 2, len(newest)) if self._positions else FIRST_BATCH
            self._positions, self._etas, self._unread, pushed = range(0), {}, [], length
        else:
            self._peek = 2 * pushed + 1 + (FIRST_BATCH if pushed else 0)
        self._move(pushed, length)
        if new := newest[:pushed]:
            self._note(new, now)
        if tail != self._tail:
            self._tail_since = now
        self._head, self._tail = heads[0] if heads else None, tail

    async def scan(self, client: Redis, now: float, budget: Budget) -> None:
        """Goes on only while it finds ETAs, so a plain backlog costs the same at any length."""
        while self._unread:
            stretch = self._unread[-1]
            count = budget.allows(len(stretch) if self._delayed_share else min(len(stretch), FIRST_BATCH))
            if not count:
                return
            newest = self._positions.start - stretch.stop  # counted from the tail, which producers don't move
            (reply,) = await send(client, [("LRANGE", self._key, newest, newest + count - 1)])
            messages = strings(reply)[:count]
            budget.spend(messages)
            self._note(messages, now)
            if budget.is_spent:
                return

    def etas(self) -> list[float]:
        return list(self._etas.values())

    def due(self, now: float) -> int:
        unread = sum(map(len, self._unread))
        return max(0, self.length - sum(eta > now for eta in self._etas.values()) - round(unread * self._delayed_share))

    def least_age(self, now: float) -> float:
        """Of the oldest due task. With priorities, one can wait at the tail while newer ones overtake it."""
        at_the_tail = self._positions and self._positions.start not in self._etas and not self._unread
        return max(now - min(self._etas.values(), default=now), now - self._tail_since if at_the_tail else 0)

    def _pushed(self, length: int, tail: bytes | None, heads: list[bytes]) -> int | None:
        if tail and tail == self._tail and length >= self.length:
            return length - self.length
        if self._head in heads:
            pushed = heads.index(self._head)
            return pushed if self.length + pushed != length else None  # or some were popped, and others put back
        return None

    def _move(self, pushed: int, length: int) -> None:
        before = self._positions
        self._positions = after = range(before.stop + pushed - length, before.stop + pushed)
        stretches = (range(after.start, before.start), *self._unread, range(before.stop, after.stop))
        still_there = (range(max(each.start, after.start), each.stop) for each in stretches)
        self._unread = [each for each in still_there if each][-MAX_STRETCHES:]
        if after.start > before.start:
            self._etas = {at: eta for at, eta in self._etas.items() if at >= after.start}

    def _note(self, messages: list[bytes], now: float) -> None:
        """They are the newest of the last unread stretch, newest first. None was due before it was sent."""
        stretch = self._unread.pop()
        found = zip(reversed(stretch), map(eta_of, messages), strict=False)
        etas = {at: max(eta, self._sent_after) for at, eta in found if eta}
        self._etas |= etas
        self._delayed_share = sum(eta > now for eta in etas.values()) / max(1, len(messages))
        if etas and len(self._etas) < MAX_ETAS and len(stretch) > len(messages):
            self._unread.append(stretch[: -len(messages)])
        if len(self._etas) >= MAX_ETAS:
            self._unread = []
            self._etas = dict(list(self._etas.items())[:MAX_ETAS])
