"""Draws a replay, and a backtest."""

import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from queuescaler.backtest.runs import KEDA, OURS, Comparison, Row
from queuescaler.cli.common import fail
from queuescaler.resource.durations import show
from queuescaler.runtime.loop import Report
from queuescaler.scaling.sample import Reading, Sample

GREY, BLUE, RED = "#b8bec6", "#1f66b5", "#c0392b"
SLATE, ORANGE = "#5f6771", "#e8a04c"


def draw(reports: Sequence[Report], path: Path) -> None:
    if len(reports) < 2:
        fail("--plot needs at least two samples")
    samples = [report.sample for report in reports]
    minutes = [(sample.time - samples[0].time) / 60 for sample in samples]
    figure = Figure(figsize=(9, 6), layout="constrained")
    arrivals, ages, replicas = figure.subplots(3, sharex=True)

    believed = [report.decision.estimates.arrival_rate for report in reports]
    arrivals.plot(minutes[1:], [_arrival_rate(*pair) for pair in pairwise(samples)], color=GREY, label="measured")
    arrivals.plot(minutes, [math.nan if rate is None else rate for rate in believed], color=BLUE, label="believed (λ)")
    ages.plot(minutes, [_age(sample) for sample in samples], color=BLUE, label="oldest waiting")
    ages.axhline(reports[0].spec.drain_time, color=RED, linestyle="--", label="drainTime")
    replicas.fill_between(minutes, [sample.fleet.ready for sample in samples], step="post", color=GREY, label="ready")
    replicas.step(minutes, [report.decision.replicas for report in reports], where="post", color=BLUE, label="decided")
    replicas.set_xlabel("minutes")
    replicas.yaxis.get_major_locator().set_params(integer=True)

    for axes, label in ((arrivals, "arrivals per second"), (ages, "age in seconds"), (replicas, "replicas")):
        axes.set(ylabel=label, ylim=(0, 1.1 * axes.get_ylim()[1]))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    _save(figure, path)


def draw_backtest(comparison: Comparison, path: Path) -> None:
    """Replicas above waits, for each drain time."""
    drain_times = list(dict.fromkeys(row.drain_time for row in comparison.rows))
    unit, seconds = ("hours", 3600) if comparison.seconds > 3 * 3600 else ("minutes", 60)
    figure = Figure(figsize=(10, 1 + 4 * len(drain_times)), layout="constrained")
    panels = figure.subplots(2 * len(drain_times), sharex=True)
    for drain_time, replicas, waits in zip(drain_times, panels[::2], panels[1::2], strict=True):
        _draw_rows([row for row in comparison.rows if row.drain_time == drain_time], replicas, waits, seconds)
    panels[-1].set(xlabel=f"{unit} from the first message", xlim=(0, comparison.seconds / seconds))
    _save(figure, path)


def _draw_rows(rows: Sequence[Row], replicas: Axes, waits: Axes, unit_seconds: float) -> None:
    drain_time = rows[0].drain_time
    for row in rows:
        color, layer = {OURS: (BLUE, 4), KEDA: (ORANGE, 2)}.get(row.scaler, (SLATE, 3))
        edges = [0, *(point.time / unit_seconds for point in row.trace)]
        label = f"{row.scaler}\n{row.pod_hours:,.1f} pod-hours, {row.late_percent:.2f}% late"
        replicas.stairs(
            [point.pods for point in row.trace], edges, baseline=None, color=color, zorder=layer, label=label
        )
        waits.stairs([point.wait for point in row.trace], edges, baseline=None, color=color, zorder=layer)
    waits.axhline(drain_time, color=RED, linestyle="--", label="drainTime")
    if max(row.longest_wait for row in rows) > 5 * drain_time:  # or one row's waits would flatten the others'
        waits.set_yscale("symlog", linthresh=drain_time)
        waits.yaxis.set_major_formatter("{x:,.0f}")
    replicas.set_title(f"Simulated, with a drainTime of {show(drain_time)}", loc="left")
    for axes, label in ((replicas, "pods"), (waits, "longest wait in seconds")):
        axes.set(ylabel=label, ylim=(0, 1.05 * axes.get_ylim()[1]))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _save(figure: Figure, path: Path) -> None:
    try:
        figure.savefig(path)
    except OSError as error:
        fail(f"{path}: {error.strerror}")


def _arrival_rate(before: Sample, after: Sample) -> float:
    """NaN leaves a gap in the line."""
    old, new = before.queue, after.queue
    if isinstance(old, Reading) and isinstance(new, Reading) and after.time > before.time and old.epoch == new.epoch:
        return (new.arrived - old.arrived) / (after.time - before.time) if new.arrived >= old.arrived else math.nan
    return math.nan


def _age(sample: Sample) -> float:
    if not isinstance(sample.queue, Reading):
        return math.nan
    return (sample.queue.longest_wait or math.nan) if sample.queue.waiting or sample.queue.buffered else 0
