import json
import math
from typing import Annotated

import typer

from queuescaler.cli.common import duration, fail
from queuescaler.scaling.formula import pods_at_utilization, pods_to_drain, whole_pods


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
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Work out the replicas for given rates, by the formula alone.

    \b
    Example:
      queuescaler plan --arrival-rate 200 --service-rate 50 --backlog 180000 --drain-time 30m
    """
    if backlog and drain_time is None:
        fail("--backlog needs --drain-time")
    replicas = max(
        whole_pods(pods_to_drain(arrival_rate, service_rate, backlog, drain_time or math.inf)),
        whole_pods(pods_at_utilization(arrival_rate, service_rate, target_utilization)),
    )
    typer.echo(json.dumps({"replicas": replicas}) if as_json else f"replicas: {replicas}")
