"""Sends several commands in one round trip, and puts their failures in our words."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import hiredis
from redis.asyncio import Connection, Redis
from redis.exceptions import ResponseError

from queuescaler.queues.redis.connections import Client
from queuescaler.queues.redis.errors import explain, explained
from queuescaler.queues.redis.replies import malformed
from queuescaler.scaling.sample import UnmeasurableError

Command = tuple[Any, ...]  # its name, its key, and the rest
# Gives a reader's own words for a command that Redis refused, or None to leave it to the general ones.
Refusal = Callable[[Command, Exception], UnmeasurableError | None]

_TYPE_READ_BY = {"H": "hash", "L": "list", "S": "set", "Z": "sorted set"}
_PARSE_OPTIONS = {"XPENDING": {"parse_detail": True}}


async def exchange(client: Client, commands: Sequence[Command]) -> list[Any]:
    """A refusal stands in its reply's place, since some are answers."""
    if not commands:
        return []
    with explained(commands[0][0].split()[0]):
        replies = await round_trip(client, commands)
    if len(replies) != len(commands):
        raise malformed()
    return replies


async def round_trip(client: Client, commands: Sequence[Command]) -> list[Any]:
    """redis-py's pipeline would cost nearly a tenth more CPU, so only a Cluster uses it."""
    if not isinstance(client, Redis):
        batch: Any = client.pipeline()
        for command in commands:
            batch.execute_command(*command, **_PARSE_OPTIONS.get(command[0], {}))
        return list(await batch.execute(raise_on_error=False))
    connection: Connection = await client.connection_pool.get_connection()  # type: ignore[no-untyped-call]
    try:
        attempt = partial(_write_and_read, client, connection, commands)
        return await connection.retry.call_with_retry(attempt, lambda _: connection.disconnect())
    finally:
        await client.connection_pool.release(connection)


async def _write_and_read(client: Redis, connection: Connection, commands: Sequence[Command]) -> list[Any]:
    encode, replies = connection.encoder.encode, []
    packed = [hiredis.pack_command((*name.split(), *map(encode, rest))) for name, *rest in commands]
    try:
        await connection.send_packed_command(b"".join(packed))
        for name, *_ in commands:
            try:
                replies.append(await client.parse_response(connection, name, **_PARSE_OPTIONS.get(name, {})))
            except ResponseError as refusal:
                replies.append(refusal)
    except BaseException:  # or its next user would get the replies that are left
        await connection.disconnect(nowait=True)
        raise
    return replies


async def send(client: Client, commands: Sequence[Command], refusal: Refusal | None = None) -> list[Any]:
    """Raises the first refusal."""
    replies = await exchange(client, commands)
    for command, reply in zip(commands, replies, strict=True):
        if isinstance(reply, Exception):
            raise (refusal and refusal(command, reply)) or explain(reply, command[0])
    return replies


def expected_type(command: Command, error: Exception) -> str | None:
    """What the key should have been, if it was refused for being something else."""
    return _TYPE_READ_BY.get(command[0][0]) if "WRONGTYPE" in str(error) else None
