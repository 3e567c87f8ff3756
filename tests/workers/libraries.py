"""Real worker libraries as real processes, with the manifests of docs/workers.md."""

import asyncio
import re
import sys
import time
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import yaml

from queuescaler.cli.inputs.environment import sampler_for
from queuescaler.local import Pool, WorkerProcess
from queuescaler.resource.spec import parse_spec
from queuescaler.runtime.loop import Loop
from queuescaler.scaling.decision import Estimates
from tests.support.waiting import eventually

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
    idle_grace: float = GRACE  # for a worker that has nothing left to do

    def with_flags(self, flags):
        return self._replace(command=f"{self.command} {flags}")


# Stock taskiq goes on reading after SIGTERM while it is idle, so it would be killed after any grace period.
TASKIQ = Library("taskiq", "taskiq worker with_taskiq:broker --log-level WARNING", job=5, rate=40, idle_grace=0)
DOCKET = Library("docket", "docket worker --tasks with_docket:tasks --logging-level WARNING", job=1, rate=10)
FASTSTREAM = Library("faststream", "with_faststream work", job=0.25, rate=4)


class Run:
    def __init__(self, server, library, producer):
        self.client, self.library, self.reports, self._producer = server.client, library, [], producer
        self.sent, self.capacity = 0, None
        self.command = [sys.executable, "-m", *library.command.split()]

    @asynccontextmanager
    async def one_worker(self, grace=GRACE):
        worker = WorkerProcess("alone", self.command, grace)
        try:
            yield
        finally:
            worker.stop()
            await worker.task

    def sampling(self):
        return aclosing(sampler_for(parse_spec(MANIFESTS[self.library.name]).redis))

    @asynccontextmanager
    async def scaled(self, grace=GRACE, **spec_changes):
        """Hands a new fleet to a loop that knows nothing yet."""
        name = self.library.name
        spec = parse_spec(MANIFESTS[name] | spec_changes)
        async with self.sampling() as sampler, aclosing(Pool(name, self.command, grace, self.reports.append)) as pool:
            loop = asyncio.create_task(Loop(name, spec, sampler, pool, Estimates()).run())
            try:
                await eventually(lambda: self.reports, "the first decision")
                yield
            finally:
                self.print_history()
                loop.cancel()
                for worker in pool._workers:
                    worker.stop(self.library.idle_grace)

    def send(self, count, job=None):
        self._producer.stdin.write(f"{count} {job or self.library.job}\n".encode())
        self.sent += count

    async def offer(self, pods_worth, seconds, job=None):
        """An even load."""
        began, before = time.monotonic(), self.sent
        while (elapsed := time.monotonic() - began) < seconds:
            self.send(round(pods_worth * self.library.rate * elapsed) - (self.sent - before), job)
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

    def readers(self):
        return sum("xreadgroup" in each["cmd"] for each in self.client.client_list())

    def pending(self):
        streams = self.client.scan_iter(_type="stream")
        return sum(group["pending"] for stream in streams for group in self.client.xinfo_groups(stream))

    def print_history(self):
        for report in self.reports:
            print(str(report.sample.queue)[:50], report.decision.message)

    @property
    def most_replicas(self):
        return max(report.decision.replicas for report in self.reports)

    @property
    def last(self):
        return self.reports[-1].decision
