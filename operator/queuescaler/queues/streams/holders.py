"""Lists the pending entries, at a bounded cost however many there are."""

from queuescaler.queues.redis.connections import Client
from queuescaler.queues.streams.deliveries import Deliveries, Gap, Holdings
from queuescaler.queues.streams.ids import LAST_ID, EntryId
from queuescaler.queues.streams.snapshot import Snapshot, pending_after
from queuescaler.scaling.sample import Held

UNLISTED = ""  # the consumer of entries that were counted but not read


class Holders:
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
