"""Celery's keys, and what we take from its messages. Anyone may have written those, and no argument goes further."""

import base64
import json
import re
from bisect import bisect
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import blake2b
from typing import NamedTuple

from queuescaler.resource.queues import Celery

MAX_EVENT_BYTES = 16_384  # a heartbeat has about 700
MAX_NAME, MAX_ACTIVE, MAX_BEAT_SECONDS = 512, 100_000, 600.0
_TAG = re.compile(rb'"delivery_tag": ?"([^"]{1,64})"')
_UNREADABLE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


class Keys:
    def __init__(self, options: Celery) -> None:
        self.prefix, self.separator = options.global_key_prefix or "", options.separator or "\x06\x16"
        self.steps = sorted({0, *(options.priority_steps or (3, 6, 9))})  # in the order in which workers take them
        self.unacked, self.unacked_index = f"{self.prefix}unacked", f"{self.prefix}unacked_index"

    def list_of(self, queue: str, priority: int) -> str:
        step = self.steps[bisect(self.steps, max(0, priority)) - 1]
        return f"{self.prefix}{queue}{self.separator}{step}" if step else self.prefix + queue

    def bindings(self, exchange: str) -> str:
        return f"{self.prefix}_kombu.binding.{exchange}"

    def channels(self, database: int) -> tuple[str, ...]:
        return tuple(f"{self.prefix}/{database}.celeryev/worker.{each}" for each in ("online", "heartbeat", "offline"))


class Message(NamedTuple):
    route: tuple[str, str] = "", ""  # its exchange and routing key
    priority: int = 0
    task: str = ""
    eta: float | None = None  # Unix time


class Heartbeat(NamedTuple):
    node: str  # such as celery@host
    pid: int
    active: int
    processed: int  # tasks that this process has started
    leaving: bool
    interval: float


def tag_of(message: bytes) -> bytes:
    """It stays the same in a list, in `unacked`, and when the task is put back."""
    found = _TAG.match(message, max(0, message.rfind(b'"delivery_tag"')))
    return found[1] if found else blake2b(message, digest_size=8).digest()


def message_of(text: bytes) -> Message:
    """From a list, or from `unacked`, where the route stands beside it."""
    found = Message()
    with suppress(*_UNREADABLE):
        parsed = json.loads(text)
        message, exchange, key = parsed if isinstance(parsed, list) else (parsed, "", "")
        route = str(exchange or "")[:MAX_NAME], str(key or "")[:MAX_NAME]
        found = Message(route, int(message["properties"].get("priority") or 0))
        # With task_protocol 1, the rest is in the body.
        fields = message["headers"] if "task" in message["headers"] else json.loads(base64.b64decode(message["body"]))
        found = found._replace(task=str(fields["task"])[:MAX_NAME])
        due = datetime.fromisoformat(fields["eta"])
        found = found._replace(eta=due.replace(tzinfo=due.tzinfo or UTC).timestamp())
    return found


def heartbeat_of(event: bytes) -> Heartbeat | None:
    with suppress(*_UNREADABLE):
        body = json.loads(base64.b64decode(json.loads(event[:MAX_EVENT_BYTES])["body"]))
        counts, interval = (body["pid"], body["active"], body["processed"]), min(MAX_BEAT_SECONDS, float(body["freq"]))
        if all(isinstance(count, int) and 0 <= count < 2**53 for count in counts) and body["active"] <= MAX_ACTIVE:
            return Heartbeat(str(body["hostname"])[:MAX_NAME], *counts, body["type"] == "worker-offline", interval)
    return None
