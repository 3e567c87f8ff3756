"""ASGI middleware that turns backpressure into 503 and 429, with Retry-After."""

import json
import math
import random
from collections.abc import Awaitable, Callable, MutableMapping
from http import HTTPStatus
from typing import Any

import limits
from limits.aio.storage import Storage

from queuescaler.backpressure.bound import QueueFullError
from queuescaler.backpressure.moving_window import LocalWindow, SharedWindow
from queuescaler.backpressure.pressure import Pressure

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
