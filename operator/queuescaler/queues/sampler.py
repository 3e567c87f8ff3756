"""Finds the server, and gives a reader its connection and a deadline."""

import time
from collections.abc import Awaitable, Callable

from queuescaler.queues.reader import Reader
from queuescaler.queues.redis.connections import Connections, Server
from queuescaler.queues.redis.endpoint import Endpoint
from queuescaler.scaling.sample import Reading, UnmeasurableError

LOOK_UP_EVERY = 300.0  # seconds between looks at the Secrets
LOOK_UP_WHEN_FAILING = 10.0


class Sampler:
    def __init__(self, connections: Connections, locate: Callable[[], Awaitable[Endpoint]], reader: Reader) -> None:
        self._connections, self._locate, self._reader = connections, locate, reader
        self._connected: tuple[Endpoint, Server] | UnmeasurableError | None = None
        self._located_at = 0.0
        self._failing = False

    async def read(self) -> Reading:
        """Raises UnmeasurableError for what the server or the way to it did. Any other exception is our bug."""
        server = await self._server()
        self._failing = True
        reading = await server.read(self._reader.read)
        self._failing = False
        return reading

    async def read_settled(self) -> Reading:
        """For a single look: goes on while a scan is still improving the count."""
        reading = await self.read()
        while self._reader.improving:
            reading = await self.read()
        return reading

    async def aclose(self) -> None:
        await self._reader.aclose()
        connected, self._connected = self._connected, None
        if isinstance(connected, tuple):
            await self._connections.release(connected[0])

    async def _server(self) -> Server:
        failing = self._failing or isinstance(self._connected, UnmeasurableError)
        period = LOOK_UP_WHEN_FAILING if failing else LOOK_UP_EVERY
        if self._connected is None or time.monotonic() - self._located_at >= period:
            self._located_at = time.monotonic()
            await self._relocate()
        if not isinstance(self._connected, tuple):
            assert self._connected
            raise UnmeasurableError(self._connected.problem, str(self._connected))
        return self._connected[1]

    async def _relocate(self) -> None:
        try:
            endpoint = await self._locate()
        except UnmeasurableError as error:
            await self.aclose()
            self._connected = error
            return
        if not isinstance(self._connected, tuple) or self._connected[0] != endpoint:
            await self.aclose()
            self._connected = endpoint, self._connections.acquire(endpoint)
            self._reader.start_over()
