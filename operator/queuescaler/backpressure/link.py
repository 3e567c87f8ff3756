"""The user's Redis client, and Lua scripts that run through it.

It adds what redis-py leaves to its caller: a full pool, a failover, and which errors pass.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from redis.asyncio import Redis, RedisCluster
from redis.exceptions import MaxConnectionsError, NoPermissionError, ReadOnlyError, RedisClusterException, RedisError

Client = Redis | RedisCluster

REDIS_FAILURES = (RedisError, RedisClusterException)  # the second is no kind of the first
MAX_CONNECTIONS = 32  # of redis-py's default of 100, so that the rest of the program has some
POOL_PATIENCE_SECONDS, POOL_POLL_SECONDS = 5.0, 0.01
RECONNECT_AFTER = 0.5  # seconds
_PERMANENT = re.compile("WRONGTYPE|NOPERM|The user executing the script|ACL failure in script")

EVEN_WHEN_FULL = "#!lua flags=allow-oom\n"  # a script can be told to run on a full Redis, and MULTI can't
MAX_FIELDS_IN_A_SCRIPT = 3000  # Lua can pass about 8,000 arguments to a command

# Ids are compared as padded text, since they don't fit Lua's numbers.
ID_ORDER = """
local function ordered(id)
  local ms, sequence = string.match(id, '(%d+)-(%d+)')
  return string.rep('0', 20 - #ms) .. ms .. string.rep('0', 20 - #sequence) .. sequence
end
"""

_ADD_HERE = """
local function add() return redis.call('XADD', KEYS[1], '*', unpack(ARGV, {arguments} + 1)) end
{body}
"""
_KEEP_OR_UNDO = """
local newest, kept = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1][1], false
local function add() kept = true return newest end
local ran, result = pcall(function() {body} end)
if not kept then redis.call('XDEL', KEYS[1], newest) end
if not ran then error(result) end
return result
"""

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


class Script:
    def __init__(self, link: Link, source: str) -> None:
        self._link, self._script = link, link.redis.register_script(source)

    async def __call__(self, keys: Sequence[str | bytes], *arguments: Any) -> Any:
        return await self._link.call(lambda: self._script(keys, arguments))


class AddingScript:
    """A script that may call `add()`, which adds an entry to KEYS[1] and returns its id. It is atomic at any width."""

    def __init__(self, link: Link, body: str, *, arguments: int, even_when_full: bool = False) -> None:
        flags = EVEN_WHEN_FULL if even_when_full else ""
        self._link, self._wide = link, _KEEP_OR_UNDO.format(body=body)
        self._narrow = Script(link, flags + _ADD_HERE.format(body=body, arguments=arguments))

    async def __call__(self, fields: Mapping[Any, Any], keys: Sequence[str], *arguments: Any) -> Any:
        if len(fields) <= MAX_FIELDS_IN_A_SCRIPT:
            return await self._narrow(keys, *arguments, *(part for pair in fields.items() for part in pair))

        async def add_and_then_ask() -> Any:
            """No reader sees the entry before the transaction ends."""
            transaction: Any = self._link.redis.pipeline(transaction=True)
            transaction.xadd(keys[0], fields).eval(self._wide, len(keys), *keys, *arguments)
            return (await transaction.execute())[1]

        return await self._link.call(add_and_then_ask)
