"""Calls the user's function, whichever kind it is."""

import asyncio
import contextvars
import inspect
import logging
import math
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

from queuescaler.backpressure.schema import Message
from queuescaler.backpressure.worker.breaker import Cause

TRACEBACK_EVERY = 1.0  # seconds; formatting one takes longer than handling a message

log = logging.getLogger(__name__)
_Job = tuple[Future[Any], Callable[[], Any]]


@dataclass(frozen=True)
class Batches:
    """A handler that takes up to `size` messages at a time. A batch that fails is tried again in halves."""

    handler: Callable[[Sequence[Message]], object]
    size: int


class Failure(NamedTuple):
    error: str
    cause: Cause


class Handler:
    def __init__(self, handler: Callable[[Message], object] | Batches, timeout: float | None) -> None:
        self._takes_batches = isinstance(handler, Batches)
        self._function: Callable[[Any], Any] = handler.handler if isinstance(handler, Batches) else handler
        self.batch_size = handler.size if isinstance(handler, Batches) else 1
        if self.batch_size < 1 or (timeout is not None and not timeout > 0):
            raise ValueError("a batch's size must be at least 1, and timeout above 0")
        self._is_async = any(map(inspect.iscoroutinefunction, (self._function, type(self._function).__call__)))
        self._timeout, self._threads, self._traced_at = timeout, DaemonThreads(), -math.inf

    async def call(self, messages: Sequence[Message], is_ending: Callable[[], bool]) -> Failure | None:
        """A cancellation is the handler's own failure, unless the worker `is_ending`."""
        argument, limit = messages if self._takes_batches else messages[0], None
        try:
            if self._timeout is None:
                await self._call(argument)
            else:
                async with asyncio.timeout(self._timeout) as limit:
                    await self._call(argument)
        except (Exception, asyncio.CancelledError) as error:
            if is_ending():
                raise asyncio.CancelledError from error
            if limit and limit.expired():
                failure = Failure(repr(TimeoutError(f"the handler took over {self._timeout:g}s")), Cause.OUR_TIMEOUT)
            else:
                failure = Failure(repr(error), Cause.of(error))
            self._log(messages[0], failure)
            return failure
        return None

    def close(self) -> None:
        self._threads.close()

    async def _call(self, argument: object) -> None:
        if self._is_async:
            await self._function(argument)
        elif inspect.isawaitable(result := await asyncio.wrap_future(self._threads.submit(self._function, argument))):
            await result  # a lambda or a decorator in front of a coroutine function

    def _log(self, message: Message, failure: Failure) -> None:
        now = time.monotonic()
        if trace := now - self._traced_at >= TRACEBACK_EVERY:
            self._traced_at = now
        log.warning("attempt %d at %s failed: %s", message.attempt, message.id.decode(), failure.error, exc_info=trace)


class DaemonThreads:
    """For plain functions. The standard pool won't do: a call that hangs in it keeps the process from ending.

    Idle threads are used again, since handlers keep their database connections in thread-local storage.
    """

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._idle, self._started = threading.Semaphore(0), 0

    def submit(self, function: Callable[[Any], Any], argument: Any) -> Future[Any]:
        future: Future[Any] = Future()
        context = contextvars.copy_context()
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._work, args=(self._jobs, self._idle), daemon=True).start()
            self._started += 1
        self._jobs.put((future, lambda: context.run(function, argument)))
        return future

    def close(self) -> None:
        for _ in range(self._started):
            self._jobs.put(None)
        self._jobs, self._idle, self._started = queue.SimpleQueue(), threading.Semaphore(0), 0

    @staticmethod
    def _work(jobs: "queue.SimpleQueue[_Job | None]", idle: threading.Semaphore) -> None:
        for future, call in iter(jobs.get, None):
            if not future.set_running_or_notify_cancel():
                idle.release()
                continue
            try:
                result = call()
            except BaseException as error:
                idle.release()
                # A future refuses StopIteration, and would never end.
                future.set_exception(RuntimeError(repr(error)) if isinstance(error, StopIteration) else error)
            else:
                idle.release()
                future.set_result(result)
