import asyncio
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, TextIO

import typer
from pydantic import ValidationError

from queuescaler.backtest import BacktestError, report
from queuescaler.backtest.compare import compare
from queuescaler.backtest.history import History
from queuescaler.backtest.keda_baseline import KedaBaseline, find_scaled_object
from queuescaler.backtest.sources.counters import own_counter, read_counters
from queuescaler.backtest.sources.prometheus import TOKEN_VARIABLE, Prometheus
from queuescaler.backtest.sources.recording import read_recording
from queuescaler.backtest.workers import (
    Flags,
    Learned,
    Learner,
    WorkerProfile,
    choose_workers,
    leaves_something_to_learn,
)
from queuescaler.cli.common import check_plot, duration, fail, problems_in
from queuescaler.cli.inputs.manifests import FileOption, Manifest, NameOption, read_manifest, read_objects
from queuescaler.cli.inputs.recording import read_samples
from queuescaler.resource.spec import MOST_REPLICAS, Spec
from queuescaler.runtime.loop import settings_for
from queuescaler.scaling.sample import UnmeasurableError

WEEK = 168 * 3600.0
BAR_STEPS = 1000
HIGHEST_PRICE = 1e9


def _up_to_a_week(text: str) -> float:
    if (seconds := duration(text)) > WEEK:
        raise typer.BadParameter("must be at most 168h")
    return seconds


