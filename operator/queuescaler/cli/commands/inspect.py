import asyncio
import json
from contextlib import aclosing
from dataclasses import replace
from enum import StrEnum
from typing import Annotated

import typer
from pydantic import ValidationError

from queuescaler.cli.common import Cluster, RedisUrl, fail, problems_in
from queuescaler.resource.durations import show
from queuescaler.resource.spec import Redis
from queuescaler.scaling.sample import Reading, UnmeasurableError


class Library(StrEnum):
    BULLMQ = "bullmq"
    CELERY = "celery"
    RQ = "rq"


_PREFIX_FIELDS = {Library.BULLMQ: "prefix", Library.CELERY: "globalKeyPrefix", Library.RQ: "keyPrefix"}


def inspect(
    url: RedisUrl,
    stream: Annotated[str, typer.Argument(help="The stream's key, or with --library the queue's name.")],
    group: Annotated[str | None, typer.Argument(help="The workers' consumer group. Only a stream has one.")] = None,
    library: Annotated[Library | None, typer.Option(help="Read this job library's queue.")] = None,
    prefix: Annotated[str | None, typer.Option(help="The library's key prefix, if it is not the default.")] = None,
    cluster: Cluster = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Take one reading of a queue. The exit status is 1 if it can't be measured.

    \b
    Example:
      queuescaler inspect redis://localhost:6379 emails workers
      queuescaler inspect redis://localhost:6379 default --library rq
    """
    if (group is None) == (library is None):
        fail("give either a GROUP, for a stream, or --library")
    if prefix is not None and library is None:
        fail("--prefix goes with --library")
    queues: dict[str, object] = {"streams": [{"name": stream}], "group": group}
    if library:
        options = {} if prefix is None else {_PREFIX_FIELDS[library]: prefix}
        queues = {library: {"queues": [{"name": stream}], **options}}
    try:
        reading = asyncio.run(_read(url, Redis.model_validate(queues | {"cluster": cluster})))
    except ValidationError as error:
        fail("; ".join(problems_in(error)))
    except UnmeasurableError as error:
        if as_json:
            typer.echo(json.dumps({"problem": error.problem, "message": str(error)}))
        else:
            typer.echo(f"{error.problem}: {error}", err=True)
        raise typer.Exit(1) from None
    typer.echo(_as_json(reading) if as_json else _as_text(reading))


async def _read(url: str, redis: Redis) -> Reading:
    from queuescaler.queues.readers import reader_for
    from queuescaler.queues.redis.connections import Connections
    from queuescaler.queues.redis.endpoint import Endpoint, parse_url
    from queuescaler.queues.sampler import Sampler

    async def locate() -> Endpoint:
        return replace(parse_url(url), cluster=redis.cluster)

    async with aclosing(Sampler(Connections(), locate, reader_for(redis))) as sampler:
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
            **({"remarks": [remark.message for remark in reading.remarks]} if reading.remarks else {}),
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
    lines = (*rows.items(), *(("note", remark.message) for remark in reading.remarks))
    return "\n".join(f"{name:<11}{value}" for name, value in lines)
