"""ASGI middleware that turns backpressure into 503 and 429, with Retry-After."""

import json
import math
import random
import time
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable, MutableMapping
from http import HTTPStatus
from typing import Any

import limits
from limits import RateLimitItem
from limits.aio.storage import Storage
from limits.aio.strategies import MovingWindowRateLimiter

from queuescaler.backpressure.pressure import Pressure
from queuescaler.backpressure.producer.bound import QueueFullError

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Scope]]
Send = Callable[[Scope], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]


def makes_work(scope: Scope) -> bool:
    """Reads are left alone, probes and scrapes among them."""
    return scope["method"] not in ("GET", "HEAD", "OPTIONS")


def client_address(scope: Scope) -> str:
    return str((scope.get("client") or ("unknown",))[0])


class ShedLoad:
    """503 when a handler raises QueueFullError, and before it runs while `pressure` says to shed."""

    def __init__(
        self, app: App, pressure: Pressure | None = None, applies: Callable[[Scope], bool] = makes_work
    ) -> None:
        self._app, self._pressure, self._applies = app, pressure, applies

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if self._pressure and self._applies(scope) and (signal := self._pressure.current()).state == "shed":
            return await _refuse(send, HTTPStatus.SERVICE_UNAVAILABLE, signal.retry_after * random.uniform(1, 2))
        answered = False

        async def noting_the_answer(event: Scope) -> None:
            nonlocal answered
            answered = True
            await send(event)

        try:
            await self._app(scope, receive, noting_the_answer)
        except QueueFullError as full:
            if answered:
                raise
            await _refuse(send, HTTPStatus.SERVICE_UNAVAILABLE, full.retry_after)


class RateLimit:
    """429 for a client over `limit`, such as "100/minute". Counted per process, unless `storage` is shared."""

    def __init__(
        self,
        app: App,
        limit: str,
        client: Callable[[Scope], str] = client_address,
        applies: Callable[[Scope], bool] = makes_work,
        storage: Storage | None = None,
    ) -> None:
        self._app, self._client, self._applies = app, client, applies
        rate = limits.parse(limit)
        self._window = LocalWindow(rate) if storage is None else SharedWindow(rate, storage)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and self._applies(scope):
            retry_after = await self._window.hit(self._client(scope))
            if retry_after is not None:
                return await _refuse(send, HTTPStatus.TOO_MANY_REQUESTS, retry_after)
        await self._app(scope, receive, send)


async def _refuse(send: Send, code: HTTPStatus, retry_after: float) -> None:
    body = json.dumps({"detail": code.phrase}).encode()
    headers = {
        "content-type": "application/json",
        "content-length": len(body),
        "retry-after": max(1, math.ceil(retry_after)),
    }
    encoded = [(name.encode(), str(value).encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": code.value, "headers": encoded})
    await send({"type": "http.response.body", "body": body})


class LocalWindow:
    """Used in place of limits' MemoryStorage, which visits every client, each through a thread, after a request."""

    def __init__(self, limit: RateLimitItem, clock: Callable[[], float] = time.monotonic) -> None:
        self._amount, self._seconds, self._clock = limit.amount, limit.get_expiry(), clock
        # When each admitted request leaves the window. The client admitted longest ago is first.
        self._expiries: OrderedDict[str, deque[float]] = OrderedDict()

    def __len__(self) -> int:
        """How many clients are remembered."""
        return len(self._expiries)

    async def hit(self, client: str) -> float | None:
        """Counts a request and returns None, or refuses it and returns the seconds until there is room."""
        now = self._clock()
        self._forget_idle_clients(now)
        expiries = self._expiries.get(client) or deque()
        while expiries and expiries[0] <= now:
            expiries.popleft()
        if len(expiries) >= self._amount:
            return expiries[0] - now if expiries else self._seconds  # a limit of 0 never has room
        expiries.append(now + self._seconds)
        self._expiries[client] = expiries
        self._expiries.move_to_end(client)
        return None

    def _forget_idle_clients(self, now: float) -> None:
        while self._expiries and next(iter(self._expiries.values()))[-1] <= now:
            self._expiries.popitem(last=False)


class SharedWindow:
    """Counts the requests of all processes, in a storage that they share."""

    def __init__(self, limit: RateLimitItem, storage: Storage) -> None:
        self._limit, self._limiter = limit, MovingWindowRateLimiter(storage)

    async def hit(self, client: str) -> float | None:
        """As LocalWindow's."""
        if await self._limiter.hit(self._limit, client):
            return None
        return (await self._limiter.get_window_stats(self._limit, client)).reset_time - time.time()
