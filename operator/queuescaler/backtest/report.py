"""A comparison as a table, as JSON, and the assumptions that go with both."""

import json
import textwrap
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from queuescaler.backtest.history import History
from queuescaler.backtest.runs import KEDA, LATE_PERCENT, OURS, Comparison
from queuescaler.backtest.workers import WorkerProfile
from queuescaler.resource.durations import show
from queuescaler.resource.spec import Spec
from queuescaler.scaling.decision import figure, several

_ROW = "{:<11} {:<20} {:>7} {:>13} {:>10} {:>11}"
WIDTH = 100


def heading(history: History) -> str:
    text = f"Simulated: {history.count:,} messages over {show(history.seconds)}, from {history.source.name}"
    if not history.source.is_unix_time:
        return text
    first, last = (datetime.fromtimestamp(history.source_time(time), UTC) for time in (0, history.seconds))
    return f"{text}\n{first:%F %T} to {last:%F %T} UTC"


def table(comparison: Comparison, price: float | None) -> str:
    lines = [_ROW.format("DRAIN TIME", "SCALER", "LATE", "LONGEST WAIT", "POD-HOURS", "POD STARTS")]
    for row in comparison.rows:
        late = "<0.01%" if 0 < row.late_percent < 0.01 else f"{row.late_percent:.2f}%"
        hours = f"{row.pod_hours:,.1f}" if row.pod_hours >= 10 else figure(row.pod_hours)
        lines.append(_ROW.format(show(row.drain_time), row.scaler, late, show(row.longest_wait), hours, row.pod_starts))
    if price is not None:
        costs = ["COST", *(f"{row.pod_hours * price:,.2f}" for row in comparison.rows)]
        lines = [f"{line} {cost:>11}" for line, cost in zip(lines, costs, strict=True)]
    return "\n".join(lines)


def as_json(comparison: Comparison, price: float | None, *, with_drain_times: bool) -> str:
    results = [
        {
            "scaler": row.scaler,
            "latePercent": round(row.late_percent, 6),
            "podHours": round(row.pod_hours, 6),
            "podStarts": row.pod_starts,
        }
        | ({} if price is None else {"cost": round(row.pod_hours * price, 6)})
        | ({"drainTimeSeconds": row.drain_time} if with_drain_times else {})
        for row in comparison.rows
    ]
    return json.dumps({"messages": comparison.messages, "results": results})


def assumptions(comparison: Comparison, history: History, spec: Spec, workers: WorkerProfile) -> Iterator[str]:
    (job, concurrency, startup), behaviour = workers, workers.behaviour()
    yield from history.source.assumptions
    yield f"A job takes {figure(job.value)}s on average ({job.source}). Nine in ten take 0.4 to 2 times that."
    yield f"A pod runs {several(concurrency.value, 'job')} at once ({concurrency.source}), and does not prefetch."
    yield f"A pod starts in {show(startup.value)} ({startup.source}). Its own grace period is {show(behaviour.grace)}."
    yield "No job fails, nodes have room, and nothing downstream slows as pods are added."
    yield (
        f"Pod-hours cover {comparison.seconds:,.0f}s in every row: from the first message until "
        f"{show(comparison.seconds - history.seconds)} after the last, to let the work finish."
    )
    starts = {row.scaler: row.start_replicas for row in comparison.rows if row.scaler in (OURS, KEDA)}
    pods = ", and ".join(f"{name} starts with {several(count, 'pod')}" for name, count in starts.items())
    yield f"{pods} (see --start-replicas). {OURS} knows only what the manifest says, and learns the rest."
    yield f"The fixed fleet is the smallest with at most {LATE_PERCENT}% late, chosen with hindsight."
    if any(row.start_replicas > spec.max_replicas for row in comparison.rows if row.scaler not in starts):
        yield f"maxReplicas holds {OURS} to {several(spec.max_replicas, 'pod')}, which is too few to be on time."
    if spec.schedules and not history.source.is_unix_time:
        yield "The schedules are not applied, because the recording's times are not Unix times."
    for name, count in {row.scaler: row.unfinished for row in comparison.rows if row.unfinished}.items():
        yield f"{name} left {count:,} of the messages unfinished. Those not begun count as late, and cost nothing."


def as_list(lines: Iterable[str]) -> str:
    items = (
        textwrap.fill(line, WIDTH, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
        for line in lines
    )
    return "\n".join(["Assumptions:", *items])
