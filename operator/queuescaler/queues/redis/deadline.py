"""A deadline that counts the time for which Redis keeps us waiting, and next to none of our own.

A reading takes many round trips, and a busy operator is slow to come back for each. That is not Redis's fault.
"""

import asyncio
from contextvars import ContextVar
from typing import Any

TICK = 0.1  # seconds
LATE_TICK = TICK / 10  # for one with an answer, or that we came late to. Not nothing, so that every reading ends


class Deadline:
    """Raises TimeoutError once the ticks with no answer add up to that many seconds."""

    def __init__(self, seconds: float) -> None:
        self.answered = False  # since the last tick
        self._left, self._timeout, self._loop = seconds, asyncio.timeout(None), asyncio.get_running_loop()

    async def __aenter__(self) -> asyncio.Timeout:
        self._timer, self._token = self._loop.call_later(TICK, self._tick), _current.set(self)
        return await self._timeout.__aenter__()

    async def __aexit__(self, *error: Any) -> None:
        self._timer.cancel()
        _current.reset(self._token)
        await self._timeout.__aexit__(*error)

    def _tick(self) -> None:
        now = self._loop.time()
        self._left -= TICK if now - self._timer.when() < TICK / 2 and not self.answered else LATE_TICK
        self.answered = False
        if self._left <= 0:
            self._timeout.reschedule(now)
        else:
            self._timer = self._loop.call_later(TICK, self._tick)


_current: ContextVar[Deadline | None] = ContextVar("deadline", default=None)


def answered() -> None:
    """`errors.explained` calls this after each round trip."""
    if deadline := _current.get():
        deadline.answered = True
