"""A client of the operator's /pressure, which never makes its caller wait."""

import asyncio
import logging
import math
import time
from pathlib import Path
from typing import NamedTuple

import aiohttp

REFRESH_AFTER = 1.0
FORGET_AFTER = 10.0  # seconds; an operator that is down must not take the service with it
TIMEOUT = 3.0

log = logging.getLogger(__name__)


class Signal(NamedTuple):
    state: str = "ok"  # or "degrade", or "shed"
    retry_after: float = 0.0


class Pressure:
    def __init__(self, url: str, token_file: str | Path | None = None) -> None:
        self._url, self._token_file = url, token_file
        self._signal = Signal()
        self._asked_at = self._answered_at = -math.inf
        self._asking: asyncio.Task[None] | None = None

    def current(self) -> Signal:
        """The last answer, refreshed in the background. With no recent one, it is "ok"."""
        now = time.monotonic()
        if now - self._asked_at >= REFRESH_AFTER and (self._asking is None or self._asking.done()):
            self._asked_at, self._asking = now, asyncio.create_task(self._ask())
        return self._signal if now - self._answered_at < FORGET_AFTER else Signal()

    async def _ask(self) -> None:
        try:
            token = self._token_file and await asyncio.to_thread(Path(self._token_file).read_text)  # it rotates
            headers = {"Authorization": f"Bearer {token.strip()}"} if isinstance(token, str) else {}
            timeout = aiohttp.ClientTimeout(TIMEOUT)
            async with aiohttp.request(
                "GET", self._url, headers=headers, timeout=timeout, raise_for_status=True
            ) as response:
                answer = await response.json()
            self._signal, self._answered_at = Signal(answer["state"], answer["retryAfterSeconds"]), time.monotonic()
        except (aiohttp.ClientError, OSError, LookupError, ValueError) as error:
            log.warning("no pressure signal from %s: %s", self._url, error)
