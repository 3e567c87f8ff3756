"""Worker processes that are killed, by us or by a message."""

import asyncio
import contextlib
import random
import subprocess
import sys
from pathlib import Path

import pytest
from redis.asyncio import Redis
from redis.exceptions import RedisError

from queuescaler.backpressure import Producer
from tests.backpressure.conftest import DEAD, pending
from tests.support.address import primary_and_replica
from tests.support.redis_server import RedisServer
from tests.support.streams import create
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow
DURABLE = "appendonly yes", "appendfsync no"  # enough for a process that is killed


@contextlib.asynccontextmanager
async def supervised(count, *arguments):
    """Yields the processes, and starts another for each that ends."""

    def start():
        command = [sys.executable, Path(__file__).with_name("chaos_worker.py"), *arguments]
        return subprocess.Popen(command, stderr=subprocess.DEVNULL)

    async def restart():
        while True:
            workers[:] = [worker if worker.poll() is None else start() for worker in workers]
            await asyncio.sleep(0.05)

    workers = [start() for _ in range(count)]
    restarting = asyncio.create_task(restart())
    try:
        yield workers
    finally:
        restarting.cancel()
        for worker in workers:
            worker.kill()
            worker.wait()


def dead(client):
    return sorted(fields[b"n"] for _, fields in client.xrange(DEAD))


async def test_of_twenty_messages_only_the_one_that_kills_its_process_is_given_up(server):
    create(server.client)
    for body in (*range(7), "killer", *range(7, 19)):
        server.client.xadd("jobs", {"n": body})

    async with supervised(1, server.url, server.url, "0.05"):
        await eventually(lambda: server.client.xlen(DEAD) and not pending(server.client), "all to be dealt with")

    assert (dead(server.client), server.client.scard("handled")) == ([b"killer"], 19)


async def send(producer, bodies):
    for body in bodies:
        while not asyncio.current_task().cancelling():  # redis-py can swallow a cancellation
            with contextlib.suppress(RedisError):
                await producer.send({"n": body}, key=body)
                break
            await asyncio.sleep(0.05)


def unless_down(read):
    with contextlib.suppress(RedisError):  # or loading
        return read()
    return 0


async def test_through_outages_kills_a_restart_a_failover_and_a_full_redis_only_poison_is_given_up():
    total, chance = 12_000, random.Random(1)
    bodies = [f"poison {number}" if chance.random() < 0.01 else str(number) for number in range(total)]
    good = {body.encode() for body in bodies if body.isdigit()}

    def handled():
        return unless_down(lambda: database.client.scard("handled"))

    async def kill_a_worker():
        chance.choice(workers).kill()

    async def outage():
        def paused():
            consumers = queue.primary.client.xpending("jobs", "workers")["consumers"]
            return any(each["name"].endswith(b"#outage") for each in consumers)

        database.kill()
        await eventually(paused, "a worker to pause")
        await kill_a_worker()
        assert database.start()

    async def restart_redis():
        queue.primary.kill()
        assert queue.primary.start()

    async def fill_redis():
        client, before = queue.primary.client, handled()
        client.config_set("maxmemory", 1)
        await eventually(lambda: handled() > before + 200, "progress on a full Redis", every=0.01)
        client.config_set("maxmemory", 0)

    with RedisServer(*DURABLE) as database:
        async with (
            primary_and_replica(*DURABLE) as queue,
            Redis.from_url(queue.url) as redis,
            supervised(3, queue.url, database.url, "0.08") as workers,
        ):
            faults = [outage, outage, queue.fail_over, fill_redis, fill_redis, *[kill_a_worker] * 4]
            chance.shuffle(faults)
            producer = Producer(redis, "jobs", "workers", max_waiting=3000, when_full="block", block_for=600)
            async with asyncio.TaskGroup() as tasks:
                for first in range(40):
                    tasks.create_task(send(producer, bodies[first::40]))
                for step, fault in enumerate([restart_redis, *faults], 1):
                    await eventually(lambda step=step: handled() >= step * 800, "progress", every=0.01)
                    await eventually(lambda: unless_down(lambda: waiting_count(queue.primary.client)) > 400, "work")
                    await fault()

            client = queue.primary.client
            await eventually(lambda: handled() == len(good) and not pending(client), "every message", every=0.2)
            assert database.client.smembers("handled") == good
            assert dead(client) == sorted(body.encode() for body in bodies if not body.isdigit())
            assert client.xinfo_stream("jobs")["entries-added"] == total, "a retried send adds no second entry"


def waiting_count(client):
    return len(client.xrange("jobs", b"(" + client.xinfo_groups("jobs")[0]["last-delivered-id"], count=500))
