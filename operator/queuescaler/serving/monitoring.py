"""/metrics, /healthz and /readyz."""

import asyncio
from collections.abc import Awaitable, Callable
from http import HTTPStatus

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.registry import Collector

from queuescaler.serving.errors import as_status

Probe = Callable[[], str | None]  # says what is wrong, if anything


def application(*collectors: Collector, liveness: Probe, readiness: Probe) -> web.Application:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    for collector in collectors:
        registry.register(collector)

    async def metrics(_: web.Request) -> web.Response:
        text = await asyncio.to_thread(generate_latest, registry)  # a thousand queues take too long for the event loop
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    app = web.Application(middlewares=[as_status])
    app.router.add_get("/metrics", metrics)
    app.router.add_get("/healthz", _answer(liveness))
    app.router.add_get("/readyz", _answer(readiness))
    return app


def _answer(probe: Probe) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def handler(_: web.Request) -> web.Response:
        problem = probe()
        return web.Response(text=f"{problem or 'ok'}\n", status=HTTPStatus.SERVICE_UNAVAILABLE if problem else 200)

    return handler
