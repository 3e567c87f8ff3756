import json
import math
from typing import Annotated, Any

import typer

from queuescaler.cli.common import duration, fail
from queuescaler.resource.durations import show
from queuescaler.resource.spec import MOST_REPLICAS
from queuescaler.runtime.queueing import seconds_to_drain, slowdown
from queuescaler.scaling.decision import figure, whole_pods

UTILIZATIONS = (50, 80, 90, 95, 99)


def plan(
    arrival_rate: Annotated[float, typer.Option(min=0, max=1e12, help="Messages arriving per second.")],
    service_rate: Annotated[float, typer.Option(min=1e-9, max=1e12, help="Messages per second for one busy pod.")],
    backlog: Annotated[int, typer.Option(min=0, max=10**15, help="Messages waiting.")] = 0,
    drain_time: Annotated[
        float | None, typer.Option(parser=duration, metavar="DURATION", help="The time to drain the backlog in.")
    ] = None,
    target_utilization: Annotated[
        int, typer.Option(min=1, max=100, help="The most that pods may be busy, in %.")
    ] = 100,
    replicas: Annotated[
        int | None, typer.Option(min=1, max=MOST_REPLICAS, help="Show what this many would do.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Work out the replicas for given rates, by the formula alone, and what they mean for the wait.

    \b
    Example:
      queuescaler plan --arrival-rate 200 --service-rate 50 --backlog 180000 --drain-time 30m
    """
    if backlog and drain_time is None and replicas is None:
        fail("--backlog needs --drain-time or --replicas")
    to_drain = (arrival_rate + backlog / (drain_time or math.inf)) / service_rate
    needed = whole_pods(max(to_drain, arrival_rate / (service_rate * target_utilization / 100)))
    pods = replicas or max(needed, 1)
    capacity = pods * service_rate
    fleets = sorted({1, min(pods, MOST_REPLICAS)})
    answer = {
        "replicas": needed,
        "withReplicas": pods,
        "utilization": arrival_rate / capacity,
        "waitSeconds": backlog / capacity,
        "drainSeconds": seconds_to_drain(backlog, arrival_rate, capacity),
        "slowdown": {size: {each: round(slowdown(size, each / 100), 2) for each in UTILIZATIONS} for size in fleets},
    }
    typer.echo(json.dumps(answer) if as_json else _as_text(answer))


def _as_text(answer: dict[str, Any]) -> str:
    drain = answer["drainSeconds"]
    lines = [
        f"replicas needed: {answer['replicas']}\n\nWith {answer['withReplicas']}:",
        f"  utilisation by arrivals  {answer['utilization']:.0%}",
        f"  a new message waits      {show(answer['waitSeconds'])}",
        f"  the backlog is gone in   {'never' if drain is None else show(drain)}",
        "\nWaiting and work together, in multiples of the work, with random arrivals and job lengths:",
        f"  {'utilisation':<16}" + "".join(f"{each:>6}%" for each in UTILIZATIONS),
    ]
    for size, row in answer["slowdown"].items():
        label = f"{size} workers" if size > 1 else "1 worker"
        lines.append(f"  {label:<16}" + "".join(f"{figure(times):>7}" for times in row.values()))
    return "\n".join(lines)
