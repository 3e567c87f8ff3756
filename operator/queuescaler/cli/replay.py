import json
import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, TextIO

import typer
from pydantic import ValidationError

from queuescaler.cli import recording
from queuescaler.cli.common import fail, problems_in
from queuescaler.cli.cut_lines import is_cut, split_joined
from queuescaler.cli.manifests import FileOption, NameOption, read_manifest
from queuescaler.resource.durations import show
from queuescaler.runtime.loop import Report, settings_for, with_hints
from queuescaler.runtime.schedules import Schedules
from queuescaler.scaling.decide import decide
from queuescaler.scaling.decision import Decision, Estimates, figure, several
from queuescaler.scaling.report.totals import Totals, on_time_percent
from queuescaler.scaling.sample import Sample
from queuescaler.scaling.state import State

LONGEST_LINE = 8 * 1024 * 1024


def replay(
    file: FileOption,
    samples: Annotated[
        typer.FileText, typer.Argument(encoding="utf-8-sig", help="One JSON sample a line; - for standard input.")
    ],
    plot: Annotated[
        Path | None, typer.Option(help="Also draw arrivals, age and replicas, to a .png, .svg or .pdf file.")
    ] = None,
    name: NameOption = None,
) -> None:
    """Read recorded samples, and print the decision for each as a line of JSON.

    \b
    Example:
      queuescaler replay -f emails.yaml monday.jsonl --plot monday.png
    """
    spec = read_manifest(file, name).spec
    if plot and not find_spec("matplotlib"):
        fail("--plot needs matplotlib: install QueueScaler with its [plot] extra")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        fail("--plot must end in .png, .svg or .pdf")
    state, settings, reports = State.starting_from(with_hints(Estimates(), spec), 0), settings_for(spec), []
    schedules = Schedules(spec.schedules)
    for sample in _read(samples):
        is_unix_time = 1e9 < sample.time < 1e10
        floor = schedules.floor(datetime.fromtimestamp(sample.time, UTC)) if is_unix_time else 0
        decision, state = decide(replace(settings, scheduled=floor), sample, state)
        print(_to_json(sample, decision), flush=True)
        if plot:
            reports.append(Report(spec, sample, decision))
    typer.echo(_summary(state.account.totals, spec.drain_time), err=True)
    if plot:
        from queuescaler.cli.plot import draw

        draw(reports, plot)


def _read(samples: TextIO) -> Iterator[Sample]:
    latest, number = -math.inf, 0
    try:
        for number, text in _texts(samples):  # noqa: B007 (the errors below name it)
            sample = recording.from_line(text)
            if sample.time < latest:
                raise ValueError(f"time goes back from {latest} to {sample.time}")
            latest = sample.time
            yield sample
    except UnicodeDecodeError:
        fail(f"the samples are not UTF-8 text, from line {number + 1} or soon after")
    except json.JSONDecodeError as error:
        fail(f"samples, line {number}: not one JSON object ({error.msg}, at column {error.pos + 1})")
    except ValidationError as error:
        fail(f"samples, line {number}: {'; '.join(problems_in(error))}")
    except (ValueError, RecursionError) as error:
        fail(f"samples, line {number}: {error}")
    if latest == -math.inf:
        fail("there are no samples")


def _texts(samples: TextIO) -> Iterator[tuple[int, str]]:
    """What should each be a sample, with its line number. A cut line is left out, with a note."""
    number, cut = 0, None
    while line := samples.readline(LONGEST_LINE):
        number += 1
        if len(line) == LONGEST_LINE:
            fail(f"samples, line {number}: longer than {LONGEST_LINE // 2**20} MiB")
        for text in split_joined(line) if line.strip() else []:
            if cut:
                _note_cut(cut[0])
            cut = (number, text) if is_cut(text) else None
            if not cut:
                yield number, text
    if cut and cut[1].endswith("\n"):
        yield cut  # a recorder ends a cut line only to add a sample, so this one was written wrong
    elif cut:
        _note_cut(cut[0])


def _note_cut(number: int) -> None:
    typer.echo(f"note: samples, line {number}: skipped a sample that was cut short", err=True)


def _to_json(sample: Sample, decision: Decision) -> str:
    return json.dumps(
        {
            "time": sample.time,
            "replicas": decision.replicas,
            "reason": decision.reason,
            "message": decision.message,
            "arrivalRate": decision.estimates.arrival_rate,
            "serviceRate": decision.estimates.service_rate,
            "startupSeconds": decision.estimates.startup,
            "abandoned": decision.abandoned,
            "pressure": decision.pressure.state if decision.pressure else None,
            "notKeepingUp": decision.alarm.trouble if decision.alarm else None,
            "started": decision.totals.started if decision.knows_waits else None,
            "late": decision.totals.late if decision.knows_waits else None,
        }
    )


def _summary(totals: Totals, drain_time: float) -> str:
    percent = on_time_percent([totals])
    counts = f"Of {several(totals.started, 'message')} begun, {totals.late} waited over {show(drain_time)}."
    if totals.uncounted:
        counts += f" The waits of {totals.uncounted} more are unknown: samples were missed, or ids are not times."
    use = f", {totals.busy_pod_seconds / totals.pod_seconds:.0%} of it busy" if totals.pod_seconds else ""
    on_time = "unknown" if percent is None else f"{percent:g}%"
    return f"On time, as recorded: {on_time}. {counts} Pod-hours: {figure(totals.pod_seconds / 3600)}{use}."
