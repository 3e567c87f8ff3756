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
from queuescaler.backpressure.group import Group
from queuescaler.backpressure.intake import RECONNECT_AFTER
from queuescaler.backpressure.leases import Leases
from queuescaler.backpressure.link import REDIS_FAILURES, is_permanent
from queuescaler.backpressure.message import Message

log = logging.getLogger(__name__)
Result = TypeVar("Result")


@dataclass(frozen=True)
class Policy:
    skip_keys_done_within: float | None
    expire_after: float
    delete_when_done: bool

    @property
    def screens(self) -> bool:
        return bool(self.skip_keys_done_within) or self.expire_after < math.inf


class Outcomes:
    def __init__(self, group: Group, leases: Leases, policy: Policy) -> None:
        self.policy = policy
        self.in_a_hurry = False  # the worker is stopping, and does not wait for a Redis that is down
        self._group, self._leases, self._dead_letters = group, leases, DeadLetters(group.link, group.stream)
        self._finished: list[Sequence[Message]] = []
        self._acknowledging = False

    async def is_wanted(self, message: Message) -> bool:
        key, skipping = message.key, self.policy.skip_keys_done_within
        if message.age > self.policy.expire_after:
            message.fields = {}  # or its key would be remembered as done
            metrics.EXPIRED.labels(self._group.stream).inc()
        elif skipping and key is not None and await self.persist(partial(self._group.is_done, key)):
            metrics.DUPLICATES.labels(self._group.stream).inc()
        else:
            return True
        return False

    async def acknowledge(self, batch: Sequence[Message], release: Callable[[int], None], *, alone: bool) -> None:
        """Whichever handler finishes first sends one command for all who finish meanwhile, and releases their slots."""
        self._finished.append(batch)
        if self._acknowledging:
            return
        self._acknowledging = True
        options = {"remember_for": self.policy.skip_keys_done_within, "delete": self.policy.delete_when_done}
        try:
            if not alone:
                await asyncio.sleep(0)
            while self._finished:
                batches, self._finished = self._finished, []
                done = [message for batch in batches for message in batch]
                await self.persist(partial(self._group.acknowledge, done, **options))  # type: ignore[arg-type]
                self._leases.let_go(message.id for message in done)
                release(len(batches))
        finally:
            self._acknowledging = False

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
