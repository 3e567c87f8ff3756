"""One stream and one group, as they stood at one instant. Bodies are weighed here, and go no further."""

import bisect
from dataclasses import dataclass
from typing import Any, NamedTuple

from redis.asyncio import RedisCluster
from redis.exceptions import AskError

from queuescaler.queues.redis.connections import Client
from queuescaler.queues.redis.errors import TOO_OLD
from queuescaler.queues.streams.deliveries import Pending
from queuescaler.queues.streams.ids import EntryId
from queuescaler.scaling.sample import Problem, UnmeasurableError

PENDING_PAGE = 500
FOREVER = 1e9  # seconds


class Window(NamedTuple):
    """Asks for up to `size` ids from the stream's head, and as many after `after`."""

    after: EntryId
    size: int


@dataclass(frozen=True, slots=True)
class Snapshot:
    now: float  # the server's clock, in seconds
    length: int
    added: int
    first: EntryId | None
    last: EntryId | None
    last_generated: EntryId
    last_deleted: EntryId
    cursor: EntryId
    in_flight: int
    entries_read: int | None
    lag: int | None
    oldest_pending: list[Pending]
    head: list[EntryId]
    tail: list[EntryId]
    entry_bytes: int  # the largest seen

    @property
    def removed(self) -> int:
        return self.added - self.length

    @property
    def past_cursor(self) -> list[EntryId]:
        """The part of the tail that still waits. The tail was asked for by an earlier cursor."""
        return self.tail[bisect.bisect_right(self.tail, self.cursor) :]


async def take(client: Client, stream: str, group: str, window: Window | None = None) -> Snapshot:
    try:
        return await _take(client, client.pipeline(transaction=True), stream, group, window)
    except AskError:  # its slot is moving, and redis-py follows it only outside a transaction
        return await _take(client, client.pipeline(transaction=False), stream, group, window)


async def _take(client: Client, batch: Any, stream: str, group: str, window: Window | None) -> Snapshot:
    batch.xinfo_stream(stream).xinfo_groups(stream).xpending_range(stream, group, "-", "+", PENDING_PAGE)
    if window:
        batch.xrange(stream, count=window.size).xrange(stream, f"({window.after}", count=window.size)
    if isinstance(client, RedisCluster):  # which refuses a command with no key in a transaction
        info, groups, pending, *ranges = await batch.execute(raise_on_error=False)
        clock = await client.time(target_nodes=client.get_node_from_key(stream))
    else:
        info, groups, pending, *ranges, clock = await batch.time().execute(raise_on_error=False)

    ours = _find_group(info, groups, stream, group)
    for reply in (pending, *ranges):
        if isinstance(reply, Exception):
            raise reply
    head, tail = ranges or ([], [])
    first, last = info["first-entry"], info["last-entry"]
    return Snapshot(
        now=clock[0] + clock[1] / 1e6,
        length=info["length"],
        added=info["entries-added"],
        first=EntryId.parse(first[0]) if first else None,
        last=EntryId.parse(last[0]) if last else None,
        last_generated=EntryId.parse(info["last-generated-id"]),
        last_deleted=EntryId.parse(info["max-deleted-entry-id"]),
        cursor=EntryId.parse(ours["last-delivered-id"]),
        in_flight=ours["pending"],
        entries_read=ours["entries-read"],
        lag=ours["lag"],
        oldest_pending=_pending(pending),
        head=_ids(head),
        tail=_ids(tail),
        entry_bytes=_largest([first, last, *head, *tail] if first else []),
    )


async def ids_between(client: Client, stream: str, low: EntryId, high: EntryId, most: int) -> tuple[list[EntryId], int]:
    """Ids from `high` down to just above `low`, and the size of the largest entry."""
    entries: Any = await client.xrevrange(stream, str(high), f"({low}", most)
    return _ids(entries), _largest(entries)


async def pending_after(client: Client, stream: str, group: str, after: EntryId) -> list[Pending]:
    return _pending(await client.xpending_range(stream, group, f"({after}", "+", PENDING_PAGE))


def _find_group(info: Any, groups: Any, stream: str, group: str) -> Any:
    if isinstance(info, Exception):
        if "WRONGTYPE" in str(info):
            raise UnmeasurableError(Problem.WRONG_TYPE, f"The key {stream!r} is not a stream.")
        if "no such key" in str(info):
            raise UnmeasurableError(Problem.STREAM_MISSING, f"The stream {stream!r} does not exist.")
        raise info
    if "entries-added" not in info:
        raise UnmeasurableError(Problem.UNSUPPORTED_SERVER, TOO_OLD)
    for found in groups:
        if found["name"] == group.encode():
            return found
    raise UnmeasurableError(Problem.GROUP_MISSING, f"The stream {stream!r} has no group {group!r}.", info["length"])


def _ids(entries: Any) -> list[EntryId]:
    return [EntryId.parse(entry_id) for entry_id, _ in entries]


def _largest(entries: Any) -> int:
    return max((sum(map(len, body)) + sum(map(len, body.values())) for _, body in entries), default=0)


def _pending(rows: Any) -> list[Pending]:
    """An entry released with XNACK has no consumer and an idle time of -1: nobody is at work on it."""
    return [
        Pending(
            EntryId.parse(row["message_id"]),
            row["consumer"].decode(errors="replace"),
            idle / 1000 if idle >= 0 else FOREVER,
        )
        for row in rows
        for idle in [row["time_since_delivered"]]
    ]
