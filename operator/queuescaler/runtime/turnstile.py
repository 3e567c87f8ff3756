"""Keeps a thousand loops from crowding out the servers that share their event loop."""

import asyncio
from collections import deque


class Turnstile:
    """Lets tasks through one at a time, with a look at the sockets between any two.

    When Redis or this process hesitates, dozens of loops wake together. asyncio would run them all before it
    read the next request, and again at each step of answering it.
    """

    def __init__(self) -> None:
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._turning = False

    async def wait(self) -> None:
        loop = asyncio.get_running_loop()
        if self._turning:
            self._waiting.append(place := loop.create_future())
            await place
        else:
            self._turning = True
            loop.call_soon(self._turn, loop)

    def _turn(self, loop: asyncio.AbstractEventLoop) -> None:
        """Runs once in each round of the event loop, for as long as any task waits."""
        self._turning = bool(self._waiting)
        if self._waiting:
            if not (place := self._waiting.popleft()).cancelled():
                place.set_result(None)
            loop.call_soon(self._turn, loop)
