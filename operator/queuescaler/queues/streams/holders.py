"""Who holds the pending entries, and for how long, at a bounded cost however many there are."""

from collections import Counter

from queuescaler.queues.redis.connections import Client
from queuescaler.queues.streams.snapshot import PENDING_PAGE, EntryId, Snapshot, pending_after
from queuescaler.scaling.sample import Held

UNLISTED = ""  # the consumer of entries that were counted but not read


class Holders:
    def __init__(self, stream: str, group: str) -> None:
        self._stream, self._group = stream, group
        self._recent_from: EntryId | None = None

    async def read(self, client: Client, snapshot: Snapshot) -> tuple[Held, ...]:
        held = Counter(snapshot.oldest_pending)
        unlisted = snapshot.in_flight - len(snapshot.oldest_pending)
        if unlisted <= 0:
            self._recent_from = None
            return tuple(Held(*pending, entries) for pending, entries in held.items())

        # The oldest may all be leftovers, so read the newest too. Those in between are taken to be like the
        # newest if these fill a page, and else like the oldest.
        self._recent_from = min(self._recent_from or snapshot.cursor, snapshot.cursor)
        recent = (await pending_after(client, self._stream, self._group, self._recent_from))[-unlisted:]
        held.update(recent)
        like = snapshot.oldest_pending[-1]
        if len(recent) == PENDING_PAGE:
            like, self._recent_from = recent[0], snapshot.cursor
        between = [Held(UNLISTED, like.idle, unlisted - len(recent))] if unlisted > len(recent) else []
        return (*(Held(*pending, entries) for pending, entries in held.items()), *between)