def _price(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (price := float(text)) <= HIGHEST_PRICE:
            return abs(price)  # -0 would print as -0.00
    raise typer.BadParameter(f"must be a number from 0 to {HIGHEST_PRICE:,.0f}, such as 0.04")


def backtest(
    file: FileOption,
    recording: Annotated[
        typer.FileText | None,
        typer.Option(encoding="utf-8-sig", help="Take the traffic from this recording, and not from Redis."),
    ] = None,
    prometheus: Annotated[
        str | None, typer.Option(metavar="URL", help="Take the traffic from counters here, and not from Redis.")
    ] = None,
    arrivals: Annotated[
        str | None, typer.Option(metavar="QUERY", help="The raw counters of messages. By default, the operator's own.")
    ] = None,
    job_duration: Annotated[
        float | None, typer.Option(parser=_up_to_a_week, metavar="DURATION", help="How long one message takes.")
    ] = None,
    startup_time: Annotated[
        float | None, typer.Option(parser=_up_to_a_week, metavar="DURATION", help="How long a pod takes to start.")
    ] = None,
    concurrency: Annotated[
        int | None, typer.Option(min=1, max=1_000_000, help="How many messages one pod works on at once.")
    ] = None,
    drain_time: Annotated[
        str | None, typer.Option(metavar="DURATIONS", help="Promises to try in place of the manifest's: 10s,1m,10m.")
    ] = None,
    against: Annotated[
        Path | None, typer.Option(help="Also play a model of the KEDA ScaledObject in this file.")
    ] = None,
    last: Annotated[
        float, typer.Option(parser=duration, metavar="DURATION", help="How much to play, up to the newest message.")
    ] = "168h",  # type: ignore[assignment]
    start_replicas: Annotated[
        int | None,
        typer.Option(min=0, max=MOST_REPLICAS, help="The pods at first. By default, the recording's or minReplicas."),
    ] = None,
    pod_hour_price: Annotated[
        float | None, typer.Option(parser=_price, metavar="PRICE", help="Add a column of money, in any currency.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, and the assumptions on standard error.")] = False,
    plot: Annotated[
        Path | None, typer.Option(help="Also draw the replicas and waits, to a .png, .svg or .pdf file.")
    ] = None,
    name: NameOption = None,
) -> None:
    """Play your past traffic against simulated pods, and show the late share and the pod-hours. It only reads.

    QUEUESCALER_REDIS_URL, if set, replaces the manifest's address, user and password.
    QUEUESCALER_PROMETHEUS_TOKEN, if set, is a bearer token or user:password for --prometheus.

    \b
    Example:
      queuescaler backtest -f emails.yaml --job-duration 2s --startup-time 20s --against keda.yaml
    """
    _check_source(recording, prometheus, arrivals)
    manifest = read_manifest(file, name)
    spec, flags = manifest.spec, Flags(job_duration, concurrency, startup_time)
    drain_times = [] if drain_time is None else _drain_times(drain_time)
    keda = _read_scaled_object(against, spec) if against else None
    if plot:
        check_plot(plot)
    try:
        if prometheus is not None:
            history, workers = _in_prometheus(prometheus, arrivals, manifest, flags, last)
        else:
            history, workers = _recorded(recording, spec, flags, last) if recording else _in_redis(spec, flags, last)
    except (BacktestError, UnmeasurableError) as error:
        fail(str(error))
    except OSError as error:
        fail(f"the traffic could not be copied to a temporary file: {error.strerror}. TMPDIR says where that goes.")
    for warning in history.source.warnings:
        typer.echo(f"warning: {warning}", err=True)
    with _progress_bar("Simulating") as progress:
        comparison = compare(
            history,
            spec,
            workers.behaviour(),
            drain_times=drain_times,
            against=keda.model(history.source.shares) if keda else None,
            start_replicas=start_replicas,
            progress=progress,
        )

    assumptions = list(report.assumptions(comparison, history, spec, workers))
    if len(set(spec.drain_times().values())) > 1:
        assumptions.append("The queues have drain times of their own, but are played as one queue with one drain time.")
    if keda:
        assumptions += keda.assumptions([stream for stream, _ in spec.redis.groups()], history.source.shares)
    typer.echo(report.heading(history) + "\n", err=as_json)
    typer.echo(
        report.as_json(comparison, pod_hour_price, with_drain_times=bool(drain_times))
        if as_json
        else report.table(comparison, pod_hour_price)
    )
    typer.echo("\n" + report.as_list(assumptions), err=as_json)
    if plot:
        from queuescaler.cli.output.plot import draw_backtest

        draw_backtest(comparison, plot)


def _check_source(recording: TextIO | None, prometheus: str | None, arrivals: str | None) -> None:
    if recording and prometheus is not None:
        fail("give --recording or --prometheus, and not both")
    if arrivals is not None and prometheus is None:
        fail("--arrivals needs --prometheus")


def _in_redis(spec: Spec, flags: Flags, seconds: float) -> tuple[History, WorkerProfile]:
    from queuescaler.backtest.sources.streams import read_streams
    from queuescaler.cli.inputs.environment import locator

    if spec.redis.library:
        raise BacktestError(
            "A job library keeps no history of its arrivals. Give `--prometheus URL --arrivals COUNTER`, or "
            "record the traffic with `queuescaler watch -f FILE --record R`, and give `--recording R`."
        )
    workers = choose_workers(flags, spec, Learned())  # first, so that Redis is not read for nothing

    async def read() -> History:
        endpoint = await locator(spec.redis)()
        with _progress_bar("Reading") as progress:
            return await read_streams(endpoint, spec.redis.grouped_streams(), seconds, progress)

    return asyncio.run(read()), workers


def _in_prometheus(
    url: str, query: str | None, manifest: Manifest, flags: Flags, seconds: float
) -> tuple[History, WorkerProfile]:
    prometheus = Prometheus(url, os.environ.get(TOKEN_VARIABLE, "").strip())
    workers = choose_workers(flags, manifest.spec, Learned())
    query = own_counter(manifest.namespace, manifest.name) if query is None else query
    with _progress_bar("Reading") as progress:
        return read_counters(prometheus, query, seconds, time.time(), progress), workers


def _recorded(file: TextIO, spec: Spec, flags: Flags, seconds: float) -> tuple[History, WorkerProfile]:
    learner = Learner(settings_for(spec))
    with typer.progressbar(
        read_samples(file), label="Reading", file=sys.stderr, show_pos=True, update_min_steps=500
    ) as samples:
        history = read_recording(learner.watch(samples) if leaves_something_to_learn(flags, spec) else samples, seconds)
    return history, choose_workers(flags, spec, learner.learned())


def _drain_times(text: str) -> list[float]:
    try:
        seconds = [duration(part.strip()) for part in text.split(",")]
    except typer.BadParameter as error:
        fail(f"--drain-time: each {error.message}")
    if not all(1 <= each <= WEEK for each in seconds):
        fail("--drain-time: each must be from 1s to 168h")
    return list(dict.fromkeys(seconds))


def _read_scaled_object(path: Path, spec: Spec) -> KedaBaseline:
    try:
        return find_scaled_object(read_objects(path), spec.scale_target_ref.name)
    except BacktestError as error:
        fail(f"{path}: {error}")
    except ValidationError as error:
        fail(f"{path}: in the ScaledObject,\n  " + "\n  ".join(problems_in(error)))


@contextmanager
def _progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the share done."""
    with typer.progressbar(length=BAR_STEPS, label=label, file=sys.stderr) as bar:
        yield lambda share: bar.update(int(BAR_STEPS * share) - bar.pos)
        bar.update(BAR_STEPS - bar.pos)
