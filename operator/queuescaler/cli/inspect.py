import asyncio
import json
from contextlib import aclosing
from dataclasses import replace
from typing import Annotated

import typer

from queuescaler.resource.durations import show
from queuescaler.scaling.sample import Reading, UnmeasurableError


def inspect(
    url: Annotated[str, typer.Argument(help="redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], or rediss://...")],
    stream: Annotated[str, typer.Argument(help="The stream's key.")],
    group: Annotated[str, typer.Argument(help="The workers' consumer group.")],
    cluster: Annotated[bool, typer.Option("--cluster", help="The URL is a seed node of a Redis Cluster.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Take one reading of a stream. The exit status is 1 if it can't be measured.

    \b
    Example:
      queuescaler inspect redis://localhost:6379 emails workers
    """
    try:
        reading = asyncio.run(_read(url, stream, group, cluster))
    except UnmeasurableError as error:
        if as_json:
            typer.echo(json.dumps({"problem": error.problem, "message": str(error)}))
        else:
            typer.echo(f"{error.problem}: {error}", err=True)
        raise typer.Exit(1) from None
    typer.echo(_as_json(reading) if as_json else _as_text(reading))


async def _read(url: str, stream: str, group: str, cluster: bool) -> Reading:
    from queuescaler.queues.redis.connections import Connections
    from queuescaler.queues.redis.endpoint import Endpoint, parse_url
    from queuescaler.queues.sampler import Sampler
    from queuescaler.queues.streams.reader import StreamsReader

    async def locate() -> Endpoint:
        return replace(parse_url(url), cluster=cluster)

    async with aclosing(Sampler(Connections(), locate, StreamsReader.of_one(stream, group))) as sampler:
        return await sampler.read_settled()


def _as_json(reading: Reading) -> str:
    return json.dumps(
        {
            "waiting": reading.waiting,
            "inFlight": reading.in_flight,
            "oldestAgeSeconds": None if reading.oldest_age is None else round(reading.oldest_age, 3),
            "estimated": reading.estimated,
            "arrived": reading.arrived,
            "completed": reading.completed,
        }
    )


def _as_text(reading: Reading) -> str:
    no_age = "unknown: the ids are not times" if reading.waiting else "-"
    rows = {
        "waiting": f"about {reading.waiting}" if reading.estimated else reading.waiting,
        "in flight": reading.in_flight,
        "oldest": no_age if reading.oldest_age is None else show(reading.oldest_age),
        "arrived": reading.arrived,
        "completed": reading.completed,
    }
    return "\n".join(f"{name:<11}{value}" for name, value in rows.items())
