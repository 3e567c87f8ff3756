"""Keeps a thousand loops from crowding out the servers that share their event loop."""

import asyncio


class Turnstile:
    """Lets tasks through one at a time, with a look at the sockets between any two.

    When Redis or this process hesitates, dozens of loops wake together. asyncio would run them all before it
    read the next request, and again at each step of answering it.
    """

    def __init__(self) -> None:
        self._gate = asyncio.Lock()

    async def wait(self) -> None:
        async with self._gate:
            await asyncio.sleep(0)
