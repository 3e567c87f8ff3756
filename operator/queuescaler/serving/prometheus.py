"""Prometheus series, read at each scrape from the latest reports, so that a deleted QueueScaler leaves none."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from queuescaler.resource.spec import DEFAULT_ON_TIME_TARGET
from queuescaler.resource.status import Status
from queuescaler.runtime.loop import Report
from queuescaler.runtime.reporting import Key, Latest, Verdict, out_of_action
from queuescaler.scaling.decision import PressureState
from queuescaler.scaling.report.account import Account
from queuescaler.scaling.report.totals import WAIT_BOUNDS, Totals
from queuescaler.scaling.sample import Reading

LABELS = ("namespace", "name")
_STALE = out_of_action(Verdict(False, "Stale", ""), Status(), datetime.now(UTC), 0)


class Current(NamedTuple):
    report: Report
    status: Status

    @property
    def account(self) -> Account:
        return self.report.decision.account


class Series(NamedTuple):
    name: str
    help: str
    value: Callable[[Current], float | None]  # None leaves it out: unknown is not zero


class LabelledSeries(NamedTuple):
    name: str
    help: str
    labels: tuple[str, ...]
    values: Callable[[Status], Iterable[tuple[tuple[str, ...], float]]]


def _measured(value: Callable[[Reading], float | None]) -> Callable[[Current], float | None]:
    return lambda latest: value(queue) if isinstance(queue := latest.report.sample.queue, Reading) else None


def _counted(value: Callable[[Totals], float]) -> Callable[[Current], float | None]:
    return lambda latest: value(latest.account.totals) if latest.account.knows_waits else None


def _drain_time_used(latest: Current) -> float | None:
    queue, drain_times = latest.report.sample.queue, latest.report.spec.drain_times()
    if not isinstance(queue, Reading) or (queue.waiting and queue.oldest_age is None):
        return None
    shortest = min(drain_times.values())
    return max((each.longest_wait or 0) / drain_times.get(key, shortest) for key, each in queue.by_queue().items())


SERIES = (
    Series("desired_replicas", "The count decided on.", lambda latest: latest.status.desired_replicas),
    Series("current_replicas", "The target's spec.replicas.", lambda latest: latest.status.current_replicas),
    Series("ready_replicas", "The target's ready pods.", lambda latest: latest.report.sample.fleet.ready),
    Series("max_replicas", "spec.maxReplicas.", lambda latest: latest.report.spec.max_replicas),
    Series("reserve_replicas", "Spare pods kept for onTimeTarget.", lambda latest: latest.status.reserve),
    Series(
        "allowed_late_ratio",
        "The share of messages that onTimeTarget allows to be late. With a target of 0, it is the default's.",
        lambda latest: (100 - (latest.report.spec.on_time_target or DEFAULT_ON_TIME_TARGET)) / 100,
    ),
    Series("drain_time_seconds", "spec.drainTime.", lambda latest: latest.report.spec.drain_time),
    Series(
        "waiting_messages",
        "Messages not yet handed to a worker, and Celery's prefetched tasks.",
        lambda latest: latest.status.waiting,
    ),
    Series("in_flight_messages", "Messages not yet acknowledged.", lambda latest: latest.status.in_flight),
    Series("abandoned_messages", "Messages in flight that no pod holds.", lambda latest: latest.status.abandoned),
    Series(
        "oldest_age_seconds",
        "How long the oldest message has waited, also in a worker's buffer; 0 if none waits.",
        _measured(lambda queue: queue.longest_wait if queue.waiting or queue.buffered else 0),
    ),
    Series(
        "drain_time_used_ratio",
        "The oldest message's age over its drain time, in the queue where that is highest.",
        _drain_time_used,
    ),
    Series("arrival_rate", "Messages arriving per second.", lambda latest: latest.status.arrival_rate),
    Series(
        "service_rate", "Messages that one busy pod finishes per second.", lambda latest: latest.status.service_rate
    ),
    Series(
        "startup_seconds", "How long it takes until a new pod is at work.", lambda latest: latest.status.startup_seconds
    ),
    Series("lost_messages_total", "Messages trimmed before anyone read them.", _measured(lambda queue: queue.lost)),
    Series("started_messages_total", "Messages begun, whose waits are known.", _counted(lambda totals: totals.started)),
    Series("late_messages_total", "Those that waited longer than drainTime.", _counted(lambda totals: totals.late)),
    Series(
        "uncounted_messages_total",
        "Messages begun, whose waits are not known: samples were missed, ids are not times, or jobs overtook others.",
        lambda latest: latest.account.totals.uncounted,
    ),
    Series("pod_seconds_total", "Pod time that was asked for.", lambda latest: latest.account.totals.pod_seconds),
    Series(
        "busy_pod_seconds_total",
        "The part of it in which pods had work. A pod that is half full counts as a half.",
        lambda latest: latest.account.totals.busy_pod_seconds,
    ),
)


LABELLED_SERIES = (
    LabelledSeries(
        "condition",
        "1, for each condition as it stands.",
        ("type", "status", "reason"),
        lambda status: (((each.type, each.status, each.reason), 1) for each in status.conditions),
    ),
    LabelledSeries("reason", "1, for what set the count.", ("reason",), lambda status: [((status.reason or "",), 1)]),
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
    LabelledSeries(
        "stream_oldest_age_seconds",
        "How long each stream's oldest message has waited. A pattern counts as one stream.",
        ("stream", "group"),
        lambda status: (
            ((each.name, each.group), each.oldest_age_seconds or 0)
            for each in status.streams or ()
            if each.waiting == 0 or each.oldest_age_seconds is not None
        ),
    ),
)


class _Arrivals:
    """A reading's total may leap either way at a new epoch, which Prometheus would take for a flood of messages."""

    def __init__(self) -> None:
        self._counts: dict[Key, tuple[object, int, int]] = {}  # the queues and their epoch, their total, and ours

    def collect(self, reports: Iterable[tuple[Key, Current]], existing: Container[Key]) -> Metric:
        family = CounterMetricFamily(
            "queuescaler_arrived_messages", "Messages that arrived. `backtest --prometheus` plays them.", labels=LABELS
        )
        self._counts = counts = {key: each for key, each in self._counts.items() if key in existing}
        for key, latest in reports:
            if isinstance(queue := latest.report.sample.queue, Reading):
                epoch = latest.report.spec.redis, queue.epoch
                last_epoch, last_arrived, count = counts.get(key, (None, 0, 0))
                count += max(0, queue.arrived - last_arrived) if epoch == last_epoch else 0
                counts[key] = epoch, queue.arrived, count
                family.add_metric(key, count)
        return family


