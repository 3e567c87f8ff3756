"""One reading of all the streams that feed a workload."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence

from queuescaler.queues.redis.connections import TIMEOUT, Connections, Server
from queuescaler.queues.redis.endpoint import Endpoint
from queuescaler.queues.redis.errors import TIMED_OUT
from queuescaler.queues.streams.stream import StreamSampler
from queuescaler.scaling.sample import Problem, Reading, Share, UnmeasurableError

LOOK_UP_EVERY = 300.0  # seconds between looks at the Secrets
LOOK_UP_WHEN_FAILING = 10.0
_NOT_THERE_YET = (Problem.STREAM_MISSING, Problem.GROUP_MISSING)


class Sampler:
    def __init__(
        self, connections: Connections, locate: Callable[[], Awaitable[Endpoint]], groups: Sequence[tuple[str, str]]
    ) -> None:
        self._connections, self._locate = connections, locate
        self._streams = [StreamSampler(stream, group) for stream, group in groups]
        self._connected: tuple[Endpoint, Server] | UnmeasurableError | None = None
        self._located_at = 0.0
        self._failing = False
        self._epoch, self._stream_epochs = 0, [0]

    async def read(self) -> Reading:
        """Raises UnmeasurableError for what the server or the way to it did. Any other exception is our bug."""
        server = await self._server()
        self._failing = True
        try:
            async with asyncio.timeout(TIMEOUT) as deadline:
                readings = await self._read_each(server)
        except TimeoutError:
            if not deadline.expired():
                raise
            raise UnmeasurableError(Problem.REDIS_UNREACHABLE, TIMED_OUT) from None
        self._failing = False
        return self._sum(readings)

    async def read_settled(self) -> Reading:
        """For a single look: goes on while a scan is still improving the count."""
        reading = await self.read()
        while any(stream.improving for stream in self._streams):
            reading = await self.read()
        return reading

    async def aclose(self) -> None:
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
            for stream in self._streams:  # it may be another server
                stream.start_over()

    async def _read_each(self, server: Server) -> list[Reading | UnmeasurableError]:
        client = await server.primary()

        async def read(stream: StreamSampler) -> Reading | UnmeasurableError:
            try:
                return await stream.read(client)
            except UnmeasurableError as error:
                if error.problem not in _NOT_THERE_YET:
                    raise
                stream.start_over()
                return error

        return [await read(stream) for stream in self._streams]

    def _sum(self, results: list[Reading | UnmeasurableError]) -> Reading:
        readings = [result for result in results if isinstance(result, Reading)]
        if not readings:
            # A stream with entries is the one to name, since it needs a worker now.
            errors = [result for result in results if isinstance(result, UnmeasurableError)]
            raise max(errors, key=lambda error: error.entries)
        epochs = [result.epoch if isinstance(result, Reading) else 0 for result in results]
        self._epoch, self._stream_epochs = self._epoch + (epochs != self._stream_epochs), epochs
        return Reading(
            waiting=sum(reading.waiting for reading in readings),
            in_flight=sum(reading.in_flight for reading in readings),
            oldest_age=_oldest(reading.oldest_age for reading in readings),
            arrived=sum(reading.arrived for reading in readings),
            completed=sum(reading.completed for reading in readings),
            lost=sum(reading.lost for reading in readings),
            epoch=self._epoch,
            held=tuple(held for reading in readings for held in reading.held),
            estimated=any(reading.estimated for reading in readings),
            overrun=any(reading.overrun for reading in readings),
            shares=tuple(map(_share, self._streams, results)),
            buffered=sum(reading.buffered for reading in readings),
            buffered_age=_oldest(reading.buffered_age for reading in readings),
        )


def _oldest(ages: Iterable[float | None]) -> float | None:
    return max((age for age in ages if age is not None), default=None)


def _share(stream: StreamSampler, result: Reading | UnmeasurableError) -> Share:
    if isinstance(result, UnmeasurableError):
        return Share(stream.stream, stream.group, problem=result.problem)
    return Share(stream.stream, stream.group, result)
