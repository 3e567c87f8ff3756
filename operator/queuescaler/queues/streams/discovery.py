"""Finds the streams that match a pattern, at a bounded cost for each sample. Redis has no index of key names."""

import time
from typing import Any

from redis.asyncio import RedisCluster

from queuescaler.queues.redis.connections import Client
from queuescaler.queues.redis.errors import explained
from queuescaler.queues.redis.replies import expect, pair

KEYS_PER_PAGE = 1000  # about a millisecond of the server's time
MAX_PAGES, MAX_SECONDS = 100, 0.5  # for each sample


class Discovery:
    def __init__(self, pattern: str, part: float) -> None:
        """`part` is this pattern's fraction of what one sample may spend."""
        self._pattern, self._pages, self._seconds = pattern, max(1, round(part * MAX_PAGES)), part * MAX_SECONDS
        self.start_over()

    def start_over(self) -> None:
        self.passes = 0  # through all the keys
        self.pass_seconds = 0.0  # that the last took, from its first sample to its last
        self._cursors: dict[str, int] = {}  # of the nodes that this pass has yet to finish
        self._began_at = 0.0

    async def scan(self, client: Client) -> set[bytes]:
        """The matches among the next keys."""
        if isinstance(client, RedisCluster):
            with explained("CLUSTER"):
                await client.initialize()
        nodes = {node.name: node for node in client.get_primaries()} if isinstance(client, RedisCluster) else {"": None}
        self._cursors = {name: cursor for name, cursor in self._cursors.items() if name in nodes}
        if not self._cursors:
            self._cursors, self._began_at = dict.fromkeys(nodes, 0), time.monotonic()
        found: set[bytes] = set()
        stop_at = time.monotonic() + self._seconds
        for _ in range(self._pages):
            name = next(iter(self._cursors))
            cursor, keys = await self._page(client, nodes[name], self._cursors.pop(name))
            found.update(expect(key, bytes) for key in expect(keys, list))
            if cursor:
                self._cursors[name] = cursor
            if not self._cursors:
                self.passes, self.pass_seconds = self.passes + 1, time.monotonic() - self._began_at
            if not self._cursors or time.monotonic() > stop_at:
                break
        return found

    async def _page(self, client: Client, node: Any, cursor: int) -> tuple[int, object]:
        where = {"target_nodes": node} if node else {}
        with explained("SCAN"):
            reply = await client.scan(cursor, self._pattern, KEYS_PER_PAGE, "stream", **where)
        cursors, keys = pair(reply)
        return expect(expect(cursors, dict).get(node.name) if node else cursors, int), keys
