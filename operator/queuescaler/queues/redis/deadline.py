"""A deadline that counts only the time for which Redis keeps us waiting.

A reading takes many round trips, and a busy operator is slow to come back for each. That is not Redis's fault.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass

TICK = 0.1  # seconds
LATE_TICK = TICK / 10  # for one with an answer, or that we came late to. Not nothing, so that every reading ends


@dataclass(slots=True)
class _Silence:
    seconds: float = 0.0
    answered: bool = False  # since the last tick


_silence: ContextVar[_Silence] = ContextVar("silence")


def answered() -> None:
    _silence.get(_Silence()).answered = True


@asynccontextmanager
async def deadline(seconds: float) -> AsyncIterator[asyncio.Timeout]:
    """Raises TimeoutError once the ticks with no answer add up to that long."""
    loop, silence = asyncio.get_running_loop(), _Silence()
    timer: asyncio.TimerHandle

    def tick(due: float) -> None:
        nonlocal timer
        now = loop.time()
        silence.seconds += TICK if now - due < TICK / 2 and not silence.answered else LATE_TICK
        silence.answered = False
        if silence.seconds >= seconds:
            timeout.reschedule(now)
        else:
            timer = loop.call_later(TICK, tick, now + TICK)

    async with asyncio.timeout(None) as timeout:
        timer, token = loop.call_later(TICK, tick, loop.time() + TICK), _silence.set(silence)
        try:
            yield timeout
        finally:
            timer.cancel()
            _silence.reset(token)
