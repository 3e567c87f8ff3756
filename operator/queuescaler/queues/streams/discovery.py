"""Finds the streams that match a pattern. Redis has no index of key names, so every key has to be searched.

All patterns on one client share one search, and all searches on one server share one budget.
"""

import asyncio
import re
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from redis.asyncio import RedisCluster

from queuescaler.queues.redis.connections import Client
from queuescaler.queues.redis.errors import explained
from queuescaler.queues.redis.replies import expect, pair
from queuescaler.resource.queues import MAX_MATCHES

_TOKEN = re.compile(rb"\[(\^?)((?:\\.|.-.|[^]])*+)]?|\\?(.)", re.DOTALL)
_MEMBER = re.compile(rb"\\(.)|(.)-(.)|(.)", re.DOTALL)

KEYS_PER_PAGE = 1000  # about a millisecond of the server's time
PAGES_PER_SECOND, MAX_PAGES = 50, 100  # for each server: in the long run, and at once
MAX_SECONDS = 0.5  # for which one sample searches
MAX_FOUND = 3 * MAX_MATCHES  # between two samples; enough to show an overflow beside those that are known

# A search lasts for as long as a pattern has a part in it.
_searches: WeakValueDictionary[Client, "_Search"] = WeakValueDictionary()
_by_address: WeakValueDictionary[str, WeakSet["_Search"]] = WeakValueDictionary()  # of all databases and users


class Glob:
    """Redis's patterns, matched here, so that one search can serve many of them."""

    def __init__(self, pattern: str) -> None:
        self.text = pattern.encode()
        self.prefix = re.split(rb"[*?[\\]", self.text)[0]  # of every key that matches
        pieces = [b""]  # between the stars
        for token in _TOKEN.finditer(self.text):
            if token[0] == b"*":
                pieces.append(b"")
            else:
                pieces[-1] += b"." if token[0] == b"?" else re.escape(token[3]) if token[3] else _one_of(token)
        # Each inner piece takes its first place and keeps it, or many stars would take exponential time.
        inner = b"".join(b"(?>.*?%b)" % piece for piece in pieces[1:-1])
        self._regex = re.compile(pieces[0] + inner + (b".*" + pieces[-1] if pieces[1:] else b""), re.DOTALL)

    def among(self, keys: Sequence[bytes]) -> Iterator[bytes]:
        """The keys must be sorted."""
        near = takewhile(lambda key: key.startswith(self.prefix), islice(keys, bisect_left(keys, self.prefix), None))
        return filter(self._regex.fullmatch, near)


def _one_of(token: re.Match[bytes]) -> bytes:
    ends = (b"".join(member) for member in _MEMBER.findall(token[2]))
    ranges = b"".join(rb"\x%02x-\x%02x" % (min(each), max(each)) for each in ends)
    return b"[%b%b]" % (token[1], ranges) if ranges else b"." if token[1] else b"(?!)"


class Discovery:
    """One pattern's part in a search."""

    def __init__(self, pattern: str, part: float = 1.0) -> None:
        """`part` is its fraction of the time for which one sample may search."""
        self.glob, self._seconds = Glob(pattern), part * MAX_SECONDS
        self._search: _Search | None = None
        self.start_over()

    def start_over(self) -> None:
        if self._search:
            self._search.leave(self)
        self._search = None
        self.found: set[bytes] = set()
        self.passes = self.passes_ended = 0  # through all the keys: as of the last scan, and by now
        self.pass_seconds = 0.0  # that the last took

    async def scan(self, client: Client) -> set[bytes]:
        """The matches that have turned up since the last time."""
        if not self._search or self._search.client is not client:
            if self._search:
                self._search.leave(self)
            self._search = _searches.get(client) or _searches.setdefault(client, _Search(client))
            self._search.members.add(self)
        await self._search.advance(self._seconds)
        if not self.passes_ended:  # a single look asks again at once
            await asyncio.sleep(1 / PAGES_PER_SECOND)
        found, self.found, self.passes = self.found, set(), self.passes_ended
        return found


class _Search:
    def __init__(self, client: Client) -> None:
        self.client = client
        options = client.get_connection_kwargs()
        seeds = client.nodes_manager.startup_nodes if isinstance(client, RedisCluster) else ()
        address = min(seeds, default=f"{options.get('host')}:{options.get('port')}")
        self._on_the_server = _by_address.setdefault(address, WeakSet())
        self._on_the_server.add(self)
        self.members = WeakSet[Discovery]()
        self._served = WeakSet[Discovery]()  # by this pass: those that were there when it began
        self._match = b""
        self._cursors: dict[str, int] = {}  # of the nodes that this pass has yet to finish
        self._credit, self._credited_at, self._began_at = float(MAX_PAGES), time.monotonic(), 0.0
        self._lock = asyncio.Lock()

    def leave(self, member: Discovery) -> None:
        self.members.discard(member)
        self._served.discard(member)

    async def advance(self, seconds: float) -> None:
        """As far as the end of a pass. If another sample is at it, this one does not wait."""
        if self._lock.locked():
            return
        now, sharers = time.monotonic(), len(self._on_the_server)
        earned = (now - self._credited_at) * PAGES_PER_SECOND / sharers
        self._credit, self._credited_at = min(self._credit + earned, max(1, MAX_PAGES / sharers)), now
        async with self._lock:
            nodes = await self._nodes()
            self._cursors = {name: cursor for name, cursor in self._cursors.items() if name in nodes}
            while self._credit >= 1 and time.monotonic() < now + seconds:
                if not self._cursors:
                    self._begin(nodes)
                self._credit -= 1
                name = next(iter(self._cursors))
                self._cursors[name] = await self._page(nodes[name], self._cursors[name])
                if not self._cursors[name]:
                    del self._cursors[name]
                if not self._cursors:
                    for member in self._served:
                        member.passes_ended += 1
                        member.pass_seconds = time.monotonic() - self._began_at
                    return

    def _begin(self, nodes: dict[str, Any]) -> None:
        self._cursors, self._served, self._began_at = dict.fromkeys(nodes, 0), self.members.copy(), time.monotonic()
        patterns = {member.glob.text: member.glob.prefix for member in self._served}
        ends = zip(min(patterns.values()), max(patterns.values()), strict=False)
        common = bytes(first for first, _ in takewhile(lambda both: both[0] == both[1], ends))
        self._match = next(iter(patterns)) if len(patterns) == 1 else common + b"*"

    async def _nodes(self) -> dict[str, Any]:
        if not isinstance(self.client, RedisCluster):
            return {"": None}
        with explained("CLUSTER"):
            await self.client.initialize()
        return {node.name: node for node in self.client.get_primaries()}

    async def _page(self, node: Any, cursor: int) -> int:
        """Hands out what it finds, and returns the next cursor."""
        where = {"target_nodes": node} if node else {}
        with explained("SCAN"):
            reply = await self.client.scan(cursor, self._match, KEYS_PER_PAGE, "stream", **where)
        cursors, keys = pair(reply)
        if names := sorted(expect(key, bytes) for key in expect(keys, list)):
            matches: dict[bytes, list[bytes]] = {}
            for member in self.members:
                if member.glob.text not in matches:
                    matches[member.glob.text] = list(member.glob.among(names))
                member.found.update(islice(matches[member.glob.text], MAX_FOUND - len(member.found)))
        return expect(expect(cursors, dict).get(node.name) if node else cursors, int)
