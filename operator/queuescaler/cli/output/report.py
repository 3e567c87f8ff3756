"""The table of `queuescaler report`, and its JSON."""

import textwrap
from collections.abc import Iterator
from datetime import datetime

from queuescaler.kube.plugin.standings import Standing
from queuescaler.resource.durations import show
from queuescaler.runtime.hindsight import age
from queuescaler.runtime.text import printable

HEADER = "NAME", "STATE", "ON TIME", "TARGET", "POD USE", "LAST LATE"
GAP, INDENT = "  ", "    "
DAY = 86_400


def table(rows: list[Standing], now: datetime, width: int, *, with_namespace: bool) -> Iterator[str]:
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


def _cells(row: Standing, now: datetime, *, with_namespace: bool) -> tuple[str, ...]:
    percents = ("?" if each is None else f"{each:g}%" for each in (row.on_time_percent, row.on_time_target))
    use, last = "?" if row.pod_use_percent is None else f"{row.pod_use_percent:.0f}%", "-"
    if episode := row.last_episode:
        seconds = age(episode.until, now)
        ago = f"{seconds // DAY:.0f}d" if seconds >= 2 * DAY else show(seconds)
        last = f"{ago} ago, {episode.reason}"
    name = str(row.key) if with_namespace else row.key.name
    return tuple(map(printable, (name, ",".join(row.marks) or "ok", *percents, use, last)))


def as_object(row: Standing) -> dict[str, object]:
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
