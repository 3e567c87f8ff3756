"""One address for whichever Redis is the primary, as a Service is. Open connections stay where they are."""

import asyncio
from contextlib import asynccontextmanager, closing, suppress
from types import SimpleNamespace

from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually


async def _copy(reader, writer):
    with closing(writer), suppress(ConnectionError):
        while data := await reader.read(2**16):
            writer.write(data)


@asynccontextmanager
async def primary_and_replica(*config):
    """Yields `url`, `primary`, and `fail_over()`, which loses nothing and leaves the old primary read-only."""
    relays = set()

    async def relay(reader, writer):
        relays.add(asyncio.current_task())
        with closing(writer), suppress(ConnectionError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", pair.primary.port)
            await asyncio.gather(_copy(reader, to_server), _copy(from_server, writer))

    def has_a_replica():
        return old.client.info("replication").get("slave0", {}).get("state") == "online"

    async def fail_over():
        await eventually(has_a_replica, "the replica, which a restart has cut off", every=0.01)
        old.client.execute_command("FAILOVER")
        await eventually(lambda: new.client.role()[0] == b"master", "the replica to take over", every=0.01)
        pair.primary = new

    with (
        RedisServer("repl-diskless-sync-delay 0", *config) as old,
        RedisServer(f"replicaof 127.0.0.1 {old.port}", *config) as new,
    ):
        await eventually(has_a_replica, "a replica")
        async with await asyncio.start_server(relay, "127.0.0.1") as listener:
            url = f"redis://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
            pair = SimpleNamespace(url=url, primary=old, fail_over=fail_over)
            try:
                yield pair
            finally:
                for task in relays:
                    task.cancel()