class Reports(Collector):
    def __init__(self, latest: Mapping[Key, Latest]) -> None:
        self._latest = latest
        self._arrivals = _Arrivals()

    def collect(self) -> Iterator[Metric]:
        """A figure that is out of date is left out, and the conditions say why."""
        everything = list(self._latest.items())
        reports = [
            (key, Current(each.report, each.status)) for key, each in everything if each.report and each.is_current()
        ]
        statuses = [(key, each.status if each.is_current() or not each.report else _STALE) for key, each in everything]
        for series in SERIES:
            kind = CounterMetricFamily if series.name.endswith("_total") else GaugeMetricFamily
            family = kind(f"queuescaler_{series.name}", series.help, labels=LABELS)
            for key, latest in reports:
                if (value := series.value(latest)) is not None:
                    family.add_metric(key, value)
            yield family
        yield self._arrivals.collect(reports, self._latest)
        yield _waits(reports)
        yield from _counts_by_stream(reports)

        for labelled in LABELLED_SERIES:
            family = GaugeMetricFamily(
                f"queuescaler_{labelled.name}", labelled.help, labels=(*LABELS, *labelled.labels)
            )
            for key, status in statuses:
                for labels, number in labelled.values(status):
                    family.add_metric((*key, *labels), number)
            yield family


def _waits(reports: Iterable[tuple[Key, Current]]) -> Metric:
    family = HistogramMetricFamily(
        "queuescaler_wait_seconds", "From a message's arrival until it is begun.", labels=LABELS
    )
    for key, latest in reports:
        if latest.account.knows_waits:
            totals = latest.account.totals
            buckets = [(str(float(bound)), count) for bound, count in zip(WAIT_BOUNDS, totals.waits_up_to, strict=True)]
            family.add_metric(key, [*buckets, ("+Inf", totals.started)], totals.wait_seconds)
    return family


def _counts_by_stream(reports: Iterable[tuple[Key, Current]]) -> Iterator[Metric]:
    labels, by_stream = (*LABELS, "stream", "group"), "by `stream` and `group`, when there are several"
    started, late = (
        CounterMetricFamily(f"queuescaler_stream_{name}_messages", f"The {name} messages, {by_stream}.", labels=labels)
        for name in ("started", "late")
    )
    for key, latest in reports:
        for queue, account in latest.account.by_queue.items() if latest.account.knows_waits else ():
            started.add_metric((*key, *queue), account.started)
            late.add_metric((*key, *queue), account.late)
    yield from (started, late)
