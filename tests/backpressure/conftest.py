import asyncio
from contextlib import asynccontextmanager

import pytest
from prometheus_client import REGISTRY
from redis.asyncio import Redis

from queuescaler.backpressure import Retries, Worker
from queuescaler.backpressure.worker import dispatcher

QUICK = Retries(attempts=3, first_delay=0.01)
DEAD = "{jobs}:dead"


@pytest.fixture(autouse=True)
def _short_reads(request, monkeypatch):
    """A stop waits for the read under way, which was most of a short test's time. The long tests keep the real one."""
    if not any(map(request.node.get_closest_marker, ("slow", "realtime"))):
        monkeypatch.setattr(dispatcher, "LONGEST_READ", 0.05)


@pytest.fixture
async def redis(server):
    async with Redis.from_url(server.url) as client:
        yield client


@asynccontextmanager
async def working(redis, handler, stream="jobs", **options):
    worker = Worker(redis, stream, "workers", handler, **options)
    task = asyncio.create_task(worker.run(stop_on_signals=False))
    try:
        yield worker
    finally:
        worker.stop()
        await task


def counting(name):
    """Returns a function that says how far that counter has risen since."""

    def value():
        return REGISTRY.get_sample_value(f"queuescaler_backpressure_{name}_total", {"stream": "jobs"}) or 0

    before = value()
    return lambda: value() - before


def waiting(client):
    """The `n` of each entry past the cursor."""
    (cursor,) = (each["last-delivered-id"] for each in client.xinfo_groups("jobs") if each["name"] == b"workers")
    return [int(fields[b"n"]) for _, fields in client.xrange("jobs", b"(" + cursor)]


def pending(client):
    return client.xpending("jobs", "workers")["pending"]
