"""The Grafana dashboard."""

from typing import Any

SOURCE = {"type": "prometheus", "uid": "${source}"}


def _of(series: str, by: str = "name", extra: str = "") -> str:
    """The maximum, so that a change of leader does not break the line."""
    return f'max by ({by}) (queuescaler_{series}{{namespace="$namespace", name="$name"{extra}}})'


def _rate(series: str, by: str = "name") -> str:
    return f'sum by ({by}) (rate(queuescaler_{series}{{namespace="$namespace", name="$name"}}[$__rate_interval]))'


def _increase(series: str) -> str:
    return f'sum(increase(queuescaler_{series}{{namespace="$namespace", name="$name"}}[$__range]))'


# Title, unit, and the query for each legend.
PANELS: tuple[tuple[str, str, dict[str, str]], ...] = (
    (
        "On time",
        "percentunit",
        {
            "now": f"1 - {_rate('late_messages_total')} / {_rate('started_messages_total')}",
            "over the time range": f"1 - {_increase('late_messages_total')} / {_increase('started_messages_total')}",
        },
    ),
    (
        "Waits",
        "s",
        {f"p{rank}": f"histogram_quantile({rank / 100}, {_rate('wait_seconds_bucket', 'le')})" for rank in (50, 90, 99)}
        | {"drainTime": _of("drain_time_seconds")},
    ),
    ("Pod use", "none", {"paid for": _rate("pod_seconds_total"), "busy": _rate("busy_pod_seconds_total")}),
    (
        "Age against the promise",
        "s",
        {"oldest waiting": _of("oldest_age_seconds"), "drainTime": _of("drain_time_seconds")},
    ),
    ("Replicas", "none", {each: _of(f"{each}_replicas") for each in ("desired", "ready", "max")}),
    (
        "Messages",
        "short",
        {each.replace("_", " "): _of(f"{each}_messages") for each in ("waiting", "in_flight", "abandoned")},
    ),
    (
        "Arrivals against capacity",
        "ops",
        {"arriving": _of("arrival_rate"), "ready pods can do": f"{_of('service_rate')} * {_of('ready_replicas')}"},
    ),
    ("Reason for the count", "none", {"{{reason}}": _of("reason", "reason")}),
    ("Conditions", "none", {"{{type}}: {{reason}}": _of("condition", "type, reason", ', type!="Ready"')}),
    ("Pressure", "none", {"{{state}}": _of("pressure", "state")}),
    (
        "Operator: samples over 1 s late",
        "percentunit",
        {
            # Prometheus 2 keeps the label as it was served, and 3 normalises it.
            "late": '1 - sum(rate(queuescaler_sample_lateness_seconds_bucket{le=~"1(.0)?"}[$__rate_interval]))'
            " / sum(rate(queuescaler_sample_lateness_seconds_count[$__rate_interval]))"
        },
    ),
)


def dashboard() -> dict[str, Any]:
    panels = [
        {
            "id": place + 1,
            "type": "timeseries",
            "title": title,
            "datasource": SOURCE,
            "gridPos": {"x": 12 * (place % 2), "y": 8 * (place // 2), "w": 12, "h": 8},
            "fieldConfig": {"defaults": {"unit": unit, "min": 0}, "overrides": []},
            "targets": [
                {"refId": letter, "legendFormat": legend, "expr": query}
                for letter, (legend, query) in zip("ABCD", queries.items(), strict=False)
            ],
        }
        for place, (title, unit, queries) in enumerate(PANELS)
    ]
    choices = {
        "namespace": "label_values(queuescaler_desired_replicas, namespace)",
        "name": 'label_values(queuescaler_desired_replicas{namespace="$namespace"}, name)',
    }
    variables = [
        {"name": "source", "type": "datasource", "query": "prometheus"},
        *(
            {"name": name, "type": "query", "datasource": SOURCE, "query": query, "refresh": 2}
            for name, query in choices.items()
        ),
    ]
    return {
        "uid": "queuescaler",
        "title": "QueueScaler",
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "30s",
        "time": {"from": "now-1h", "to": "now"},
        "templating": {"list": variables},
        "panels": panels,
    }
