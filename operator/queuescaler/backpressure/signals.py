"""SIGTERM and Ctrl-C, shared between all the workers of a process and the program that hosts them."""

import asyncio
import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

ECHO_SECONDS = 0.1  # a wrapper may pass on a signal that we have had ourselves


@contextmanager
def on_signals(stop: Callable[[], None], abort: Callable[[], None]) -> Iterator[None]:
    """The first signal calls `stop`, in the event loop. A later one calls `abort`, in the signal handler itself."""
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
