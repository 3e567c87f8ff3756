"""The messages that a worker holds, and the heartbeat that keeps others from claiming them."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import redis
from redis.asyncio import RedisCluster, SSLConnection
from redis.asyncio.sentinel import SentinelConnectionPool
from redis.backoff import NoBackoff
from redis.retry import Retry

from queuescaler.backpressure import metrics
from queuescaler.backpressure.link import REDIS_FAILURES, Client, is_permanent
from queuescaler.backpressure.schema import Message
from queuescaler.backpressure.worker.group import HAND_OVER, ConsumerGroup

RENEWALS_PER_LEASE = 4
LOOK_EVERY = 0.25  # seconds
_ADDRESS_AND_LOGIN = ("host", "port", "db", "username", "password", "credential_provider")

log = logging.getLogger(__name__)


class Leases:
    def __init__(self, group: ConsumerGroup) -> None:
        self.held: dict[bytes, Message] = {}
        self._group, self._in_flight = group, metrics.IN_FLIGHT.labels(group.stream)
        self._every = group.claim_after / RENEWALS_PER_LEASE
        self._renewed_at = 0.0

    def take(self, messages: Iterable[Message]) -> list[Message]:
        """Returns those that were not held already."""
        new = [message for message in messages if message.id not in self.held]
        for message in new:
            self.held[message.id] = message
        self._in_flight.inc(len(new))
        return new

    def let_go(self, ids: Iterable[bytes]) -> None:
        self._in_flight.dec(sum(self.held.pop(entry_id, None) is not None for entry_id in ids))

    def still_held(self, messages: Sequence[Message]) -> list[Message]:
        return [message for message in messages if self.held.get(message.id) is message]

    async def keep(self, in_an_outage: Callable[[], bool]) -> NoReturn:
        self._renewed_at, ended = time.monotonic(), threading.Event()
        threading.Thread(target=self._stand_in, args=(ended,), daemon=True).start()
        try:
            was_in_one = False
            while True:
                await asyncio.sleep(LOOK_EVERY)
                lasting, was_in_one = was_in_one and in_an_outage(), in_an_outage()
                if lasting != self._group.in_an_outage or time.monotonic() - self._renewed_at >= self._every:
                    self._group.in_an_outage = lasting
                    await self.renew()
        finally:
            ended.set()

    async def renew(self) -> None:
        self._renewed_at = time.monotonic()
        try:
            if self.held:
                self.let_go(await self._group.renew(list(self.held)))
        except REDIS_FAILURES as error:
            if is_permanent(error):
                raise
            log.warning("can't renew the messages of %s: %s", self._group.stream, error)

    def _stand_in(self, ended: threading.Event) -> None:
        """In a thread, for when a handler blocks the event loop."""
        while not ended.wait(self._every / 2):
            if self.held and time.monotonic() - self._renewed_at > 1.5 * self._every:
                try:
                    with _blocking_twin(self._group.link.redis, self._group.stream) as client:
                        for arguments in self._group.renewals(list(self.held)):
                            client.eval(HAND_OVER, 1, self._group.stream, *arguments)
                except REDIS_FAILURES as error:
                    log.warning("can't renew the messages of %s: %s", self._group.stream, error)


def _blocking_twin(client: Client, stream: str) -> redis.Redis:
    """A client for the server that has the stream now. The user's own belongs to the event loop."""
    source: Any = client.get_node_from_key(stream) if isinstance(client, RedisCluster) else client.connection_pool
    theirs = source.connection_kwargs
    options = {name: value for name, value in theirs.items() if name in _ADDRESS_AND_LOGIN or name.startswith("ssl_")}
    if isinstance(source, SentinelConnectionPool) and source.master_address:
        options["host"], options["port"] = source.master_address
    ssl = issubclass(source.connection_class, SSLConnection)
    return redis.Redis(**options, unix_socket_path=theirs.get("path"), ssl=ssl, protocol=2, retry=Retry(NoBackoff(), 0))
