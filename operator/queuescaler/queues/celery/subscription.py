"""A standing subscription to the workers' heartbeats.

All readers of one server and database share it. It has a connection of its own, since it would never give one of
the pool's back.
"""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from redis.asyncio import ConnectionPool
from redis.exceptions import ResponseError

from queuescaler.queues.celery.formats import Heartbeat, heartbeat_of

QUIET_SECONDS = 5.0  # after which the server must show that it is still there
RETRY_SECONDS = 0.5
RETRY_REFUSAL_SECONDS = 60.0  # since each refusal goes to Redis's ACL log

Listener = Callable[[Heartbeat], None]
_shared: dict[tuple[ConnectionPool, tuple[str, ...]], "Subscription"] = {}


class Subscription:
    def __init__(self, pool: ConnectionPool, channels: tuple[str, ...]) -> None:
        self.pool, self._channels = pool, channels
        self._listeners: set[Listener] = set()
        self.since = math.inf  # by the monotonic clock; infinite while there is none
        self.refused = False
        self._task = asyncio.create_task(self._keep_up())

    @classmethod
    def join(cls, pool: ConnectionPool, channels: tuple[str, ...], listener: Listener) -> "Subscription":
        if (pool, channels) not in _shared:
            _shared[pool, channels] = cls(pool, channels)
        _shared[pool, channels]._listeners.add(listener)
        return _shared[pool, channels]

    async def leave(self, listener: Listener) -> None:
        self._listeners.discard(listener)
        if not self._listeners:
            del _shared[self.pool, self._channels]
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _keep_up(self) -> None:
        failures = 0
        while self._listeners:
            connection = self.pool.connection_class(**self.pool.connection_kwargs)
            try:
                await self._listen(connection)
            except Exception as error:  # whatever listens on that port decides what the client raises
                self.refused = isinstance(error, ResponseError)
            finally:
                failures = failures + 1 if self.since == math.inf else 0
                self.since = math.inf
                with suppress(Exception):
                    await connection.disconnect(nowait=True)
            if self._listeners:  # or the client has swallowed our cancellation
                pause = min(RETRY_SECONDS * failures, QUIET_SECONDS)
                await asyncio.sleep(RETRY_REFUSAL_SECONDS if self.refused else pause + RETRY_SECONDS / 5)

    async def _listen(self, connection: Any) -> None:
        """Subscribing again serves as a ping, and needs no other right."""
        while self._listeners:
            async with asyncio.timeout(QUIET_SECONDS):
                await connection.send_command("SUBSCRIBE", *self._channels)
                reply = await connection.read_response()
            self.since, self.refused = min(self.since, time.monotonic()), False
            while reply is not None and self._listeners:
                kind, _, payload = reply
                if kind == b"message" and (beat := heartbeat_of(payload)):
                    for listener in self._listeners:
                        listener(beat)
                reply = await connection.read_response(timeout=QUIET_SECONDS)
