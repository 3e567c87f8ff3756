import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated

import typer

from queuescaler.backpressure.dead_letters import DeadLetters, Letter, Redelivery
from queuescaler.backpressure.link import REDIS_FAILURES, Link, is_permanent
from queuescaler.cli.common import fail
from queuescaler.queues.redis.connections import Server
from queuescaler.queues.redis.endpoint import parse_url
from queuescaler.queues.redis.errors import explain
from queuescaler.queues.streams.entries import EntryId
from queuescaler.runtime.text import printable
from queuescaler.scaling.sample import UnmeasurableError

Url = Annotated[str, typer.Argument(help="redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], or rediss://...")]
Stream = Annotated[str, typer.Argument(help="The stream that the workers read, and not that of its dead letters.")]
Group = Annotated[str | None, typer.Option(help="Only what this consumer group gave up on.")]
Ids = Annotated[list[str] | None, typer.Option("--id", help="Only this letter, by either of its ids. Repeatable.")]
Cluster = Annotated[bool, typer.Option("--cluster", help="The URL is a seed node of a Redis Cluster.")]

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)


@app.callback()
def dead_letters() -> None:
    """Show or send back what the library's Worker gave up on.

    \b
    Example:
      queuescaler dead-letters list redis://localhost:6379 emails
    """


@app.command("list")
def list_letters(
    url: Url,
    stream: Stream,
    group: Group = None,
    ids: Ids = None,
    cluster: Cluster = False,
    as_json: Annotated[bool, typer.Option("--json", help="One object a line, with the message's fields.")] = False,
) -> None:
    """Show the dead letters of a stream, oldest first.

    \b
    Example:
      queuescaler dead-letters list redis://localhost:6379 emails
    """

    async def show(store: DeadLetters) -> None:
        count = 0
        async for letter in _chosen(store, group, ids):
            count += 1
            typer.echo(_as_json(letter) if as_json else _as_text(letter))
        typer.echo(f"{count} in {store.key}", err=True)

    _with_store(url, stream, cluster, show)


@app.command()
def retry(url: Url, stream: Stream, group: Group = None, ids: Ids = None, cluster: Cluster = False) -> None:
    """Send dead letters back to the group that gave up on them. It is safe to interrupt, and to run again.

    A letter that can't go to that group alone stays, and the exit status is then 1.

    \b
    Example:
      queuescaler dead-letters retry redis://localhost:6379 emails
    """
    results: Counter[Redelivery] = Counter()

    async def send_back(store: DeadLetters) -> None:
        async for letter in _chosen(store, group, ids):
            results[result := await store.retry(letter)] += 1
            if result.refused:
                typer.echo(f"{letter.id.decode()} stays: {result.value}", err=True)

    try:
        _with_store(url, stream, cluster, send_back)
    finally:
        typer.echo(f"Sent back {results[Redelivery.SENT_BACK]}.")
    if any(result.refused for result in results):
        raise typer.Exit(1)


def _with_store(url: str, stream: str, cluster: bool, use: Callable[[DeadLetters], Awaitable[None]]) -> None:
    async def connect_and_use() -> None:
        server = Server(replace(parse_url(url), cluster=cluster))
        try:
            client = await server.primary()
            store = DeadLetters(Link(client), stream)
            if not await client.exists(stream, store.key):
                fail(f"there is no stream {stream!r}, and it has no dead letters")
            await use(store)
        finally:
            await server.close()

    try:
        asyncio.run(connect_and_use())
    except UnmeasurableError as error:
        fail(str(error))
    except REDIS_FAILURES as error:
        refused = is_permanent(error) or "maxmemory" in str(error)
        fail(f"Redis refused: {_text(str(error).encode())}" if refused else str(explain(error, "EVALSHA")))


async def _chosen(store: DeadLetters, group: str | None, ids: list[str] | None) -> AsyncIterator[Letter]:
    missing = set(ids or ())
    async for letter in store.letters():
        own = {_text(letter.id), _text(letter.original_id)}
        if (group is None or letter.group == group.encode()) and (not ids or own.intersection(ids)):
            missing -= own
            yield letter
    if missing:
        fail(f"there is no such dead letter: {', '.join(map(repr, sorted(missing)))}")


def _as_text(letter: Letter) -> str:
    when = datetime.fromtimestamp(EntryId.parse(letter.id).milliseconds // 1000, UTC)
    about = f"was {_text(letter.original_id)}  group {_text(letter.group)}  attempts {_text(letter.attempts)}"
    return f"{letter.id.decode()}  {when:%Y-%m-%dT%H:%M:%SZ}  {about}  {_text(letter.error)}"


def _as_json(letter: Letter) -> str:
    def decoded(value: bytes) -> str:
        return value.decode(errors="backslashreplace")

    return json.dumps(
        {
            "id": decoded(letter.id),
            "originalId": decoded(letter.original_id),
            "group": decoded(letter.group),
            "attempts": int(letter.attempts) if letter.attempts.isdigit() else None,
            "error": decoded(letter.error),
            "fields": {decoded(name): decoded(value) for name, value in letter.fields.items()},
        }
    )


def _text(value: bytes) -> str:
    return printable(value.decode(errors="backslashreplace"))
