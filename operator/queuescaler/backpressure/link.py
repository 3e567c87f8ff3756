"""The user's Redis client, with what redis-py leaves to its caller: a full pool, a failover, and which errors pass."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from redis.asyncio import Redis
from redis.exceptions import MaxConnectionsError, NoPermissionError, ReadOnlyError, RedisClusterException, RedisError

from queuescaler.queues.redis.connections import Client

REDIS_FAILURES = (RedisError, RedisClusterException)  # the second is no kind of the first
MAX_CONNECTIONS = 32  # of redis-py's default of 100, so that the rest of the program has some
POOL_PATIENCE_SECONDS, POOL_POLL_SECONDS = 5.0, 0.01
_PERMANENT = re.compile("WRONGTYPE|NOPERM|The user executing the script|ACL failure in script")

Result = TypeVar("Result")


def is_permanent(error: Exception) -> bool:
    """Whether it takes a person to mend it."""
    return isinstance(error, NoPermissionError) or bool(_PERMANENT.search(str(error)))


class Link:
    def __init__(self, redis: Client) -> None:
        if redis.get_encoder().decode_responses:
            raise ValueError("the Redis client must not have decode_responses=True, since a message may be binary")
        self.redis = redis
        self._turns = asyncio.Semaphore(MAX_CONNECTIONS)
        self._reconnecting, self._reconnections = asyncio.Lock(), 0

    async def call(self, command: Callable[[], Awaitable[Result]]) -> Result:
        """It is sent again only after a refusal, which did nothing."""
        async with self._turns:
            if self._reconnecting.locked():  # or we might be given a connection that is being closed
                async with self._reconnecting:
                    pass
            reconnections = self._reconnections
            try:
                return await _when_a_connection_is_free(command)
            except ReadOnlyError:
                await self._reconnect(reconnections)
                return await _when_a_connection_is_free(command)

    async def _reconnect(self, reconnections: int) -> None:
        """The server has been demoted, and only a new connection finds where its address now leads."""
        async with self._reconnecting:
            if reconnections == self._reconnections and isinstance(self.redis, Redis):
                pool: Any = self.redis.connection_pool
                await pool.update_active_connections_for_reconnect()
                await pool.disconnect(inuse_connections=False)
                self._reconnections += 1


async def _when_a_connection_is_free(command: Callable[[], Awaitable[Result]]) -> Result:
    give_up_at = time.monotonic() + POOL_PATIENCE_SECONDS
    while True:
        try:
            return await command()
        except MaxConnectionsError:
            if time.monotonic() > give_up_at:
                raise
        await asyncio.sleep(POOL_POLL_SECONDS)
