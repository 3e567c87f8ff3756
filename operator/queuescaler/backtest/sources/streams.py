"""The history that the streams themselves hold: an id is the time at which its message arrived."""

import asyncio
import heapq
import time
from collections import Counter
from collections.abc import Callable, Sequence

from queuescaler.backtest import BacktestError
from queuescaler.backtest.history import History, Source, Spool
from queuescaler.queues.redis.connections import Client, Server
from queuescaler.queues.redis.endpoint import Endpoint
from queuescaler.queues.streams.discovery import Discovery
from queuescaler.queues.streams.entries import EARLIEST_TIME, EntryId
from queuescaler.queues.streams.history import Extent, extent_of, pages_of_ids
from queuescaler.resource.queues import Stream
from queuescaler.scaling.sample import Problem, UnmeasurableError

MUCH_REMOVED = 0.1  # of all that was ever added
MAX_STREAMS = 200  # each takes a temporary file
_RECORD = "record the traffic with `queuescaler watch -f FILE --record R`, and give `--recording R`"


async def read_streams(
    endpoint: Endpoint, entries: Sequence[Stream], seconds: float, progress: Callable[[float], None]
) -> History:
    """The last `seconds` up to the newest entry. A stream that two groups read is named twice, and counts twice."""
    server = Server(endpoint)
    try:
        client = await server.primary()
        streams = await _names(client, entries)
        readers = Counter(streams)
        extents, warnings = await _survey(client, list(readers))
        newest = max(extent.last.milliseconds for extent in extents.values() if extent.last)
        since = EntryId(max(round(newest - 1000 * seconds), 1000 * EARLIEST_TIME), 0)
        spools, total = {stream: Spool() for stream in extents}, sum(each.length for each in extents.values())
        for stream, extent in extents.items():
            warnings += _removed_history(stream, extent, since)
            async for page in pages_of_ids(client, stream, since, extent.last or since):
                spools[stream].extend(each.milliseconds / 1000 for each in page)
                progress(sum(map(len, spools.values())) / total)
    finally:
        await server.close()
    count = sum(len(spool) * readers[stream] for stream, spool in spools.items())
    if not count:
        raise BacktestError(f"The entries were deleted before they could be read. Instead, {_RECORD}.")
    shares = {stream: len(spools.get(stream, ())) / count for stream in readers}
    name = f"the stream{'s' * (len(spools) > 1)} {', '.join(map(repr, spools))}"
    times = heapq.merge(*(spools[stream].read() for stream in streams if stream in spools))
    return History(times, Source(name, shares=shares, warnings=warnings))


async def _names(client: Client, entries: Sequence[Stream]) -> list[str]:
    found: dict[tuple[str, str | None], None] = {}
    for entry in entries:
        names, discovery = {entry.name} if entry.name else set(), Discovery(entry.label, part=0.1)
        while entry.pattern and not discovery.passes:
            began = time.monotonic()
            names |= {key.decode(errors="replace") for key in await discovery.scan(client)}
            await asyncio.sleep(2 * (time.monotonic() - began))  # a rest for Redis
        found |= dict.fromkeys((name, entry.group) for name in sorted(names))
    if not 0 < len(found) <= MAX_STREAMS:
        raise BacktestError(f"{len(found)} streams match, and from 1 to {MAX_STREAMS} can be read. Instead, {_RECORD}.")
    return [name for name, _ in found]


async def _survey(client: Client, streams: Sequence[str]) -> tuple[dict[str, Extent], list[str]]:
    """The streams that have entries, and what is wrong with each of the others."""
    extents, problems = {}, []
    for stream in streams:
        try:
            extent = await extent_of(client, stream)
        except UnmeasurableError as error:
            if error.problem is not Problem.STREAM_MISSING:
                raise
            problems.append(f"{error} Check its name, and the database.")
            continue
        if not extent.last:
            gone = f"all of its {extent.added:,} entries were deleted or trimmed. Instead, {_RECORD}"
            problems.append(f"The stream {stream!r} is empty: {gone if extent.added else 'nothing was ever added'}.")
        elif extent.last.age(extent.now) is None:
            raise BacktestError(
                f"The ids of the stream {stream!r} are not times (the last is {extent.last}), "
                f"so they don't say when its messages arrived. Instead, {_RECORD}."
            )
        else:
            extents[stream] = extent
    if not extents:
        raise BacktestError(" ".join(problems))
    return extents, problems


def _removed_history(stream: str, extent: Extent, since: EntryId) -> list[str]:
    """A trim that ends before the span takes nothing from it."""
    span_is_whole = extent.first is not None and extent.first <= since and extent.last_deleted < since
    if span_is_whole or extent.added - extent.length <= MUCH_REMOVED * extent.added:
        return []
    return [
        f"The stream {stream!r} holds only {extent.length:,} of the {extent.added:,} entries ever added. The rest were "
        "deleted or trimmed, so what is left may not be typical. Keep more: raise the producer's MAXLEN, or "
        "keep_finished in queuescaler.backpressure, which keeps 1,000 by default. "
        f"If the workers delete what they finish, {_RECORD}."
    ]
