"""Prometheus series about the operator itself."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client import Histogram
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector


class OperatorSeries(Collector):
    def __init__(self, leading: Callable[[], bool], api_requests: Mapping[tuple[str, str], int]) -> None:
        self._leading, self._api_requests = leading, api_requests
        self.lateness = Histogram(
            "queuescaler_sample_lateness_seconds",
            "How long after it was due each sample was complete.",
            buckets=(0.01, 0.1, 0.25, 1, 5, 30),
            registry=None,
        )

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("queuescaler_leader", "1 on the replica that leads.", self._leading())
        requests = CounterMetricFamily(
            "queuescaler_api_requests_total",
            "Calls to the API server, other than watches.",
            labels=("method", "resource"),
        )
        for labels, count in list(self._api_requests.items()):
            requests.add_metric(labels, count)
        yield requests
        yield from self.lateness.collect()
