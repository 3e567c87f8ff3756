import asyncio
import json
import shutil
import textwrap
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from queuescaler.cli.common import fail
from queuescaler.resource.durations import show
from queuescaler.runtime.hindsight import age
from queuescaler.runtime.text import printable

if TYPE_CHECKING:  # the Kubernetes client is slow to import, and the other commands don't need it
    from queuescaler.kube.queries.fleet import Standing

HEADER = "NAME", "STATE", "ON TIME", "TARGET", "POD USE", "LAST LATE"
MAX_WIDTH, GAP, INDENT = 120, "  ", "    "
DAY = 86_400


def report(
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="By default, the context's.")] = None,
    everywhere: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Every namespace.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON array.")] = False,
    context: Annotated[str | None, typer.Option(help="A context in your kubeconfig, or in KUBECONFIG.")] = None,
) -> None:
    """List the QueueScalers in the cluster, worst first, each with the change that would help most.

    \b
    Example:
      kubectl queuescaler report -A
    """
    from queuescaler.kube.client.api import ApiError, connect, default_namespace
    from queuescaler.kube.queries.fleet import standings

    async def ask() -> list["Standing"]:
        async with connect(context) as api:
            return await standings(api, None if everywhere else namespace or default_namespace(context), now)

    now = datetime.now(UTC)
    try:
        rows = asyncio.run(ask())
    except ApiError as error:
        fail(printable(str(error)))
    if as_json:
        typer.echo(json.dumps([_as_object(row) for row in rows], indent=2))
    elif rows:
        width = min(MAX_WIDTH, shutil.get_terminal_size((MAX_WIDTH, 0)).columns)
        typer.echo("\n".join(table(rows, now, width, with_namespace=everywhere)))
    else:
        typer.echo("No QueueScalers found." + ("" if everywhere else " -A looks in every namespace."), err=True)


def table(rows: list["Standing"], now: datetime, width: int, *, with_namespace: bool) -> Iterator[str]:
    cells = [HEADER, *(_cells(row, now, with_namespace=with_namespace) for row in rows)]
    name_width, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    name_width = max(len(HEADER[0]), min(name_width, width - sum(each + len(GAP) for each in widths)))
    for (name, *rest), advice in zip(cells, (None, *(row.advice for row in rows)), strict=True):
        if len(name) > name_width:  # cut short, it would be no use to copy
            yield name
            name = ""
        yield GAP.join((name.ljust(name_width), *map(str.ljust, rest, widths))).rstrip()
        if advice:
            text = printable(advice.message)
            yield from textwrap.wrap(
                text, width, initial_indent=INDENT, subsequent_indent=INDENT, break_on_hyphens=False
            )


def _cells(row: "Standing", now: datetime, *, with_namespace: bool) -> tuple[str, ...]:
    percents = ("?" if each is None else f"{each:g}%" for each in (row.on_time_percent, row.on_time_target))
    use, last = "?" if row.pod_use_percent is None else f"{row.pod_use_percent:.0f}%", "-"
    if episode := row.last_episode:
        seconds = age(episode.until, now)
        ago = f"{seconds // DAY:.0f}d" if seconds >= 2 * DAY else show(seconds)
        last = f"{ago} ago, {episode.reason}"
    name = str(row.key) if with_namespace else row.key.name
    return tuple(map(printable, (name, ",".join(row.marks) or "ok", *percents, use, last)))


def _as_object(row: "Standing") -> dict[str, object]:
    advice, episode = row.advice, row.last_episode
    return {
        **row.key._asdict(),
        "state": row.marks,
        "onTimePercent": row.on_time_percent,
        "onTimeTarget": row.on_time_target,
        "podUsePercent": row.pod_use_percent,
        "lastEpisode": episode and episode.model_dump(by_alias=True, exclude_none=True),
        "advice": advice and {"reason": advice.reason, "message": advice.message, "spec": advice.spec or None},
    }
