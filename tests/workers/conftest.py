import asyncio
import json
import sys
from contextlib import AsyncExitStack

import pytest

from queuescaler.cli.inputs.environment import URL_VARIABLE
from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually
from tests.workers.libraries import APPS, Run


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def prepare(monkeypatch, stack):
    async def prepare(library, **stream_options):
        """A Redis and a producer, with no worker yet."""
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
        return Run(server, library, producer)

    return prepare


@pytest.fixture
def start(prepare, stack):
    async def start(library, **stream_options):
        """Measures one worker by itself, and then starts the loop."""
        run = await prepare(library, **stream_options)
        async with run.one_worker(library.idle_grace):
            await eventually(run.readers, "a worker")
            run.capacity = await run.measure_capacity()
            await eventually(lambda: not run.pending(), "the last acknowledgements")
        await eventually(lambda: not run.readers(), "its connections to close")
        await stack.enter_async_context(run.scaled())
        await eventually(run.readers, "the first worker")
        return run

    return start
