"""A worker's loop: which call gets a free slot, and what follows from its result."""

import asyncio
import logging
import time
from functools import partial

from queuescaler.backpressure import metrics
from queuescaler.backpressure.link import REDIS_FAILURES
from queuescaler.backpressure.retention import Retention
from queuescaler.backpressure.worker.concurrency import Slots, Tasks
from queuescaler.backpressure.worker.group import ConsumerGroup
from queuescaler.backpressure.worker.handler import Handler
from queuescaler.backpressure.worker.intake import Intake, Taken
from queuescaler.backpressure.worker.leases import Leases
from queuescaler.backpressure.worker.outcomes import Outcomes, Policy
from queuescaler.backpressure.worker.retries import Call, Failures, Retries

LONGEST_READ = 0.5  # seconds, and so how late a stop, a claim or a retry can be
DIED = "its workers died while they held it"

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(
        self,
        group: ConsumerGroup,
        retention: Retention,
        handler: Handler,
        slots: Slots,
        retries: Retries,
        policy: Policy,
    ) -> None:
        self._group, self._retention, self._handler, self._slots = group, retention, handler, slots
        self._attempts, self._failures = retries.attempts, Failures(retries, time.monotonic())
        self._leases = Leases(group)
        self._intake = Intake(group, self._leases, retention, retries.attempts)
        self._outcomes = Outcomes(group, self._leases, policy)
        self._calls, self._heartbeat = Tasks(self._wake), Tasks(self._wake)
        self._task: asyncio.Task[object] | None = None
        self._busy = False  # new messages waited at the last read
        self._awaiting_a_slot = self._stopping = self._aborting = False

    def stop(self) -> None:
        self._stopping = self._outcomes.in_a_hurry = True
        self._wake()

    def abort(self) -> None:
        """Called in a signal handler, from which an exception reaches even a handler that blocks the loop."""
        self._aborting = True
        if (task := asyncio.current_task()) and task in self._calls.running:
            task.cancel()
            raise asyncio.CancelledError

    async def run(self) -> None:
        self._task, self._aborting = asyncio.current_task(), False
        self._heartbeat.start(self._leases.keep(lambda: self._failures.breaker.open))
        try:
            while not self._stopping:
                await self._take_turn()
                self._raise_any_error()
            await self._until_idle()
            await self._retention.trim()
        finally:
            self._aborting = True
            await self._calls.cancel()
            await self._heartbeat.cancel()
            self._handler.close()
            await self._leave()

    async def _take_turn(self) -> None:
        failures, now = self._failures, time.monotonic()
        until_retry = failures.seconds_until_next(now, busy=self._busy)
        if self._retention.trim_is_due:
            await self._outcomes.acknowledge_deferred()
            return await self._retention.trim()
        if self._slots.free > 0 and until_retry and not (failures.breaker.open or failures.full):
            await self._take(self._slots.free, self._handler.batch_size, min(until_retry, LONGEST_READ))
        elif self._outcomes.deferred:
            await self._outcomes.acknowledge_deferred()
        elif self._slots.free <= 0:
            self._awaiting_a_slot = True
            await self._slots.changed()
            self._awaiting_a_slot = False
        elif failures.breaker.open:
            await self._probe()
        elif until_retry:  # no more can be held
            failures.breaker.note_nothing_new(now)
            await self._slots.changed(until_retry)
        else:
            self._start(failures.take_next())

    async def _probe(self) -> None:
        """One call, now and then, until one succeeds."""
        breaker, now = self._failures.breaker, time.monotonic()
        if (seconds := breaker.seconds_until_probe(now)) > 0:
            return await self._slots.changed(seconds)
        if self._failures.full:
            breaker.note_nothing_new(now)
        new = breaker.may_take_a_new_message(now) and not self._failures.full and await self._take(1, 1, 0)
        if not new and (call := self._failures.take_ready()):
            self._start(call)
        breaker.note_probe(now, new_message=new)

    async def _take(self, calls: int, size: int, wait: float) -> bool:
        done, paused = self._outcomes.deferred, self._failures.breaker.open
        taken = await self._intake.take(calls, size, wait, done, only_new=paused)
        if done:
            await self._outcomes.acknowledge_deferred()
        self._busy = taken.messages == calls * size
        self._failures.note_first_attempts(taken.messages)
        if taken.empty:
            self._failures.breaker.note_nothing_new(time.monotonic())
        if taken.alone:
            await self._run_alone(taken)
        else:
            for call in taken.calls:
                self._start(call)
        return bool(taken.calls)

    async def _run_alone(self, taken: Taken) -> None:
        (call,) = taken.calls
        await self._until_idle()
        if not self._stopping:
            lost = await self._outcomes.persist(partial(self._group.note_attempt, call.messages[0]))
            self._leases.let_go(lost or ())
            self._start(call)
            await self._until_idle()

    def _start(self, call: Call) -> None:
        self._slots.used += 1
        self._calls.start(self._handle(call))

    async def _handle(self, call: Call) -> None:
        messages = wanted = self._leases.still_held(call.messages)
        if not messages:
            return self._slots.release(1)
        if messages[0].attempt > self._attempts:
            messages[0].attempt -= 1
            return await self._give_up(call, DIED)
        if self._outcomes.policy.screens:
            wanted = [message for message in messages if await self._outcomes.is_wanted(message)]
        if wanted:
            if call.first_failed_at is not None or wanted[0].attempt > 1:
                metrics.RETRIED.labels(self._group.stream).inc()
            began = time.monotonic()
            failure = await self._handler.call(wanted, self._is_ending)
            now = time.monotonic()
            if self._slots.adaptive:
                self._slots.adaptive.record(now - began, failed=failure is not None)
            if failure and self._failures.keep(call, failure.cause, now):
                return self._slots.release(1)
            if failure:
                return await self._give_up(call, failure.error)
            self._failures.breaker.note_success(now)
        self._retention.note(len(messages))
        if self._awaiting_a_slot and self._outcomes.policy.only_acknowledges:
            self._outcomes.deferred += messages
            return self._slots.release(1)
        await self._outcomes.acknowledge(messages, self._slots.release)

    async def _give_up(self, call: Call, error: str) -> None:
        self._slots.release(1)  # first, since a full Redis may refuse the letter until other messages have made room
        await self._outcomes.give_up(call.messages[0], error)

    async def _until_idle(self) -> None:
        await self._outcomes.acknowledge_deferred()
        while self._calls.running and (self._slots.used or self._stopping) and not self._aborting:
            await self._slots.changed()
            self._raise_any_error()

    async def _leave(self) -> None:
        unfinished = list(self._leases.held.values())
        self._leases.let_go(message.id for message in unfinished)
        try:
            await self._group.leave(unfinished)
        except REDIS_FAILURES as error:
            log.warning("can't leave the group of %s: %s", self._group.stream, error)

    def _is_ending(self) -> bool:
        return self._aborting or bool(self._task and self._task.cancelling())

    def _raise_any_error(self) -> None:
        self._calls.raise_any_error()
        self._heartbeat.raise_any_error()

    def _wake(self) -> None:
        self._slots.release(0)
