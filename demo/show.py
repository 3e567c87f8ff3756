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

from queuescaler.queues.redis.connections import Connections
from queuescaler.queues.redis.endpoint import Endpoint, parse_url
from queuescaler.queues.sampler import Sampler
from queuescaler.queues.streams.reader import StreamsReader
from queuescaler.resource.durations import show

STREAM, GROUP = "emails", "workers"
JOB_SECONDS = 0.2
ROW = "{:>6} {:>7} {:>8} {:>7} {:>10} {:>8}  {:<14}{}"
EVERY = 3  # seconds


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
    started = time.monotonic()
    print("Load: " + ", then ".join(f"{phase.rate:g}/s for {show(phase.seconds)}" for phase in phases))
    print(ROW.format("TIME", "SENT/S", "WAITING", "OLDEST", "PER POD/S", "DESIRED", "REASON", "READY"))
    pods: list[int] = []
    try:
        async with aclosing(Sampler(Connections(), locate, StreamsReader.of_one(STREAM, GROUP))) as sampler:
            queue = await sampler.read()
            while load.returncode is None or queue.waiting or queue.in_flight:
                await asyncio.sleep(EVERY - (time.monotonic() - started) % EVERY)
                workers, queue, elapsed = await look(), await sampler.read(), time.monotonic() - started
                pods.append(workers.ready)
                rate = f"{workers.service_rate:.1f}" if workers.service_rate else "?"
                load_cells = (
                    show(round(elapsed)),
                    _rate_at(phases, elapsed),
                    queue.waiting,
                    show(round(queue.oldest_age or 0)),
                )
                print(ROW.format(*load_cells, rate, workers.desired, workers.reason, "█" * workers.ready), flush=True)
    finally:
        if load.returncode is None:
            load.kill()
        await load.wait()
    print(summary(url, pods, drain_time))


def _rate_at(phases: list[Phase], elapsed: float) -> float:
    for phase in phases:
        if (elapsed := elapsed - phase.seconds) < 0:
            return phase.rate
    return 0


def summary(url: str, pods: list[int], drain_time: float) -> str:
    with redis.Redis.from_url(url) as client:
        notes: Any = client.lrange(f"{STREAM}:done", 0, -1)
        stream: Any = client.xinfo_stream(STREAM)
    sent = stream["entries-added"]  # not its length, since the workers trim what they have finished
    waits = [json.loads(note)["waited"] for note in notes]
    return (
        f"\n{len(waits)} of {sent} messages were processed. {sum(wait > drain_time for wait in waits)} waited longer "
        f"than the drainTime of {show(drain_time)}; the longest wait was {show(max(waits))}.\n"
        f"Workers went from {pods[0]} to {max(pods)} and back to {pods[-1]}, {fmean(pods):.1f} on average."
    )
