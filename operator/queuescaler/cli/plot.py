"""Draws a replay: arrivals, age against the drain time, and replicas."""

import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from matplotlib.figure import Figure

from queuescaler.cli.common import fail
from queuescaler.runtime.loop import Report
from queuescaler.scaling.sample import Reading, Sample

GREY, BLUE, RED = "#b8bec6", "#1f66b5", "#c0392b"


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
