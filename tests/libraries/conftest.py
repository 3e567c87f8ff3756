import asyncio
from contextlib import AsyncExitStack, aclosing

import pytest

from queuescaler.cli.inputs.environment import URL_VARIABLE
from tests.libraries.harness import Run
from tests.libraries.with_rq.steps import App
from tests.support.redis_server import RedisServer


@pytest.fixture
def redis_program():
    return "redis-server"


@pytest.fixture
async def run(library, redis_program, monkeypatch):
    """A Redis and a producer, with no worker yet. The test's module says what `library` is."""
    async with AsyncExitStack() as stack:
        server = stack.enter_context(RedisServer(program=redis_program))
        monkeypatch.setenv("REDIS_URL", server.url)
        monkeypatch.setenv(URL_VARIABLE, library.create_user(server))
        for name, value in ((library.prepare and library.prepare()) or {}).items():
            monkeypatch.setenv(name, str(value))
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
        producer = await asyncio.create_subprocess_exec(*library.producer, **pipes)
        stack.push_async_callback(producer.wait)
        stack.callback(lambda: producer.returncode is None and producer.kill())
        assert await producer.stdout.readline() == b"ready\n"
        yield Run(server, library, producer)


@pytest.fixture
async def rq_app(server, monkeypatch):
    async with aclosing(App(server, monkeypatch)) as app:
        await app.log_in()
        yield app
