"""Tells Redis what became of each message: done, not wanted, or given up."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from queuescaler.backpressure import metrics
from queuescaler.backpressure.dead_letters import DeadLetters
from queuescaler.backpressure.link import RECONNECT_AFTER, REDIS_FAILURES, is_permanent
from queuescaler.backpressure.schema import Message
from queuescaler.backpressure.worker.group import ConsumerGroup
from queuescaler.backpressure.worker.leases import Leases

log = logging.getLogger(__name__)
Result = TypeVar("Result")


@dataclass(frozen=True)
class Policy:
    skip_keys_done_within: float | None
    expire_after: float
    delete_when_done: bool

    @property
    def only_acknowledges(self) -> bool:
        return not (self.skip_keys_done_within or self.delete_when_done)

    @property
    def screens(self) -> bool:
        return bool(self.skip_keys_done_within) or self.expire_after < math.inf


class Outcomes:
    def __init__(self, group: ConsumerGroup, leases: Leases, policy: Policy) -> None:
        self.policy = policy
        self.in_a_hurry = False  # the worker is stopping, and does not wait for a Redis that is down
        self._group, self._leases, self._dead_letters = group, leases, DeadLetters(group.link, group.stream)
        self.deferred: list[Message] = []  # done, and to be acknowledged along with the next read
        self._finished: list[Sequence[Message]] = []
        self._acknowledging = False

    async def is_wanted(self, message: Message) -> bool:
        key, skipping = message.key, self.policy.skip_keys_done_within
        if message.age > self.policy.expire_after and not message.sent_back:
            message.fields = {}  # or its key would be remembered as done
            metrics.EXPIRED.labels(self._group.stream).inc()
        elif skipping and key is not None and await self.persist(partial(self._group.is_done, key)):
            metrics.DUPLICATES.labels(self._group.stream).inc()
        else:
            return True
        return False

    async def acknowledge(self, batch: Sequence[Message], release: Callable[[int], None]) -> None:
        """Whichever handler finishes first sends one command for all who finish meanwhile, and releases their slots."""
        self._finished.append(batch)
        if self._acknowledging:
            return
        self._acknowledging = True
        try:
            await asyncio.sleep(0)
            while self._finished:
                batches, self._finished = self._finished, []
                await self._acknowledge([message for batch in batches for message in batch])
                release(len(batches))
        finally:
            self._acknowledging = False

    async def acknowledge_deferred(self) -> None:
        done, self.deferred = self.deferred, []
        if done:
            await self._acknowledge(done)

    async def give_up(self, message: Message, error: str) -> None:
        if await self.persist(partial(self._dead_letters.add, message, self._group.name, self._group.consumers, error)):
            log.error("gave up on %s after %d attempts: %s", message.id.decode(), message.attempt, error)
            metrics.DEAD_LETTERED.labels(self._group.stream).inc()
        self._leases.let_go([message.id])

    async def persist(self, command: Callable[[], Awaitable[Result]]) -> Result | None:
        """Until Redis is back. What is given up on stays pending, and is delivered again."""
        while True:
            try:
                return await command()
            except REDIS_FAILURES as error:
                if is_permanent(error):
                    raise
                log.warning("can't update %s: %s", self._group.stream, error)
                if self.in_a_hurry or "NOGROUP" in str(error):
                    return None
                await asyncio.sleep(RECONNECT_AFTER)

    async def _acknowledge(self, done: Sequence[Message]) -> None:
        remember_for, delete = self.policy.skip_keys_done_within, self.policy.delete_when_done
        await self.persist(partial(self._group.acknowledge, done, remember_for=remember_for, delete=delete))
        self._leases.let_go([message.id for message in done])
