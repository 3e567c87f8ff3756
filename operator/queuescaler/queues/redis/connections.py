"""Clients, shared between all who use the same endpoint."""

import asyncio
import ipaddress
import math
import ssl
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from redis.asyncio import BlockingConnectionPool, Connection, Redis, RedisCluster, SSLConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from queuescaler.queues.redis.deadline import Deadline
from queuescaler.queues.redis.endpoint import Endpoint
from queuescaler.queues.redis.errors import TIMED_OUT, explained
from queuescaler.queues.redis.replies import expect, malformed, pair
from queuescaler.scaling.sample import Problem, Reading, UnmeasurableError

TIMEOUT = 5.0  # seconds for which Redis may keep a whole reading waiting
SENTINEL_TIMEOUT = 1.0  # so that a silent sentinel leaves time for the next
READINGS, CONNECTIONS_PER_READING = 32, 4  # at once, for each endpoint
_NO_PRIMARY = "No sentinel answered with a primary for masterName."

Client = Redis | RedisCluster

_NAME_MISMATCH = (62, 64)  # OpenSSL's X509_V_ERR_HOSTNAME_MISMATCH and X509_V_ERR_IP_ADDRESS_MISMATCH


class Server:
    """One endpoint's connections. Where there are sentinels, they lead to whichever node is the primary now."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._clients: dict[Endpoint, Client] = {}
        self._sentinels = list(endpoint.sentinels)
        self._files: tempfile.TemporaryDirectory[str] | None = None
        self._readings = asyncio.Semaphore(READINGS)
        self._timed_out_at = -math.inf  # unless a reading has ended well since

    async def read(self, reader: Callable[[Client], Awaitable[Reading]]) -> Reading:
        """Waiting behind our other readings is not Redis's fault, unless it has left those with no answer."""
        asked_at = time.monotonic()
        async with self._readings:
            if self._timed_out_at <= asked_at:
                try:
                    async with Deadline(TIMEOUT) as timeout:
                        reading = await reader(await self.primary())
                    self._timed_out_at = -math.inf
                    return reading
                except TimeoutError:
                    if not timeout.expired():
                        raise
                    self._timed_out_at = time.monotonic()
                except UnmeasurableError as error:
                    if str(error) == TIMED_OUT:  # in connecting to a Cluster
                        self._timed_out_at = time.monotonic()
                    raise
        raise UnmeasurableError(Problem.REDIS_UNREACHABLE, TIMED_OUT)

    async def primary(self) -> Client:
        """Asks on every call: after a failover, the old primary answers as if nothing had happened."""
        if not self._sentinels:
            return self._client(self._endpoint)
        failure = UnmeasurableError(Problem.REDIS_UNREACHABLE, _NO_PRIMARY)
        for sentinel in list(self._sentinels):
            try:
                if primary := await self._ask(sentinel):
                    return self._client(primary)
            except UnmeasurableError as error:
                if error.problem is Problem.AUTH_FAILED:
                    failure = UnmeasurableError(error.problem, "A sentinel refused sentinel.passwordFrom.")
                elif failure.problem is not Problem.AUTH_FAILED:
                    failure = UnmeasurableError(error.problem, f"{_NO_PRIMARY} {error}")
            self._sentinels.remove(sentinel)
            self._sentinels.append(sentinel)
        raise failure

    async def close(self) -> None:
        for client in self._clients.values():
            await client.aclose()
        if self._files:
            self._files.cleanup()

    async def _ask(self, sentinel: Endpoint) -> Endpoint | None:
        client = self._client(sentinel)
        with explained("SENTINEL"):
            async with Deadline(SENTINEL_TIMEOUT):
                address = await client.execute_command(
                    "SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._endpoint.master_name
                )
        if not address:
            return None
        host, port = (expect(part, bytes) for part in pair(address))
        if not (host and port.isdigit() and len(port) <= 5):
            raise malformed()
        return replace(self._endpoint, host=host.decode(errors="replace"), port=int(port))

    def _client(self, node: Endpoint) -> Client:
        if node not in self._clients:
            self._clients[node] = self._connect(node)
        return self._clients[node]

    def _connect(self, node: Endpoint) -> Client:
        options: dict[str, Any] = {
            "host": node.host,
            "port": node.port,
            "username": node.username,
            "password": node.password,
            "protocol": 2,  # so that an old server gets as far as being told that it is too old
            "driver_info": None,  # or CLIENT SETINFO would be one more command to allow
            "socket_timeout": None,  # the reading as a whole has a deadline
            # This one counts our own lateness too. Only a Cluster needs it short, to leave time for another node.
            "socket_connect_timeout": TIMEOUT / 2 if node.cluster else 10 * TIMEOUT,
        }
        if node.tls:
            options |= {
                "ssl_ca_certs": self._file("ca", node.tls.ca),
                "ssl_certfile": self._file("cert", node.tls.cert),
                "ssl_keyfile": self._file("key", node.tls.key),
            }
        connection_class = _tls_connection_class(node) if node.tls else Connection
        if node.cluster:
            client = RedisCluster(
                ssl=bool(node.tls), require_full_coverage=False, retry=Retry(NoBackoff(), 2), **options
            )
            # Its constructor takes no connection class.
            client.get_connection_kwargs()["connection_class"] = connection_class
            for seed in client.nodes_manager.startup_nodes.values():
                seed.connection_class = connection_class
            return client
        pool = BlockingConnectionPool(
            max_connections=READINGS * CONNECTIONS_PER_READING,
            timeout=None,
            connection_class=connection_class,
            db=node.database,
            retry=Retry(NoBackoff(), 0),
            **options,
        )
        return Redis.from_pool(pool)

    def _file(self, name: str, pem: bytes | None) -> str | None:
        """Python's ssl reads a key only from a file."""
        if pem is None:
            return None
        self._files = self._files or tempfile.TemporaryDirectory(prefix="queuescaler-")
        path = Path(self._files.name, name)
        path.write_bytes(pem)
        return str(path)


