import json
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from queuescaler.cli.common import check_plot
from queuescaler.cli.inputs.manifests import FileOption, NameOption, read_manifest
from queuescaler.cli.inputs.recording import read_samples
from queuescaler.resource.durations import show
from queuescaler.runtime.loop import Report, settings_for, with_hints
from queuescaler.runtime.schedules import Schedules
from queuescaler.scaling.decide import decide
from queuescaler.scaling.decision import Decision, Estimates, figure, several
from queuescaler.scaling.report.totals import Totals, on_time_percent
from queuescaler.scaling.sample import Sample
from queuescaler.scaling.state import State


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
    if plot:
        check_plot(plot)
    state, settings, reports = State.starting_from(with_hints(Estimates(), spec), 0), settings_for(spec), []
    schedules = Schedules(spec.schedules)
    for sample in read_samples(samples):
        is_unix_time = 1e9 < sample.time < 1e10
        floor = schedules.floor(datetime.fromtimestamp(sample.time, UTC)) if is_unix_time else 0
        decision, state = decide(replace(settings, scheduled=floor), sample, state)
        print(_to_json(sample, decision), flush=True)
        if plot:
            reports.append(Report(spec, sample, decision))
    typer.echo(_summary(state.account.totals, settings.drain_times.values()), err=True)
    if plot:
        from queuescaler.cli.output.plot import draw

        draw(reports, plot)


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
            "reserve": decision.reserve,
            "abandoned": decision.abandoned,
            "pressure": decision.pressure.state if decision.pressure else None,
            "notKeepingUp": decision.alarm.trouble if decision.alarm else None,
            "started": decision.account.totals.started if decision.account.knows_waits else None,
            "late": decision.account.totals.late if decision.account.knows_waits else None,
        }
    )


def _summary(totals: Totals, drain_times: Iterable[float]) -> str:
    percent = on_time_percent([totals])
    promise = " or ".join(map(show, sorted(set(drain_times))))
    counts = f"Of {several(totals.started, 'message')} begun, {totals.late} waited over {promise}."
    if totals.uncounted:
        counts += f" The waits of {totals.uncounted} more are unknown: "
        counts += "samples were missed, ids are not times, or jobs overtook others."
    use = f", {totals.busy_pod_seconds / totals.pod_seconds:.0%} of it busy" if totals.pod_seconds else ""
    on_time = "unknown" if percent is None else f"{percent:g}%"
    return f"On time, as recorded: {on_time}. {counts} Pod-hours: {figure(totals.pod_seconds / 3600)}{use}."
