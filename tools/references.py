"""The reference pages, from the code that they describe."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from prometheus_client import REGISTRY
from prometheus_client.metrics_core import Metric

import queuescaler.backpressure  # noqa: F401 (registers its series)
from queuescaler.resource import crd
from queuescaler.runtime.advice import MEANINGS, NEXT_STEPS
from queuescaler.serving.operator_series import Health, OperatorSeries
from queuescaler.serving.prometheus import LABELLED_SERIES, Reports


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(header)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def _fields(schema: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str, str]]:
    for name, field in schema["properties"].items():
        inner = field.get("items", field)
        is_secret = list(inner.get("properties", ())) == ["name", "key"]
        rules = [rule["message"] for rule in field.get("x-kubernetes-validations", ()) if "properties" not in field]
        limits = [f"It {rule}." for rule in rules] + ([f"At most {field['maxItems']}."] if "maxItems" in field else [])
        default = field.get("default")
        shown = (
            "required"
            if name in schema.get("required", ())
            else ""
            if default in (None, {}, [], "")
            else f"`{json.dumps(default)}`"
        )
        if "description" in field:
            text = " ".join((field["description"], *limits, *["As `{name, key}`."] * is_secret))
            yield f"`{prefix}{name}`", shown, text
        if "properties" in inner and not is_secret and name != "hindsight":  # which is only the operator's own memory
            yield from _fields(inner, f"{prefix}{name}{'[]' * ('items' in field)}.")


def fields() -> str:
    parts = crd.root_schema()["properties"]
    return f"""# Fields

`kubectl explain queuescaler.spec` shows the same. A name has at most {crd.LONGEST_NAME} characters.

## spec

{_table(("Field", "Default", "Meaning"), _fields(parts["spec"]))}
## The pause annotation

`queuescaler.io/paused-replicas: "N"` holds the target at N, zero included, over every bound and rule. It is an
annotation so that a GitOps tool leaves it alone.

## status

A changed count is written at once, and a changed condition or pressure state within 7 s. The rest is refreshed at most
every 30 s, and every 5 minutes when idle, within 3 writes a second for the whole operator.

{_table(("Field", "Meaning"), ((name, text) for name, _, text in _fields(parts["status"])))}"""


def reasons() -> str:
    steps = ((f"`{kind}`", f"`{reason}`", step) for kind, each in NEXT_STEPS.items() for reason, step in each.items())
    return f"""# Reasons

## Why this count

`status.reason` names the rule that had the last word.

{_table(("Reason", "Meaning"), ((f"`{reason}`", text) for reason, text in MEANINGS.items()))}
## Why a condition is false

`Ready` is false when `Measuring` or `Scaling` is. `Scaling` is true with the reason `Advising`, `Paused`, or `Direct`
(the operator writes the count itself, since there is no HPA or it is failing), in those states.

{_table(("Condition", "Reason", "What to do"), steps)}"""


def _series(families: Iterable[Metric]) -> str:
    labels = {f"queuescaler_{series.name}": f"{{{', '.join(series.labels)}}}" for series in LABELLED_SERIES}
    rows = (
        (
            f"`{each.name}{'_total' * (each.type == 'counter')}{labels.get(each.name, '')}`",
            each.type,
            each.documentation,
        )
        for each in families
    )
    return _table(("Series", "Type", "Meaning"), rows)


def series() -> str:
    library = (
        each for each in REGISTRY.collect() if each.name.startswith("queuescaler_") and "_created" not in each.name
    )
    return f"""# Prometheus series

## For each QueueScaler

On the leader's port 8080, and from `queuescaler run`. Each has the labels `namespace` and `name`. What is not known is
left out, never zero.

{_series(Reports({}).collect())}
## For the operator

{_series(OperatorSeries(Health).collect())}
## For the library

In prometheus-client's default registry, with the label `stream`.

{_series(library)}"""


def helm_values(schema: dict[str, Any]) -> str:
    return "# Helm values\n\n" + _table(("Value", "Default", "Meaning"), _fields(schema))
