"""Keeps a thousand loops from crowding out each other, and the servers that share their event loop."""

import asyncio
from collections import deque

BUSY_ROUND = 0.005  # seconds for one round of the event loop
MAX_PAUSE = 0.25  # seconds between two starts, however busy it is


class Pacer:
    """Lets tasks through one at a time, with a look at the sockets between any two.

    When Redis or this process hesitates, dozens of loops wake together. asyncio would run them all before it read the
    next request. And with more work than the core can do, all would be half way through a reading, holding its
    replies. So a turn starts only while those under way leave time for it. One that waits for Redis takes none.
    """

    def __init__(self) -> None:
        self._starting: deque[asyncio.Future[None]] = deque()
        self._finishing: deque[asyncio.Future[None]] = deque()
        self._running = False
        self._round = self._started_at = 0.0

    async def start(self) -> None:
        await self._wait(self._starting)

    async def finish(self) -> None:
        """These go first, since their readings are growing old."""
        await self._wait(self._finishing)

    async def _wait(self, line: deque[asyncio.Future[None]]) -> None:
        loop = asyncio.get_running_loop()
        line.append(place := loop.create_future())
        if not self._running:
            self._next(loop, loop.time())
        await place

    def _next(self, loop: asyncio.AbstractEventLoop, before: float) -> None:
        """Runs once in each round of the event loop, for as long as any task waits."""
        now = loop.time()
        # A round trip has quiet rounds between its busy ones, so a busy one is remembered for a while.
        self._round = max(now - before, 0.9 * self._round)
        self._running = bool(self._starting or self._finishing)
        if self._finishing:
            _let_through(self._finishing)
        elif self._starting and (self._round < BUSY_ROUND or now - self._started_at > MAX_PAUSE):
            self._started_at = now
            _let_through(self._starting)
        if self._running:
            loop.call_soon(self._next, loop, now)


def _let_through(line: deque[asyncio.Future[None]]) -> None:
    if not (place := line.popleft()).cancelled():
        place.set_result(None)
