"""The public face of a worker: its options, and the signals that stop it."""

import asyncio
import math
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import FrameType
from typing import Any

from queuescaler.backpressure.link import Client, Link
from queuescaler.backpressure.retention import Retention
from queuescaler.backpressure.schema import Message
from queuescaler.backpressure.worker.concurrency import Aimd, Slots
from queuescaler.backpressure.worker.dispatcher import Dispatcher
from queuescaler.backpressure.worker.group import ConsumerGroup
from queuescaler.backpressure.worker.handler import Batches, Handler
from queuescaler.backpressure.worker.outcomes import Policy
from queuescaler.backpressure.worker.retries import Retries

ECHO_SECONDS = 0.1  # a wrapper may pass on a signal that we have had ourselves


class Worker:
    """Hands each message of one stream to `handler`, at least once, and acknowledges it when that returns."""

    def __init__(
        self,
        redis: Client,
        stream: str,
        group: str,
        handler: Callable[[Message], object] | Batches,
        *,
        concurrency: int = 1,
        adaptive: Aimd | None = None,
        slow_start: float = 0,
        timeout: float | None = None,
        retries: Retries = Retries(),  # noqa: B008 (it is frozen)
        claim_after: float = 30,
        skip_keys_done_within: float | None = None,
        expire_after: float = math.inf,
        delete_when_done: bool = False,
        keep_finished: float | None = None,
    ) -> None:
        if concurrency < 1 or claim_after < 1 or slow_start < 0 or expire_after <= 0:
            raise ValueError("concurrency and claim_after must be at least 1, and no time negative")
        horizon = retries.total_delay() + retries.attempts * claim_after
        if skip_keys_done_within is not None and skip_keys_done_within < horizon:
            raise ValueError(f"skip_keys_done_within must cover the retries and claims, which can take {horizon:g}s")
        link, name = Link(redis), f"{os.environ.get('POD_NAME') or socket.gethostname()}#{os.getpid()}"
        self._dispatcher = Dispatcher(
            ConsumerGroup(link, stream, group, name, claim_after),
            Retention(link, stream, group, keep_finished),
            Handler(handler, timeout),
            Slots(concurrency, adaptive, slow_start),
            retries,
            Policy(skip_keys_done_within, expire_after, delete_when_done),
        )

    def stop(self) -> None:
        """`run` returns once the work in hand is done."""
        self._dispatcher.stop()

    async def run(self, *, stop_on_signals: bool = True) -> None:
        """Until `stop`, SIGTERM or Ctrl-C. A second signal ends the work in hand, and gives its messages back.

        It outlives a Redis that is down, and raises the errors that take a person to mend: WRONGTYPE and NOPERM.
        """
        with _on_signals(self.stop, self._dispatcher.abort) if stop_on_signals else nullcontext():
            await self._dispatcher.run()


@contextmanager
def _on_signals(stop: Callable[[], None], abort: Callable[[], None]) -> Iterator[None]:
    """The first signal calls `stop`, in the event loop. A later one calls `abort`, in the signal handler itself.

    SIGTERM and Ctrl-C are shared between all the workers of a process and the program that hosts them.
    """
    listener = _Listener(stop, abort)
    if not _listeners:
        _previous.update({number: signal.signal(number, _handle) for number in (signal.SIGTERM, signal.SIGINT)})
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
        for number, previous in () if _listeners else _previous.items():
            if signal.getsignal(number) is _handle:  # or else someone has replaced ours since
                signal.signal(number, previous or signal.SIG_DFL)


class _Listener:
    def __init__(self, stop: Callable[[], None], abort: Callable[[], None]) -> None:
        self._loop, self._stop, self._abort = asyncio.get_running_loop(), stop, abort
        self._first_at = math.inf

    def notify(self) -> None:
        now = time.monotonic()
        self._first_at = min(self._first_at, now)
        self._loop.call_soon_threadsafe(self._stop)
        if now - self._first_at > ECHO_SECONDS:
            self._abort()


_listeners: list[_Listener] = []
_previous: dict[int, Any] = {}


def _handle(number: int, frame: FrameType | None) -> None:
    previous, interruption = _previous[number], None
    for listener in _listeners:
        try:
            listener.notify()
        except asyncio.CancelledError as error:  # meant for a handler that blocks the loop, once all have heard
            interruption = error
    if callable(previous) and not (_listeners and _is_pythons_own(previous)):
        previous(number, frame)
    if interruption:
        raise interruption


def _is_pythons_own(handler: Callable[..., object]) -> bool:
    """For Ctrl-C, these would end the work in hand."""
    owner = getattr(getattr(handler, "func", None), "__self__", None)
    return handler is signal.default_int_handler or isinstance(owner, asyncio.Runner)
