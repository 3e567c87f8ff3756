"""What we take from Celery's messages. Anyone may have written them, and a task's arguments go no further."""

import base64
import json
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Any, NamedTuple

MAX_EVENT_BYTES = 16_384  # a heartbeat has about 700
MAX_NAME = 512
MAX_ACTIVE = 100_000
_UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


class Route(NamedTuple):
    exchange: str
    key: str


class Heartbeat(NamedTuple):
    node: str  # such as celery@host
    pid: int
    active: int
    processed: int  # tasks that this process has started
    leaving: bool


def fingerprint(message: bytes) -> bytes:
    """Each message has a tag of its own, so no two are alike."""
    return blake2b(message, digest_size=8).digest()


def eta_of(message: bytes) -> float | None:
    """The Unix time at which a message in a list is due, if it names one."""
    if b'"eta": null' in message:  # as in most; the body is base64, and can't hold this
        return None
    try:
        return _eta(json.loads(message))
    except _UNREADABLE:
        return None


def delivery_of(entry: bytes) -> tuple[Route, float | None] | None:
    """The route and the ETA of an entry in `unacked`."""
    try:
        message, exchange, key = json.loads(entry)
        return Route(str(exchange or "")[:MAX_NAME], str(key or "")[:MAX_NAME]), _eta(message)
    except _UNREADABLE:
        return None


def heartbeat_of(event: bytes) -> Heartbeat | None:
    if len(event) > MAX_EVENT_BYTES:
        return None
    try:
        body = json.loads(base64.b64decode(json.loads(event)["body"]))
        node, counts = body["hostname"], (body["pid"], body["active"], body["processed"])
        leaving = body["type"] == "worker-offline"
    except _UNREADABLE:
        return None
    if not isinstance(node, str) or not all(isinstance(count, int) and 0 <= count < 2**53 for count in counts):
        return None
    beat = Heartbeat(node[:MAX_NAME], *counts, leaving)
    return beat if beat.active <= MAX_ACTIVE else None


def _eta(message: Any) -> float | None:
    try:
        due = datetime.fromisoformat(message["headers"]["eta"])
        return due.replace(tzinfo=due.tzinfo or UTC).timestamp()
    except _UNREADABLE:
        return None
