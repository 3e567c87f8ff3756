import asyncio
import contextlib
import logging
import math
import os
import signal
import socket
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, TypeVar

from redis.exceptions import RedisClusterException, RedisError

from queuescaler.backpressure import metrics
from queuescaler.backpressure.concurrency import Aimd, Slots
from queuescaler.backpressure.group import Group
from queuescaler.backpressure.keys import check_client
from queuescaler.backpressure.message import Message
from queuescaler.backpressure.retries import Budget, Retries
from queuescaler.queues.redis.connections import Client

REDIS_FAILURES = (RedisError, RedisClusterException)  # the second is no kind of the first
RECONNECT_AFTER = 0.5
MOST_AWAITING_RETRY = 100  # past it, something is down, and new messages are safer in the stream

log = logging.getLogger(__name__)
Result = TypeVar("Result")
_running: set["Worker"] = set()


@dataclass(frozen=True)
class Batches:
    """A handler that takes up to `size` messages at a time. If it fails, each is retried in a batch of its own."""

    handler: Callable[[Sequence[Message]], Awaitable[object]]
    size: int


class Worker:
    """Hands each message of one stream to `handler`, at least once, and acknowledges it when that returns."""

    def __init__(
        self,
        redis: Client,
        stream: str,
        group: str,
        handler: Callable[[Message], Awaitable[object]] | Batches,
        *,
        concurrency: int = 1,
        adaptive: Aimd | None = None,
        slow_start: float = 0,
        retries: Retries = Retries(),  # noqa: B008 (it is frozen)
        claim_after: float = 30,
        skip_keys_done_within: float | None = None,
        expire_after: float = math.inf,
        delete_when_done: bool = False,
    ) -> None:
        check_client(redis)
        self._batches = handler if isinstance(handler, Batches) else Batches(lambda batch: handler(batch[0]), 1)
        if min(concurrency, self._batches.size) < 1 or claim_after < 1 or slow_start < 0 or expire_after <= 0:
            raise ValueError("concurrency, a batch's size and claim_after must be at least 1, and no time negative")
        horizon = retries.total_delay() + retries.attempts * claim_after
        if skip_keys_done_within is not None and skip_keys_done_within < horizon:
            raise ValueError(f"skip_keys_done_within must cover the retries and claims, which can take {horizon:g}s")
        name = f"{os.environ.get('POD_NAME') or socket.gethostname()}#{os.getpid()}"
        self._group = Group(redis, stream, group, name, claim_after)
        self._slots = Slots(concurrency, adaptive, slow_start)
        self._retries, self._budget, self._claim_after = retries, Budget(retries), claim_after
        self._key_window, self._expire_after, self._delete = skip_keys_done_within, expire_after, delete_when_done
        self._in_flight = metrics.IN_FLIGHT.labels(stream)
        self._held: set[bytes] = set()
        self._handling: set[asyncio.Task[None]] = set()
        self._backing_off: set[asyncio.Task[None]] = set()
        self._due: list[Message] = []  # for another attempt
        self._finished: list[Sequence[Message]] = []
        self._acknowledging = self._stopping = False
        self._claimed_at = -math.inf

    def stop(self) -> None:
        """`run` returns once the work in hand is done."""
        self._stopping = True
        self._slots.release(0)

    async def run(self, *, stop_on_signals: bool = True) -> None:
        """Until `stop`, SIGTERM or Ctrl-C. It outlives a Redis that is down."""
        if stop_on_signals:
            _running.add(self)
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, _stop_all)
        heartbeat = asyncio.create_task(self._keep_what_is_held())
        try:
            while not self._stopping:
                await self._take_work()
            await asyncio.gather(*self._handling)
        finally:
            _running.discard(self)
            for task in (heartbeat, *self._handling, *self._backing_off):
                task.cancel()
            self._in_flight.dec(len(self._held))
        if self._held:
            with contextlib.suppress(*REDIS_FAILURES):
                await self._group.give_back(self._held)

    async def _take_work(self) -> None:
        while self._due and self._slots.free > 0:
            self._start([self._due.pop(0)])
        if self._slots.free <= 0 or len(self._backing_off) >= MOST_AWAITING_RETRY:
            return await self._slots.changed()
        size = self._batches.size
        messages = [each for each in await self._fetch(self._slots.free) if each.id not in self._held]
        self._held.update(message.id for message in messages)
        self._in_flight.inc(len(messages))
        if messages and messages[0].attempt > 1:
            size = 1  # they were claimed
        else:
            self._budget.earn(len(messages))
        for first in range(0, len(messages), size):
            self._start(messages[first : first + size])

    async def _fetch(self, slots: int) -> list[Message]:
        try:
            if time.monotonic() - self._claimed_at < self._claim_after / 4:
                return await self._group.read(slots * self._batches.size)
            claimed = await self._group.claim(slots)
            if not claimed:
                self._claimed_at = time.monotonic()
            return claimed
        except REDIS_FAILURES as error:
            if "NOGROUP" in str(error):
                await self._persist(self._group.create)
            else:
                log.warning("can't read %s: %s", self._group.stream, error)
                await asyncio.sleep(RECONNECT_AFTER)
            return []

    def _start(self, batch: Sequence[Message]) -> None:
        self._slots.used += 1
        _spawn(self._handle(batch), self._handling)

    async def _handle(self, batch: Sequence[Message]) -> None:
        if batch[0].attempt > self._retries.attempts:
            return await self._fail(batch, "its workers died, or stopped, while they held it")
        screened = self._key_window or self._expire_after < math.inf
        wanted = [message for message in batch if await self._is_wanted(message)] if screened else batch
        error = await self._call(wanted) if wanted else None
        if error is None:
            return await self._acknowledge(batch)
        await self._fail(batch, error)

    async def _is_wanted(self, message: Message) -> bool:
        key = message.key
        if message.age > self._expire_after:
            message.fields = {}  # or its key would be remembered as done
            metrics.EXPIRED.labels(self._group.stream).inc()
        elif self._key_window and key is not None and await self._persist(lambda: self._group.is_done(key)):
            metrics.DUPLICATES.labels(self._group.stream).inc()
        else:
            return True
        return False

    async def _call(self, batch: Sequence[Message]) -> str | None:
        """Returns the error, if there was one."""
        began, failure = time.monotonic(), None
        try:
            await self._batches.handler(batch)
        except (Exception, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            failure = repr(error)
            log.warning("attempt %d at %s failed", batch[0].attempt, batch[0].id.decode(), exc_info=True)
        if self._slots.adaptation:
            self._slots.adaptation.record(time.monotonic() - began, failed=failure is not None)
        return failure

    async def _acknowledge(self, batch: Sequence[Message]) -> None:
        """Whichever handler finishes first sends one command for all who finish while it waits."""
        self._finished.append(batch)
        if self._acknowledging:
            return
        self._acknowledging = True
        if len(self._handling) > 1:
            await asyncio.sleep(0)
        while self._finished:
            batches, self._finished = self._finished, []
            done = [message for batch in batches for message in batch]
            await self._persist(
                partial(self._group.acknowledge, done, remember_for=self._key_window, delete=self._delete)
            )
            self._let_go(done)
            self._slots.release(len(batches))
        self._acknowledging = False

    async def _fail(self, batch: Sequence[Message], error: str) -> None:
        for message in batch:
            if message.attempt < self._retries.attempts or len(batch) > 1:  # alone, it may turn out to be innocent
                _spawn(self._back_off(message), self._backing_off)
                continue
            if await self._persist(partial(self._group.dead_letter, message, error)):
                metrics.DEAD_LETTERED.labels(self._group.stream).inc()
            self._let_go([message])
        self._slots.release(1)

    async def _back_off(self, message: Message) -> None:
        """With no slot, so that it delays no other message."""
        await asyncio.sleep(self._retries.delay_after(message.attempt))
        await self._budget.spend()
        message.attempt = min(message.attempt + 1, self._retries.attempts)  # one from a failed batch gets its own try
        metrics.RETRIED.labels(self._group.stream).inc()
        self._due.append(message)
        self._slots.release(0)

    def _let_go(self, messages: Sequence[Message]) -> None:
        self._held.difference_update(message.id for message in messages)
        self._in_flight.dec(len(messages))

    async def _keep_what_is_held(self) -> NoReturn:
        while True:
            await asyncio.sleep(self._claim_after / 4)
            if self._held:
                await self._persist(partial(self._group.keep, set(self._held)), once=True)

    async def _persist(self, command: Callable[[], Awaitable[Result]], *, once: bool = False) -> Result | None:
        """Until Redis is back. What is given up on stays pending, and is delivered again."""
        while True:
            try:
                return await command()
            except REDIS_FAILURES as error:
                log.warning("can't update %s: %s", self._group.stream, error)
                if once or self._stopping or "NOGROUP" in str(error):
                    return None
                await asyncio.sleep(RECONNECT_AFTER)


def _stop_all() -> None:
    """A signal has one handler, and a process may have a worker for each of several streams."""
    for worker in _running:
        worker.stop()


def _spawn(work: Coroutine[Any, Any, None], among: set[asyncio.Task[None]]) -> None:
    task = asyncio.create_task(work)
    among.add(task)
    task.add_done_callback(among.discard)
