"""A job library's real workers and producer, with the manifest and the Redis user of its page in docs/."""

import asyncio
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import yaml

from queuescaler.cli.inputs.environment import sampler_for
from queuescaler.local import Pool, WorkerProcess
from queuescaler.resource.spec import parse_spec
from queuescaler.runtime.loop import Loop
from queuescaler.scaling.decision import Estimates
from queuescaler.scaling.sample import Reading, UnmeasurableError
from tests.support.waiting import eventually

HERE = Path(__file__).parent
DOCS = HERE.parents[1] / "docs"
DRAIN_TIME = 30
GRACE = 5
PATIENCE = 90  # seconds, only for failing
STILL_READINGS = 5  # a second apart, so they span two of Celery's heartbeats
STILL_DECISIONS = 3
# A worker has a session of its own, so it would outlive a test run that is killed.
DIES_WITH_US = ("setpriv", "--pdeathsig", "KILL") if shutil.which("setpriv") else ()


class Library(NamedTuple):
    """Both programs get REDIS_URL.

    The producer prints "ready", and then reads lines "COUNT SECONDS DELAY QUEUE RANK". A job pushes "UNIX_TIME WAITED"
    to the list `started`, sleeps SECONDS, and pushes the same to `done`. WAITED counts from when the job was due.
    RANK is "plain", or "high" or "low" for the library's own kind of priority within one queue.
    """

    name: str
    worker: Sequence[str]  # it reads the first queue
    producer: Sequence[str]
    job: float  # seconds
    slots: int  # jobs at once in one worker
    queues: tuple[str, str]
    fill: Callable  # (client, count): puts that many waiting jobs in the first queue, quickly
    prepare: Callable | None = None  # installs what is needed, and returns more environment variables
    worker_for_delayed: Sequence[str] | None = None
    worker_for_two_queues: Sequence[str] | None = None

    @property
    def rate(self):
        """One worker's jobs a second."""
        return self.slots / self.job

    @property
    def page(self):
        return (DOCS / f"{self.name}.md").read_text()

    def manifest(self):
        blocks = re.findall(r"```yaml\n(.*?)```", self.page, re.DOTALL)
        documents = (document for block in blocks for document in yaml.safe_load_all(block))
        return next(document for document in documents if document["kind"] == "QueueScaler")

    def spec(self, queues=None, **changes):
        """The page's first manifest, with times that suit a test."""
        fields = self.manifest()["spec"]
        options = fields["redis"][self.name]
        options["queues"] = [{"name": name} for name in queues or (queue["name"] for queue in options["queues"])]
        return parse_spec(fields | {"drainTime": f"{DRAIN_TIME}s", "minReplicas": 1} | changes)

    def create_user(self, server):
        """Types the page's line into redis-cli, as its readers would. Returns that user's URL."""
        line = re.search(r"^ACL SETUSER (\S+) .*?>(\S+).*", self.page, re.MULTILINE)
        command = ["redis-cli", "-h", "127.0.0.1", "-p", str(server.port)]
        assert subprocess.run(command, input=line[0], capture_output=True, text=True, check=True).stdout == "OK\n"
        return server.url.replace("//", f"//{line[1]}:{line[2]}@")


def all_libraries():
    folders = sorted(path.parent.name for path in HERE.glob("with_*/library.py"))
    return [import_module(f"tests.libraries.{folder}.library").LIBRARY for folder in folders]


