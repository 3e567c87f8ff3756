"""Keeps a thousand loops from crowding out each other, and the servers that share their event loop."""

import asyncio
from collections import deque

BUSY_ROUND = 0.005  # seconds for one round of the event loop
MAX_PAUSE = 0.25  # seconds between two starts, however busy it is
MOST_IN_A_ROW = 64  # starts, while turns that are further on wait

_Line = deque[asyncio.Future[None]]


class Pacer:
    """Lets tasks through one at a time, with a look at the sockets between any two.

    When Redis or this process hesitates, dozens of loops wake together. asyncio would run them all before it read the
    next request. And with more work than the core can do, all would be half way through a reading, holding its
    replies. So a turn starts only while those under way leave time for it. One that waits for Redis takes none.

    Turns that are due together all read, then all decide, and then all act. The code of one step fits in the
    processor's caches, and that of a whole turn does not.
    """

    def __init__(self) -> None:
        self._starting, self._deciding, self._acting = _Line(), _Line(), _Line()
        self._running = False
        self._round = self._started_at = 0.0
        self._starts_left = MOST_IN_A_ROW

    async def start(self) -> None:
        await self._wait(self._starting)

    async def decide(self) -> None:
        await self._wait(self._deciding)

    async def act(self) -> None:
        await self._wait(self._acting)

    async def _wait(self, line: _Line) -> None:
        loop = asyncio.get_running_loop()
        line.append(place := loop.create_future())
        if not self._running:
            self._next(loop, loop.time())
        await place

    def _next(self, loop: asyncio.AbstractEventLoop, before: float) -> None:
        """Runs once in each round of the event loop, for as long as any task waits."""
        now, further_on = loop.time(), self._deciding or self._acting
        # A round trip has quiet rounds between its busy ones, so a busy one is remembered for a while.
        self._round = max(now - before, 0.9 * self._round)
        self._running = bool(self._starting or further_on)
        may_start = self._starting and (self._round < BUSY_ROUND or now - self._started_at > MAX_PAUSE)
        if not further_on:
            self._starts_left = MOST_IN_A_ROW
        if may_start and self._starts_left:
            self._started_at, self._starts_left = now, self._starts_left - 1
            _let_through(self._starting)
        elif further_on:
            self._starts_left = 0  # until all of these are through, since their readings are growing old
            _let_through(further_on)
        if self._running:
            loop.call_soon(self._next, loop, now)


def _let_through(line: _Line) -> None:
    if not (place := line.popleft()).cancelled():
        place.set_result(None)
