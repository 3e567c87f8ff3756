"""The tasks that workers have taken and not acknowledged. All queues of a database share the keys that hold them."""

import math
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import cycle
from typing import NamedTuple

from redis.asyncio import Redis

from queuescaler.queues.celery.budget import Budget
from queuescaler.queues.celery.commands import send, strings
from queuescaler.queues.celery.keys import Keys
from queuescaler.queues.celery.messages import Route, delivery_of
from queuescaler.queues.redis.pipeline import Command
from queuescaler.queues.redis.replies import expect, malformed, optional

WINDOW = 4096  # the newest entries; older ones are not looked at
MAX_ROUTES = 1024  # to remember
LOOKUPS_PER_READING = 8
MAX_BINDINGS = 256  # of one exchange


class Taken(NamedTuple):
    queue: str | None  # None if it is not one of ours
    eta: float | None
    received: float
    guessed: bool = False

    @property
    def due_at(self) -> float:
        return max(self.received, self.eta or 0)


class Unacked:
    def __init__(self, keys: Keys, queues: Sequence[str]) -> None:
        self._keys, self._queues = keys, queues
        self._entries: dict[bytes, Taken] = {}
        self._routes: dict[Route, str | None] = {}
        self._examples: list[Taken] = []  # the last that were read
        self.command: Command = ("ZRANGE", keys.unacked_index, -WINDOW, -1, "WITHSCORES")
        self.ours: dict[bytes, Taken] = {}  # by tag, oldest first
        self.gone: dict[bytes, Taken] = {}  # ours that were there at the last reading
        self.new: Counter[str | None] = Counter()  # for each queue, those that were not

    @property
    def overflows(self) -> bool:
        return len(self._entries) >= WINDOW

    @property
    def has_guesses(self) -> bool:
        return any(each.guessed for each in self._entries.values())

    async def follow(self, client: Redis, reply: object, budget: Budget) -> None:
        """Takes the reply to `command`. Each entry is read once, and those beyond the budget are taken to be alike."""
        received = _scores(reply)
        known = {tag: each for tag, each in self._entries.items() if tag in received and not each.guessed}
        unread = [tag for tag in received if tag not in known]
        if count := budget.allows(len(unread), sharers=2):
            tags = unread[:: len(unread) // count][:count]
            read = await self._read(client, {tag: received[tag] for tag in tags}, budget)
            known, self._examples = known | read, list(read.values()) or self._examples
            for tag in set(tags) - set(read):  # acknowledged just now, and perhaps another app's
                del received[tag]
        examples = cycle(self._examples or [Taken(None, None, 0)])
        self._entries = {
            tag: known.get(tag) or next(examples)._replace(received=at, guessed=True) for tag, at in received.items()
        }
        self.gone = {tag: each for tag, each in self.ours.items() if tag not in received}
        self.new = Counter(each.queue for tag, each in self._entries.items() if tag not in self.ours)
        self.ours = {tag: each for tag, each in self._entries.items() if each.queue}

    async def _read(self, client: Redis, received: dict[bytes, float], budget: Budget) -> dict[bytes, Taken]:
        (reply,) = await send(client, [("HMGET", self._keys.unacked, *received)])
        pairs = zip(received, expect(reply, list), strict=False)
        entries = {tag: entry for tag, each in pairs if (entry := optional(each, bytes)) is not None}
        budget.spend(entries.values())
        deliveries = {tag: delivery_of(entry) or (Route("", ""), None) for tag, entry in entries.items()}
        await self._look_up(client, {route for route, _ in deliveries.values() if route.exchange})
        return {tag: Taken(self._queue(route), eta, received[tag]) for tag, (route, eta) in deliveries.items()}

    def _queue(self, route: Route) -> str | None:
        """Unless the app has exchanges of its own, the routing key is the queue's name."""
        return self._routes.get(route, route.key if route.key in self._queues else None)

    async def _look_up(self, client: Redis, routes: set[Route]) -> None:
        new = [route for route in routes if route not in self._routes][:LOOKUPS_PER_READING]
        if not new:
            return
        if len(self._routes) > MAX_ROUTES:
            self._routes.clear()
        replies = await send(
            client, [("SRANDMEMBER", self._keys.bindings(each.exchange), MAX_BINDINGS) for each in new]
        )
        for route, reply in zip(new, replies, strict=True):
            bindings = (each.decode(errors="replace") for each in strings(reply))
            bound = (queue for each in bindings for queue in self._queues if self._binds(each, route, queue))
            self._routes[route] = next(bound, None)

    def _binds(self, binding: str, route: Route, queue: str) -> bool:
        """A binding is a routing key, a pattern and a queue. The first may have a topic's wildcards."""
        separator = self._keys.separator
        if not binding.endswith(separator + queue):
            return False
        key = binding.removesuffix(separator + queue).rpartition(separator)[0]
        return fnmatchcase(route.key, key[:256].replace("#", "*"))


def _scores(reply: object) -> dict[bytes, float]:
    flat = strings(reply)[: 2 * WINDOW]
    try:
        scores = dict(zip(flat[::2], map(float, flat[1::2]), strict=True))
    except ValueError:
        raise malformed() from None
    return {tag: score for tag, score in scores.items() if math.isfinite(score)}
