"""An event loop that jumps to its next timer, for code that waits but does no real I/O."""

import asyncio
import functools
import random
import selectors
import time
from unittest.mock import patch


class _Jumping(selectors.DefaultSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "everything waits, and no timer is set"
        self.now += timeout
        assert self.now < 10_000, "it never ends"
        return []


def run_on_virtual_time(coroutine):
    selector = _Jumping()
    random.seed(0)  # for the jitter of the loops
    with (
        patch.object(time, "monotonic", lambda: selector.now),
        asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner,
    ):
        return runner.run(coroutine)


def compute(seconds):
    """Lets time pass with the event loop blocked."""
    asyncio.get_running_loop()._selector.now += seconds


def virtual(test):
    @functools.wraps(test)
    def run(**arguments):
        run_on_virtual_time(test(**arguments))

    return run


async def within(seconds, condition):
    """Returns the condition's value once it is true, or None if that takes longer."""
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.25)
    return value or None
