"""One stream and one group, as they stood at one instant.

It takes one pipeline, with no MULTI: at `maxmemory` Redis 7.0 refuses to queue even a read, and some proxies always do.
Redis runs a pipeline that arrives in one piece without a break, but a proxy may let other clients in between. So the
pipeline ends by repeating what it began with, and a difference marks the snapshot as torn.
"""

import bisect
from collections import defaultdict
from typing import Any, NamedTuple

from redis.asyncio import Redis

from queuescaler.queues.redis.connections import Client
from queuescaler.queues.redis.errors import explained
from queuescaler.queues.redis.pipeline import Command, exchange
from queuescaler.queues.redis.replies import expect, malformed, optional, pair
from queuescaler.queues.streams import parse
from queuescaler.queues.streams.deliveries import Pending
from queuescaler.queues.streams.entries import SMALLEST_PAGE, EntryId

PENDING_PAGE = 500  # entries, unless the operator is full


class Window(NamedTuple):
    """Asks for up to `size` ids from the stream's head, and as many after `after`."""

    after: EntryId
    size: int


class Snapshot(NamedTuple):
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
    torn: bool = False  # its parts are from instants a moment apart, so a count may be off by what happened between

    @property
    def removed(self) -> int:
        return self.added - self.length

    @property
    def past_cursor(self) -> list[EntryId]:
        """The part of the tail that still waits. The tail was asked for by an earlier cursor."""
        return self.tail[bisect.bisect_right(self.tail, self.cursor) :]


async def take(
    client: Client, stream: str, group: str, window: Window | None = None, page: int = PENDING_PAGE
) -> Snapshot:
    replies = await _fetch(client, stream, group, window, page)
    infos = [parse.stream_info(reply, stream) for reply in replies["XINFO STREAM"]]
    info = infos[0]
    groups = [parse.group_info(reply, stream, group, info["length"]) for reply in replies["XINFO GROUPS"]]
    # The later of the two, or else entries that were read and deleted meanwhile would seem to have been lost.
    ours = groups[-1]
    head, tail = [parse.entries(reply, "XRANGE") for reply in replies["XRANGE"]] or ([], [])
    ends = parse.entries([info[end] for end in ("first-entry", "last-entry") if info.get(end)], "XINFO STREAM")
    first, last = (ends[0].id, ends[-1].id) if ends else (None, None)
    last_generated = parse.entry_id(info.get("last-generated-id"))
    if last and last > last_generated:
        raise malformed()
    removed = {each["entries-added"] - each["length"] for each in infos}
    seconds, microseconds = pair(parse.answer(replies["TIME"][0], "TIME"))
    return Snapshot(
        now=seconds + microseconds / 1e6,
        length=info["length"],
        added=info["entries-added"],
        first=first,
        last=last,
        last_generated=last_generated,
        last_deleted=parse.entry_id(info.get("max-deleted-entry-id")),
        cursor=parse.entry_id(ours.get("last-delivered-id")),
        in_flight=expect(ours.get("pending"), int),
        entries_read=optional(ours.get("entries-read"), int),
        lag=optional(ours.get("lag"), int),
        oldest_pending=parse.pending(replies["XPENDING"][0]),
        head=[entry.id for entry in head if entry.id <= last_generated],  # later ones are not in `length`
        tail=[entry.id for entry in tail if entry.id <= last_generated],
        entry_bytes=parse.largest([*ends, *head, *tail]),
        torn=groups[0] != ours or len(removed) > 1 or (bool(head) and head[0].id != first),
    )


async def ids_between(client: Client, stream: str, low: EntryId, high: EntryId, most: int) -> tuple[list[EntryId], int]:
    """Ids from `high` down to just above `low`, and the size of the largest entry."""
    request = client.xrevrange(stream, str(high), f"({low}", most)
    with explained("XREVRANGE"):
        reply = await request
    entries = parse.entries(reply, "XREVRANGE")
    return [entry.id for entry in entries], parse.largest(entries)


async def first_after(client: Client, stream: str, cursor: EntryId) -> list[EntryId]:
    """One id, or none if every later entry has been deleted."""
    (reply,) = await exchange(client, [("XRANGE", stream, f"({cursor}", "+", "COUNT", 1)])
    return [entry.id for entry in parse.entries(reply, "XRANGE")]


async def pending_after(client: Client, stream: str, group: str, after: EntryId, page: int) -> list[Pending]:
    request = client.xpending_range(stream, group, f"({after}", "+", page)
    with explained("XPENDING"):
        reply = await request
    return parse.pending(reply)


async def _fetch(client: Client, stream: str, group: str, window: Window | None, page: int) -> dict[str, list[Any]]:
    """Each command's replies, in order. A refusal stands in its reply's place, since some are answers."""
    commands: list[Command] = [("XINFO GROUPS", stream), ("XINFO STREAM", stream)]
    if window:
        commands += [("XRANGE", stream, start, "+", "COUNT", window.size) for start in ("-", f"({window.after}")]
        if window.size > SMALLEST_PAGE:  # or else bodies are too large to fetch two more, and the head's start must do
            commands.append(("XINFO STREAM", stream))
    commands += [("XPENDING", stream, group, "-", "+", page), ("XINFO GROUPS", stream), ("TIME",)]
    answers = await exchange(client, commands if isinstance(client, Redis) else commands[:-1])
    if not isinstance(client, Redis):  # only now is it known which node has the stream
        with explained("TIME"):
            answers.append(await client.time(target_nodes=client.get_node_from_key(stream)))
    replies: dict[str, list[Any]] = defaultdict(list)
    for command, answer in zip(commands, answers, strict=True):
        replies[command[0]].append(answer)
    return replies
