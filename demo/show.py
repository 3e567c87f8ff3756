"""Plays the demo's load, and shows the queue and the replicas as they move."""

import asyncio
import json
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import redis
from rich.console import Console
from rich.live import Live
from rich.table import Table

from queuescaler.durations import show
from queuescaler.streams.connections import Connections
from queuescaler.streams.endpoint import Endpoint, parse_url
from queuescaler.streams.sampler import Sampler

STREAM, GROUP = "emails", "workers"
JOB_SECONDS = 0.2
COLUMNS = ("time", "sent/s", "waiting", "oldest", "per pod/s", "ready", "desired", "reason", "pods")
ROWS_SHOWN = 20


class Phase(NamedTuple):
    rate: float
    seconds: float


class Workers(NamedTuple):
    ready: int
    desired: int
    service_rate: float | None
    reason: str


async def play(url: str, phases: list[Phase], drain_time: float, look: Callable[[], Awaitable[Workers]]) -> None:
    async def locate() -> Endpoint:
        return parse_url(url)

    plan = [f"{phase.rate}:{phase.seconds}" for phase in phases]
    script = str(Path(__file__).with_name("load.py"))
    load = await asyncio.create_subprocess_exec(sys.executable, script, url, STREAM, str(JOB_SECONDS), *plan)
    console, started = Console(), time.monotonic()
    console.print("Load: " + ", then ".join(f"{phase.rate:g}/s for {show(phase.seconds)}" for phase in phases))
    rows: list[list[str]] = []
    pods: list[int] = []
    try:
        async with aclosing(Sampler(Connections(), locate, [(STREAM, GROUP)])) as sampler:
            with Live(console=console, auto_refresh=False) as live:
                while True:
                    workers, queue, elapsed = await look(), await sampler.read(), time.monotonic() - started
                    pods.append(workers.ready)
                    rate = f"{workers.service_rate:.1f}" if workers.service_rate else "?"
                    cells = [show(round(elapsed)), f"{_rate_at(phases, elapsed):g}", queue.waiting]
                    cells += [show(round(queue.oldest_age or 0)), rate, workers.ready, workers.desired, workers.reason]
                    rows.append([*map(str, cells), "█" * workers.ready])
                    live.update(_table(rows[-ROWS_SHOWN:] if console.is_terminal else rows), refresh=True)
                    if load.returncode is not None and not queue.waiting and not queue.in_flight:
                        break
                    await asyncio.sleep(3 - (time.monotonic() - started) % 3)
    finally:
        if load.returncode is None:
            load.kill()
        await load.wait()
    console.print(_summary(url, pods, drain_time))


def _rate_at(phases: list[Phase], elapsed: float) -> float:
    for phase in phases:
        if (elapsed := elapsed - phase.seconds) < 0:
            return phase.rate
    return 0


def _table(rows: list[list[str]]) -> Table:
    table = Table(*COLUMNS, box=None)
    for row in rows:
        table.add_row(*row)
    return table


def _summary(url: str, pods: list[int], drain_time: float) -> str:
    with redis.Redis.from_url(url) as client:
        notes: Any = client.lrange(f"{STREAM}:done", 0, -1)
        sent = client.xlen(STREAM)
    waits = [json.loads(note)["waited"] for note in notes]
    return (
        f"\n{len(waits)} of {sent} messages were processed. {sum(wait > drain_time for wait in waits)} waited longer "
        f"than the drainTime of {show(drain_time)}; the longest wait was {show(max(waits))}.\n"
        f"Workers went from {pods[0]} to {max(pods)} and back to {pods[-1]}, {fmean(pods):.1f} on average."
    )
