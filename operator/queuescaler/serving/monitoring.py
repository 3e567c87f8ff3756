"""/metrics, /healthz and /readyz, and the series about the operator itself."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from http import HTTPStatus
from typing import NamedTuple

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from queuescaler.serving.server import as_status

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


class Health(NamedTuple):
    leading: bool = False
    turn_errors: int = 0
    api_requests: Mapping[tuple[str, str], int] = {}  # by method and resource
    watches_failing: int = 0


class OperatorSeries(Collector):
    def __init__(self, health: Callable[[], Health]) -> None:
        self._health = health
        self.lateness = Histogram(
            "queuescaler_sample_lateness_seconds",
            "How long after it was due each sample was complete.",
            buckets=(0.01, 0.1, 0.25, 1, 5, 30),
            registry=None,
        )

    def collect(self) -> Iterator[Metric]:
        health = self._health()
        yield GaugeMetricFamily("queuescaler_leader", "1 on the replica that leads.", health.leading)
        yield CounterMetricFamily(
            "queuescaler_turn_errors_total", "Samples that ended in a fault of the operator's own.", health.turn_errors
        )
        yield GaugeMetricFamily(
            "queuescaler_watches_failing",
            "The kinds that can be neither watched nor listed, counted once for each watched namespace.",
            health.watches_failing,
        )
        requests = CounterMetricFamily(
            "queuescaler_api_requests_total",
            "Calls to the API server, other than watches.",
            labels=("method", "resource"),
        )
        for labels, count in list(health.api_requests.items()):
            requests.add_metric(labels, count)
        yield requests
        yield from self.lateness.collect()
