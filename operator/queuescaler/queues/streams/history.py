"""Reads a stream's past ids, a page at a time and with rests between, so that its server has time for its users."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from redis.asyncio import RedisCluster

from queuescaler.queues.redis.connections import TIMEOUT, Client
from queuescaler.queues.redis.errors import explained
from queuescaler.queues.redis.replies import pair
from queuescaler.queues.streams import parse
from queuescaler.queues.streams.entries import Budget, EntryId

PAGE_ENTRIES = 1000
PAGE_BYTES = 256 * 1024
DUTY_CYCLE = 1 / 3  # the share of the time for which a request is under way


class Extent(NamedTuple):
    """What is left of a stream's history."""

    now: float  # the server's clock, in seconds
    length: int
    added: int
    first: EntryId | None
    last: EntryId | None
    last_deleted: EntryId


async def extent_of(client: Client, stream: str) -> Extent:
    """Raises UnmeasurableError."""
    batch: Any = client.pipeline(transaction=False)  # which hands back a refusal, since some are answers
    with explained("XINFO STREAM"):
        async with asyncio.timeout(TIMEOUT):
            (reply,) = await batch.xinfo_stream(stream).execute(raise_on_error=False)
    info = parse.stream_info(reply, stream)
    node = {"target_nodes": client.get_node_from_key(stream)} if isinstance(client, RedisCluster) else {}
    with explained("TIME"):
        async with asyncio.timeout(TIMEOUT):
            clock = await client.time(**node)
    ends = parse.entries([info[end] for end in ("first-entry", "last-entry") if info.get(end)], "XINFO STREAM")
    first, last = (ends[0].id, ends[-1].id) if ends else (None, None)
    last_deleted = parse.entry_id(info.get("max-deleted-entry-id"))
    return Extent(pair(clock)[0], info["length"], info["entries-added"], first, last, last_deleted)


async def pages_of_ids(client: Client, stream: str, first: EntryId, last: EntryId) -> AsyncIterator[list[EntryId]]:
    """From `first` to `last`, both included. Raises UnmeasurableError."""
    budget, start = Budget(), str(first)
    while True:
        asked_at = time.monotonic()
        with explained("XRANGE"):
            async with asyncio.timeout(TIMEOUT):
                reply = await client.xrange(stream, start, str(last), budget.entries(PAGE_ENTRIES, PAGE_BYTES))
        next_at = asked_at + (time.monotonic() - asked_at) / DUTY_CYCLE
        entries = parse.entries(reply, "XRANGE")
        if not entries:
            return
        yield [entry.id for entry in entries]
        if entries[-1].id >= last:
            return
        budget.saw(len(entries), parse.largest(entries))
        start = f"({entries[-1].id}"
        await asyncio.sleep(next_at - time.monotonic())
