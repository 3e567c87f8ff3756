"""The tasks that workers have taken and not acknowledged. All queues of a database share the keys that hold them."""

import math
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import cycle
from typing import NamedTuple

from queuescaler.queues.celery.formats import Keys, message_of
from queuescaler.queues.celery.wire import MAX_BATCH, Wire
from queuescaler.queues.redis.pipeline import Command
from queuescaler.queues.redis.replies import expect, malformed

WINDOW = 4096  # the newest entries; older ones are not looked at
MAX_ROUTES, LOOKUPS_PER_READING, MAX_BINDINGS = 1024, 8, 256


class Entry(NamedTuple):
    list: str | None  # the key that it was taken from; None if that is not one of ours
    task: str
    eta: float | None
    received: float  # by the worker's clock


class Unacked:
    def __init__(self, keys: Keys, queues: Sequence[str], wire: Wire) -> None:
        self._keys, self._queues, self._wire = keys, queues, wire
        self._routes: dict[tuple[str, str], str | None] = {}
        self._examples = [Entry(None, "", None, 0)]  # the last that were read
        self._window = WINDOW
        self.entries: dict[bytes, Entry] = {}  # by tag, oldest first
        self.guessed: list[bytes] = []
        self.horizon = -math.inf  # entries that were received before this are unseen

    def command(self, room: int) -> Command:
        self._window = max(1, min(WINDOW, room))
        return "ZRANGE", self._keys.unacked_index, -self._window, -1, "WITHSCORES"

    async def follow(self, reply: object) -> None:
        """Takes the reply to `command`. Each entry is read once, and those beyond the budget are taken to be alike."""
        received, guessed = _scores(reply), set(self.guessed)
        self.horizon = min(received.values()) if len(received) >= self._window else -math.inf
        unread = [tag for tag in received if tag in guessed or tag not in self.entries]
        tags = _some(unread, MAX_BATCH)
        size = max(await self._wire.sizes([("HSTRLEN", self._keys.unacked, tag) for tag in tags]), default=0)
        tags = _some(tags, self._wire.allows(len(tags), size, sharers=2))
        read = await self._read({tag: received[tag] for tag in tags}) if tags else {}
        for tag in set(tags) - set(read):  # acknowledged just now, and perhaps another app's
            del received[tag]
        self._examples, self.guessed = list(read.values()) or self._examples, list(set(unread) - set(tags))
        examples, known = cycle(self._examples), self.entries | read
        self.entries = {tag: known.get(tag) or next(examples)._replace(received=at) for tag, at in received.items()}

    async def _read(self, received: dict[bytes, float]) -> dict[bytes, Entry]:
        (reply,) = await self._wire.send(("HMGET", self._keys.unacked, *received))
        found = {tag: message_of(text) for tag, text in zip(received, self._wire.paid(reply), strict=False) if text}
        await self._look_up({each.route for each in found.values() if each.route[0]})
        entries = {}
        for tag, (route, priority, task, eta) in found.items():
            # Unless the app has exchanges of its own, the routing key is the queue's name.
            queue = self._routes.get(route, route[1] if route[1] in self._queues else None)
            entries[tag] = Entry(queue and self._keys.list_of(queue, priority), task, eta, received[tag])
        return entries

    async def _look_up(self, routes: set[tuple[str, str]]) -> None:
        """A binding is a routing key, a pattern and a queue. The first may have a topic's wildcards."""
        self._routes, separator = self._routes if len(self._routes) < MAX_ROUTES else {}, self._keys.separator
        new = [route for route in routes if route not in self._routes][:LOOKUPS_PER_READING]
        commands = (("SRANDMEMBER", self._keys.bindings(exchange), MAX_BINDINGS) for exchange, _ in new)
        for route, reply in zip(new, await self._wire.send(*commands), strict=True):
            self._routes[route] = None
            for binding in (each.decode(errors="replace") for each in self._wire.paid(reply)):
                for queue in (queue for queue in self._queues if binding.endswith(separator + queue)):
                    key = binding.removesuffix(separator + queue).rpartition(separator)[0][:256].replace("#", "*")
                    self._routes[route] = queue if fnmatchcase(route[1], key) else self._routes[route]


def _some(tags: list[bytes], count: int) -> list[bytes]:
    """Evenly spread."""
    return tags[:: max(1, len(tags) // max(1, count))][:count]


def _scores(reply: object) -> dict[bytes, float]:
    flat = [expect(each, bytes) for each in expect(reply, list)[: 2 * WINDOW]]
    try:
        return {tag: at for tag, at in zip(flat[::2], map(float, flat[1::2]), strict=True) if math.isfinite(at)}
    except ValueError:
        raise malformed() from None
