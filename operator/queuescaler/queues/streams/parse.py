"""From the replies of stream commands to checked values. Bodies are weighed here, and go no further."""

import re
from typing import Any, NamedTuple

from queuescaler.queues.redis.errors import TOO_OLD, explain
from queuescaler.queues.redis.replies import expect, malformed, pair
from queuescaler.queues.streams.deliveries import Pending
from queuescaler.queues.streams.entries import EntryId
from queuescaler.scaling.sample import Problem, UnmeasurableError

FOREVER = 1e9  # seconds
_ID = re.compile(rb"\d{1,20}-\d{1,20}")


class Entry(NamedTuple):
    id: EntryId
    size: int  # bytes


def answer(reply: object, command: str) -> object:
    if isinstance(reply, Exception):
        raise explain(reply, command)
    return reply


def _about_stream(reply: object, command: str, stream: str) -> object:
    if isinstance(reply, Exception):
        if "WRONGTYPE" in str(reply):
            raise UnmeasurableError(Problem.WRONG_TYPE, f"The key {stream!r} is not a stream.")
        if "no such key" in str(reply):
            raise UnmeasurableError(Problem.STREAM_MISSING, f"The stream {stream!r} does not exist.")
    return answer(reply, command)


def stream_info(reply: object, stream: str) -> dict[str, Any]:
    info = expect(_about_stream(reply, "XINFO STREAM", stream), dict)
    expect(info.get("length"), int)
    if "entries-added" not in info:
        raise UnmeasurableError(Problem.UNSUPPORTED_SERVER, TOO_OLD)
    expect(info["entries-added"], int)
    return info


def group_info(reply: object, stream: str, group: str, length: int) -> dict[str, Any]:
    for row in expect(_about_stream(reply, "XINFO GROUPS", stream), list):
        if (found := expect(row, dict)).get("name") == group.encode():
            return found
    raise UnmeasurableError(Problem.GROUP_MISSING, f"The stream {stream!r} has no group {group!r}.", length)


def entry_id(value: object) -> EntryId:
    if not _ID.fullmatch(text := expect(value, bytes)):
        raise malformed()
    return EntryId.parse(text)


def entries(reply: object, command: str) -> list[Entry]:
    return [
        Entry(entry_id(key), sum(len(expect(part, bytes)) for field in expect(body, dict).items() for part in field))
        for key, body in map(pair, expect(answer(reply, command), list))
    ]


def largest(found: list[Entry]) -> int:
    return max((entry.size for entry in found), default=0)


def pending(reply: object) -> list[Pending]:
    """An entry released with XNACK has no consumer and an idle time of -1: nobody is at work on it."""
    return [
        Pending(
            entry_id(row.get("message_id")),
            expect(row.get("consumer"), bytes).decode(errors="replace"),
            idle / 1000 if idle >= 0 else FOREVER,
        )
        for row in expect(answer(reply, "XPENDING"), list)
        for idle in [expect(row.get("time_since_delivered"), int)]
    ]
