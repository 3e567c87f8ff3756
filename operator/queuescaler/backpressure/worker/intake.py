"""Takes messages from the stream: first what dead workers left, and then new ones."""

import asyncio
import logging
import math
import time
from typing import NamedTuple

from queuescaler.backpressure.link import RECONNECT_AFTER, REDIS_FAILURES, is_permanent
from queuescaler.backpressure.retention import Retention
from queuescaler.backpressure.schema import RETRIED, RETURNED, Message
from queuescaler.backpressure.worker.group import Abandoned, ConsumerGroup
from queuescaler.backpressure.worker.leases import RENEWALS_PER_LEASE, Leases
from queuescaler.backpressure.worker.retries import Call

DEATHS_OF_A_SUSPECT = 2  # one is the usual end of a pod

log = logging.getLogger(__name__)


class Taken(NamedTuple):
    calls: tuple[Call, ...] = ()
    messages: int = 0
    alone: bool = False  # its one message may be what kills workers, so no other may run beside it
    empty: bool = False  # Redis said that nothing waits


class Intake:
    def __init__(self, group: ConsumerGroup, leases: Leases, retention: Retention, attempts: int) -> None:
        self._group, self._leases, self._retention, self._attempts = group, leases, retention, attempts
        self._claimed_at = -math.inf

    async def take(self, calls: int, size: int, wait: float, done: list[Message], *, only_new: bool) -> Taken:
        """Up to so many calls of `size` messages each. If `done` is acknowledged on the way, it is emptied."""
        try:
            if not only_new and time.monotonic() - self._claimed_at >= self._group.claim_after / RENEWALS_PER_LEASE:
                return await self._claim(calls)
            return await self._read(calls, size, wait, done)
        except REDIS_FAILURES as error:
            await self._recover_from(error)
            return Taken()

    async def _read(self, calls: int, size: int, wait: float, done: list[Message]) -> Taken:
        began = time.monotonic()
        if done:
            messages = await self._group.acknowledge_and_read(done, calls * size)
            self._leases.let_go([message.id for message in done])
            done.clear()
        else:
            messages = await self._group.read(calls * size, wait)
        messages = self._leases.take(messages)
        if messages and time.monotonic() - began > wait + self._group.claim_after / 2:
            await self._leases.renew()  # the reply lay unread behind a blocked loop, so they may have been claimed
        batches = (Call(messages[first : first + size]) for first in range(0, len(messages), size))
        return Taken(tuple(batches), len(messages), empty=not messages)

    async def _claim(self, count: int) -> Taken:
        rows = [row for row in await self._group.abandoned(count) if row.id not in self._leases.held]
        if not rows:
            self._claimed_at = time.monotonic()
            return Taken()
        plain = [row for row in rows if not self._is_suspect(row)]
        # A suspect may have to wait for its turn, and its attempt counts only from then.
        messages = self._leases.take(await self._group.claim(plain or rows[:1], as_an_attempt=bool(plain)))
        return Taken(tuple(Call([message]) for message in messages), len(messages), alone=bool(messages) and not plain)

    def _is_suspect(self, row: Abandoned) -> bool:
        """At the latest, the last attempt runs alone, so that no message is given up for another's crash."""
        was_given_back = row.consumer.decode(errors="replace") in (RETURNED, RETRIED)
        least = self._attempts - 1 if was_given_back else min(DEATHS_OF_A_SUSPECT, self._attempts - 1)
        return max(1, least) <= row.deliveries < self._attempts

    async def _recover_from(self, error: Exception) -> None:
        if is_permanent(error):
            raise error
        if "NOGROUP" in str(error):
            try:
                return await self._retention.create()
            except REDIS_FAILURES as refusal:
                if is_permanent(refusal):
                    raise
                error = refusal
        log.warning("can't read %s: %s", self._group.stream, error)
        await asyncio.sleep(RECONNECT_AFTER)