class Connections:
    def __init__(self) -> None:
        self._servers: dict[Endpoint, Server] = {}
        self._users: Counter[Endpoint] = Counter()

    def acquire(self, endpoint: Endpoint) -> Server:
        if not self._users[endpoint]:
            self._servers[endpoint] = Server(endpoint)
        self._users[endpoint] += 1
        return self._servers[endpoint]

    async def release(self, endpoint: Endpoint) -> None:
        self._users[endpoint] -= 1
        if not self._users[endpoint]:
            del self._users[endpoint]
            await self._servers.pop(endpoint).close()


def accepted_names(endpoint: Endpoint, host: str) -> list[str]:
    """For the node at `host`, the likeliest first. Nodes often announce an address that no certificate carries."""
    if endpoint.tls and endpoint.tls.server_name:
        return [endpoint.tls.server_name]
    given = [sentinel.host for sentinel in endpoint.sentinels] or [endpoint.host]
    return sorted(dict.fromkeys([host, *given]), key=_is_address)


def _tls_connection_class(endpoint: Endpoint) -> type[SSLConnection]:
    """A class, because a Cluster client makes its own connections to the nodes that it finds."""

    class NamedConnection(SSLConnection):
        def __init__(self, **options: Any) -> None:
            super().__init__(ssl_password="", **options)  # or OpenSSL would ask the terminal about an encrypted key

        async def _connect(self) -> None:
            names = accepted_names(endpoint, self.host)
            for name in names:  # a handshake verifies one name, and nothing is sent before one succeeds
                self._server_name = name
                try:
                    await super()._connect()  # type: ignore[no-untyped-call]
                    return
                except ssl.SSLCertVerificationError as error:
                    if error.verify_code not in _NAME_MISMATCH or name == names[-1]:
                        raise

        def _connection_arguments(self) -> Mapping[str, Any]:
            return {**super()._connection_arguments(), "server_hostname": self._server_name}

    return NamedConnection


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
