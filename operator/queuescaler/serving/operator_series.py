"""Prometheus series about the operator itself."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from prometheus_client import Histogram
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector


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
            "queuescaler_turn_errors_total", "Turns that ended in a fault of the operator's own.", health.turn_errors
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
