"""Prometheus series, read at each scrape from the latest reports, so that a deleted QueueScaler leaves none."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from queuescaler.resource.status import Status
from queuescaler.runtime.reporting import Key, Latest
from queuescaler.scaling.decision import PressureState
from queuescaler.scaling.sample import Reading

LABELS = ("namespace", "name")


class Series(NamedTuple):
    name: str
    help: str
    value: Callable[[Latest], float | None]  # None leaves it out: unknown is not zero


class LabelledSeries(NamedTuple):
    name: str
    help: str
    labels: tuple[str, ...]
    values: Callable[[Status], Iterable[tuple[tuple[str, ...], float]]]


def _measured(value: Callable[[Reading], float | None]) -> Callable[[Latest], float | None]:
    return lambda latest: value(queue) if isinstance(queue := latest.report.sample.queue, Reading) else None


SERIES = (
    Series("desired_replicas", "The count decided on.", lambda latest: latest.status.desired_replicas),
    Series("current_replicas", "The target's spec.replicas.", lambda latest: latest.status.current_replicas),
    Series("ready_replicas", "The target's ready pods.", lambda latest: latest.report.sample.fleet.ready),
    Series("max_replicas", "spec.maxReplicas.", lambda latest: latest.report.spec.max_replicas),
    Series("drain_time_seconds", "spec.drainTime.", lambda latest: latest.report.spec.drain_time),
    Series("waiting_messages", "Messages not yet handed to a worker.", lambda latest: latest.status.waiting),
    Series("in_flight_messages", "Messages not yet acknowledged.", lambda latest: latest.status.in_flight),
    Series("abandoned_messages", "Messages in flight that no pod holds.", lambda latest: latest.status.abandoned),
    Series(
        "oldest_age_seconds",
        "How long the oldest waiting message has waited; 0 if none waits.",
        _measured(lambda queue: queue.longest_wait if queue.waiting or queue.buffered else 0),
    ),
    Series("arrival_rate", "Messages arriving per second.", lambda latest: latest.status.arrival_rate),
    Series(
        "service_rate", "Messages that one busy pod finishes per second.", lambda latest: latest.status.service_rate
    ),
    Series("startup_seconds", "How long a pod takes to become ready.", lambda latest: latest.status.startup_seconds),
    Series("lost_messages_total", "Messages trimmed before anyone read them.", _measured(lambda queue: queue.lost)),
)


LABELLED_SERIES = (
    LabelledSeries(
        "condition",
        "1, for each condition as it stands.",
        ("type", "status", "reason"),
        lambda status: (((each.type, each.status, each.reason), 1) for each in status.conditions),
    ),
    LabelledSeries(
        "reason", "1, for the rule that had the last word.", ("reason",), lambda status: [((status.reason or "",), 1)]
    ),
    LabelledSeries(
        "pressure",
        "1 for the state that producers are told, and 0 for the others.",
        ("state",),
        lambda status: (((state,), state == status.pressure.state) for state in PressureState if status.pressure),
    ),
    LabelledSeries(
        "stream_waiting_messages",
        "Each stream's share of the waiting messages, when there are several.",
        ("stream", "group"),
        lambda status: (
            ((each.name, each.group), each.waiting) for each in status.streams or () if each.waiting is not None
        ),
    ),
)


class Reports(Collector):
    def __init__(self, latest: Mapping[Key, Latest]) -> None:
        self._latest = latest

    def collect(self) -> Iterator[Metric]:
        reports = list(self._latest.items())
        for series in SERIES:
            kind = CounterMetricFamily if series.name.endswith("_total") else GaugeMetricFamily
            family = kind(f"queuescaler_{series.name}", series.help, labels=LABELS)
            for key, latest in reports:
                if (value := series.value(latest)) is not None:
                    family.add_metric(key, value)
            yield family

        for labelled in LABELLED_SERIES:
            family = GaugeMetricFamily(
                f"queuescaler_{labelled.name}", labelled.help, labels=(*LABELS, *labelled.labels)
            )
            for key, latest in reports:
                for labels, number in labelled.values(latest.status):
                    family.add_metric((*key, *labels), number)
            yield family