class Run:
    def __init__(self, server, library, producer):
        self.server, self.client, self.library, self._producer = server, server.client, library, producer
        self.sent, self.reports, self.readings = 0, [], []
        self.between_samples = asyncio.Lock()
        self._loop = self._turning = self._sampler = self._pool = None

    def send(self, count, job=None, delay=0, queue=None, rank="plain"):
        if count:
            line = f"{count} {job or self.library.job} {delay} {queue or self.library.queues[0]} {rank}\n"
            self._producer.stdin.write(line.encode())
            self.sent += count

    async def offer(self, workers_worth, seconds):
        """An even load."""
        began, before = time.monotonic(), self.sent
        while (elapsed := time.monotonic() - began) < seconds:
            self.send(round(workers_worth * self.library.rate * elapsed) - (self.sent - before))
            await asyncio.sleep(0.1)

    @property
    def started(self):
        return self.client.llen("started")

    @property
    def done(self):
        return self.client.llen("done")

    @property
    def waits(self):
        return [float(note.split()[1]) for note in self.client.lrange("started", 0, -1)]

    async def until(self, check, what):
        return await eventually(check, what, timeout=PATIENCE, every=0.2)

    async def finish(self):
        await self.until(lambda: self.done >= self.sent, "every job")

    @asynccontextmanager
    async def workers(self, count, command=None):
        """A fixed fleet, which is killed at the end."""
        fleet = [WorkerProcess(f"fixed-{place}", self._command(command), grace=0) for place in range(count)]
        try:
            yield
        finally:
            for worker in fleet:
                worker.stop()
            await asyncio.gather(*(worker.task for worker in fleet))

    @asynccontextmanager
    async def sampled(self, queues=None):
        """Adds to `readings` every second."""

        async def sample(sampler):
            while True:
                with suppress(UnmeasurableError):  # until the library has made its keys
                    self.readings.append(await sampler.read())
                    break
                await asyncio.sleep(1)
            while True:
                await asyncio.sleep(1)
                async with self.between_samples:
                    self.readings.append(await sampler.read())

        async with aclosing(sampler_for(self.library.spec(queues).redis)) as sampler, asyncio.TaskGroup() as tasks:
            sampling = tasks.create_task(sample(sampler))
            yield
            sampling.cancel()

    async def still_reading(self):
        """The next reading whose counts have stopped moving, whatever they are."""
        first = len(self.readings)

        def is_still():
            latest = self.readings[first:][-STILL_READINGS:]
            counts = {(each.arrived, each.completed, each.waiting, each.in_flight) for each in latest}
            return len(latest) == STILL_READINGS and len(counts) == 1

        await self.until(is_still, "the counts to stop moving")
        return self.readings[-1]

    async def still_totals(self):
        """The account, once no more messages are being added to it."""
        first = len(self.reports)

        def is_still():
            latest = [report.decision.account.totals[:3] for report in self.reports[first:][-STILL_DECISIONS:]]
            return len(latest) == STILL_DECISIONS and len(set(latest)) == 1

        await self.until(is_still, "the account to stop moving")
        return self.last.account.totals

    @asynccontextmanager
    async def scaled(self, command=None, grace=GRACE, **changes):
        """Hands a new fleet to a loop that knows nothing yet."""
        spec = self.library.spec(**changes)
        async with (
            aclosing(sampler_for(spec.redis, may_sleep=not spec.min_replicas)) as self._sampler,
            aclosing(Pool(self.library.name, self._command(command), grace, self._note)) as self._pool,
        ):
            self._start_loop(spec, Estimates())
            try:
                await self.until(lambda: self.reports, "the first decision")
                yield
            finally:
                await self._stop_loop()
                for report in self.reports:
                    queue = str(report.sample.queue)[:100]
                    print(f"{report.sample.time - self.reports[0].sample.time:.0f}s", queue, report.decision.message)

    async def edit(self, **changes):
        """A new spec for the same fleet."""
        await self._stop_loop()
        self._start_loop(self.library.spec(**changes), self._loop.state)

    @property
    def last(self):
        return self.reports[-1].decision

    @property
    def fleet(self):
        return self.reports[-1].sample.fleet

    def _command(self, special):
        return [*DIES_WITH_US, *(special or self.library.worker)]

    def _note(self, report):
        self.reports.append(report)
        if isinstance(report.sample.queue, Reading):
            self.readings.append(report.sample.queue)

    def _start_loop(self, spec, learned):
        self._loop = Loop(self.library.name, spec, self._sampler, self._pool, learned)
        self._turning = asyncio.create_task(self._loop.run())

    async def _stop_loop(self):
        self._turning.cancel()
        await asyncio.wait([self._turning])
