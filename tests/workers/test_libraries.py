"""Real worker libraries as real processes, under the real loop, with the manifests of docs/workers.md."""

import asyncio
import json
import re
import sys
import time
from contextlib import AsyncExitStack, aclosing
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from queuescaler.cli.environment import URL_VARIABLE, sampler_for
from queuescaler.local.pool import Pool
from queuescaler.local.worker import Worker
from queuescaler.resource.spec import parse_spec
from queuescaler.runtime.loop import Loop
from queuescaler.scaling.decision import Estimates, Trouble
from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually

pytestmark = pytest.mark.realtime

APPS = Path(__file__).with_name("apps")
PAGE = Path(__file__).parents[2] / "docs/workers.md"
MANIFESTS = {
    manifest["metadata"]["name"]: manifest["spec"]
    for manifest in map(yaml.safe_load, re.findall(r"```yaml\n(apiVersion.*?)```", PAGE.read_text(), re.DOTALL))
}
GRACE = 30


class Library(NamedTuple):
    name: str
    command: str
    job: float  # seconds
    rate: float  # roughly, for sizing the load


TASKIQ = Library("taskiq", "taskiq worker with_taskiq:broker --log-level WARNING", job=5, rate=40)
DOCKET = Library("docket", "docket worker --tasks with_docket:tasks --logging-level WARNING", job=1, rate=10)
FASTSTREAM = Library("faststream", "with_faststream work", job=0.25, rate=4)


class Run:
    def __init__(self, server, library, producer):
        self.client, self.library, self.reports, self._producer = server.client, library, [], producer
        self.sent, self.capacity = 0, None

    def send(self, count):
        self._producer.stdin.write(f"{count} {self.library.job}\n".encode())
        self.sent += count

    async def offer(self, pods_worth, seconds):
        """An even load."""
        began, before = time.monotonic(), self.sent
        while (elapsed := time.monotonic() - began) < seconds:
            self.send(round(pods_worth * self.library.rate * elapsed) - (self.sent - before))
            await asyncio.sleep(0.1)

    async def finish(self):
        """Returns when each job ended, and how long each had waited."""
        await eventually(lambda: self.client.llen("done") >= self.sent, "every job")
        notes = [map(float, note.split()) for note in self.client.lrange("done", 0, -1)]
        self.client.delete("done")
        self.sent = 0
        return zip(*notes, strict=True)

    async def measure_capacity(self):
        """One worker's, on a backlog. Jobs end in waves, so the 10 s that count begin and end between two."""
        self.send(round((10 + 2 * self.library.job + 2) * self.library.rate))
        ends, _ = await self.finish()
        begin = ends[0] + self.library.job / 2
        return sum(begin <= end < begin + 10 for end in ends) / 10

    def has_a_reader(self):
        return any("xreadgroup" in each["cmd"] for each in self.client.client_list())

    def print_history(self):
        for report in self.reports:
            print(str(report.sample.queue)[:50], report.decision.message)

    @property
    def most_replicas(self):
        return max(report.decision.replicas for report in self.reports)

    @property
    def last(self):
        return self.reports[-1].decision


@pytest.fixture
async def start(monkeypatch):
    async def start(library, **stream_options):
        """Measures one worker by itself, and then hands a new fleet to a loop that knows nothing yet."""
        server = stack.enter_context(RedisServer())
        monkeypatch.setenv("PYTHONPATH", str(APPS))
        monkeypatch.setenv("STREAM_OPTIONS", json.dumps(stream_options))
        for variable in ("REDIS_URL", "DOCKET_URL", URL_VARIABLE):
            monkeypatch.setenv(variable, server.url)
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
        producer = await asyncio.create_subprocess_exec(sys.executable, "-m", f"with_{library.name}", **pipes)
        stack.push_async_callback(producer.wait)
        stack.callback(producer.kill)
        assert await producer.stdout.readline() == b"ready\n"
        run, spec = Run(server, library, producer), parse_spec(MANIFESTS[library.name])
        command = [sys.executable, "-m", *library.command.split()]

        alone = Worker("alone", command, GRACE)
        try:
            await eventually(run.has_a_reader, "a worker")
            run.capacity = await run.measure_capacity()
        finally:
            alone.stop()
            await alone.task

        sampler = await stack.enter_async_context(aclosing(sampler_for(spec.redis)))
        pool = await stack.enter_async_context(aclosing(Pool(library.name, command, GRACE, run.reports.append)))
        stack.callback(asyncio.create_task(Loop(library.name, spec, sampler, pool, Estimates()).run()).cancel)
        stack.callback(run.print_history)
        await eventually(lambda: run.reports and run.has_a_reader(), "the first worker")
        return run

    async with AsyncExitStack() as stack:
        yield start


@pytest.mark.parametrize(
    ("library", "options"),
    [
        pytest.param(TASKIQ, {}, id="taskiq"),
        pytest.param(DOCKET, {}, id="docket"),
        pytest.param(FASTSTREAM, {}, id="faststream"),
        pytest.param(FASTSTREAM, {"max_records": 1, "consumer": "shared"}, id="one consumer name for all"),
        pytest.param(FASTSTREAM, {"max_records": 1, "no_ack": True}, id="noack"),
    ],
)
async def test_the_rate_is_learned_a_burst_drains_on_time_and_the_replicas_come_down(start, library, options):
    run = await start(library, **options)

    await run.offer(pods_worth=3.5, seconds=70)  # the last would wait three minutes for one worker
    learned = run.last.estimates.service_rate
    _, waits = await run.finish()

    print(f"RESULT {library.name} {options}: capacity={run.capacity:.1f} {learned=:.1f} longest wait={max(waits):.0f}")
    print(f"RESULT most replicas={run.most_replicas}")
    assert learned == pytest.approx(run.capacity, rel=0.2)
    assert max(waits) < run.reports[-1].spec.drain_time
    await eventually(lambda: run.reports[-1].sample.fleet.replicas == 1, "the replicas to come down")


async def test_a_worker_that_reads_the_whole_backlog_is_named_with_the_setting_to_change(start):
    run = await start(FASTSTREAM)

    run.send(1000)
    await eventually(lambda: run.last.alarm and run.last.alarm.trouble is Trouble.SCALING_INEFFECTIVE, "the alarm")

    assert "max_records" in run.last.alarm.message
    assert run.most_replicas < 10
