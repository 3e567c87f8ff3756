"""The reference pages, from the code that they describe."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from prometheus_client import REGISTRY
from prometheus_client.metrics_core import Metric

import queuescaler.backpressure  # noqa: F401 (registers its series)
from queuescaler.resource import crd
from queuescaler.runtime.advice import MEANINGS, NEXT_STEPS
from queuescaler.serving.monitoring import Health, OperatorSeries
from queuescaler.serving.prometheus import LABELLED_SERIES, Reports


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(header)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def _limit(rule: str) -> str:
    """The page says once what a duration looks like, so each field gives only its range."""
    duration = re.fullmatch("must be a duration .*, from (.*)", rule)
    return f"From {duration[1]}." if duration else f"It {rule}."


def _fields(schema: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str, str]]:
    for name, field in schema["properties"].items():
        inner = field.get("items", field)
        is_secret = list(inner.get("properties", ())) == ["name", "key"]
        rules = [rule["message"] for rule in field.get("x-kubernetes-validations", ()) if "properties" not in field]
        limits = [_limit(rule) for rule in rules] + ([f"At most {field['maxItems']}."] if "maxItems" in field else [])
        default = field.get("default")
        shown = (
            "required"
            if name in schema.get("required", ())
            else ""
            if default in (None, {}, [], "")
            else f"`{json.dumps(default)}`"
        )
        if "description" in field:
            yield f"`{prefix}{name}`", shown, " ".join((field["description"], *limits))
        if "properties" in inner and not is_secret:
            yield from _fields(inner, f"{prefix}{name}{'[]' * ('items' in field)}.")


def fields() -> str:
    parts = crd.root_schema()["properties"]
    status = ((f"`{name}`", field["description"]) for name, field in parts["status"]["properties"].items())
    return f"""# Fields

A duration is written like `90s` or `1m30s`. Each `…From` is the `{{name, key}}` of a Secret in the same namespace.
A QueueScaler's name has at most {crd.LONGEST_NAME} characters.

## spec

{_table(("Field", "Default", "Meaning"), _fields(parts["spec"]))}
## The pause annotation

`queuescaler.io/paused-replicas: "N"` holds the target at N, zero included, over every bound and rule. It is an
annotation so that a GitOps tool leaves it alone.

## status

The operator writes a new count at once, and a changed condition within 7 s. It refreshes the other figures every 30 s,
or less often if the queue is idle or there are many QueueScalers.

{_table(("Field", "Meaning"), status)}
`kubectl explain queuescaler.status --recursive` lists the fields inside these.
"""


def reasons() -> str:
    steps = "\n".join(
        f"### {kind}\n\n" + _table(("Reason", "What to do"), ((f"`{reason}`", step) for reason, step in each.items()))
        for kind, each in NEXT_STEPS.items()
    )
    return f"""# Reasons

## Why this count

`status.reason` names the rule that had the last word.

{_table(("Reason", "Meaning"), ((f"`{reason}`", text) for reason, text in MEANINGS.items()))}
## Why a condition is false

`Ready` is false when `Measuring` or `Scaling` is. `Scaling` stays true with the reasons `Advising`, `Paused`
and `Direct`. `Direct` means that the operator sets the count itself, with no HPA.

{steps}"""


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
