import asyncio
import contextlib
import logging
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest
from redis.asyncio import Redis
from redis.exceptions import RedisError

from queuescaler.backpressure import Aimd, Producer, Retries
from queuescaler.backpressure.concurrency import Adaptation
from queuescaler.backpressure.retries import SAVINGS
from tests.backpressure.conftest import pending, working
from tests.backpressure.overload import DRAIN_TIME, NOMINAL_CAPACITY, with_and_without_shedding
from tests.support.redis_server import RedisServer
from tests.support.streams import add
from tests.support.waiting import eventually


@pytest.mark.realtime
async def test_at_twice_the_capacity_shedding_bounds_the_depth_and_costs_no_throughput():
    shedding, unbounded = await with_and_without_shedding()

    print(
        f"RESULT depth {max(shedding.depths)} against {unbounded.depths[-1]}; longest wait {max(shedding.waits):.1f} s"
    )
    assert max(shedding.depths) < NOMINAL_CAPACITY * DRAIN_TIME
    assert max(shedding.waits) < DRAIN_TIME
    assert shedding.finished > 0.9 * unbounded.finished, "which was saturated throughout, beside it"
    assert unbounded.depths[-1] > 4 * NOMINAL_CAPACITY * DRAIN_TIME


async def send(producer, bodies):
    for body in bodies:
        while True:
            with contextlib.suppress(RedisError):
                await producer.send({"n": body}, key=str(body))
                break
            await asyncio.sleep(0.05)


@pytest.mark.slow
async def test_nothing_is_lost_while_workers_are_killed_and_redis_is_restarted():
    total, chance = 20_000, random.Random(1)
    with RedisServer("appendonly yes", "appendfsync always") as server, contextlib.ExitStack() as stack:

        def start_worker():
            command = [sys.executable, Path(__file__).with_name("chaos_worker.py"), server.url]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        def handled():
            with contextlib.suppress(RedisError):  # it may be loading
                return server.client.scard("handled")
            return 0

        workers = [start_worker() for _ in range(3)]
        async with Redis.from_url(server.url) as redis, asyncio.TaskGroup() as tasks:
            producer = Producer(redis, "jobs", "workers", max_waiting=3000, when_full="block", block_for=600)
            for bodies in (["poison"], *(range(first, total, 40) for first in range(40))):
                tasks.create_task(send(producer, bodies))
            for step in range(1, 13):
                await eventually(lambda step=step: handled() >= step * total / 14, "progress", every=0.01)
                victim = chance.randrange(3)
                workers[victim].kill()
                workers[victim] = start_worker()
                if step % 5 == 0:
                    server.kill()
                    assert server.start()

        def dealt_with():
            return server.client.smembers("handled") | {
                fields[b"n"] for _, fields in server.client.xrange("{jobs}:dead")
            }

        await eventually(lambda: len(dealt_with()) > total and not pending(server.client), "every message", every=0.5)
        print("RESULT dead letters:", server.client.xlen("{jobs}:dead"))
        assert dealt_with() == {b"poison", *(b"%d" % number for number in range(total))}
        assert server.client.xlen("jobs") == total + 1, "a retried send adds no second entry"
        for worker in workers:
            worker.terminate()
        assert 0 in [worker.wait() for worker in workers], "one that has started ends cleanly on SIGTERM"


def latency(calls):
    """Of a downstream that slows down past 10 concurrent calls, so badly that its throughput falls."""
    return 0.25 * max(1, calls / 10) ** 2


def test_aimd_holds_85_percent_of_the_best_throughput_on_virtual_time():
    adaptation, elapsed = Adaptation(Aimd(), most=100), 0
    for _ in range(10_000):
        elapsed += latency(adaptation.limit) / adaptation.limit
        adaptation.record(latency(adaptation.limit), failed=False)

    assert 10_000 / elapsed > 0.85 * 10 / latency(10)


class Downstream:
    def __init__(self):
        self.calls, self.successes, self.failing, self.attempts = 0, 0, False, []

    async def __call__(self, message):
        self.calls += 1
        self.attempts.append(message.attempt)
        try:
            await asyncio.sleep(0.02 if self.failing else latency(self.calls))
            if self.failing:
                raise ConnectionError
            self.successes += 1
        finally:
            self.calls -= 1


@pytest.mark.realtime
async def test_aimd_finds_the_downstreams_limit_keeps_retries_in_budget_and_recovers(server, redis, caplog):
    caplog.set_level(logging.ERROR)
    downstream, control, retries = Downstream(), Downstream(), Retries(attempts=20, first_delay=0.1, longest_delay=1)

    async def share_of_best_throughput():
        """Against a worker that was told the limit, and runs beside it."""
        ramp_ends = downstream.successes + 150
        await eventually(lambda: downstream.successes > ramp_ends, "the ramp")
        ours, best = downstream.successes, control.successes
        await eventually(lambda: control.successes >= best + 800, "800 calls")
        return (downstream.successes - ours) / (control.successes - best)

    for stream in ("jobs", "control"):
        add(server.client, 10_000, stream)
    async with (
        working(redis, downstream, concurrency=100, adaptive=Aimd(), retries=retries),
        working(redis, control, "control", concurrency=10),
    ):
        before = await share_of_best_throughput()

        downstream.failing, downstream.attempts, began = True, [], time.monotonic()
        await eventually(lambda: sum(attempt > 1 for attempt in downstream.attempts) > 35, "retries")
        first_attempts = downstream.attempts.count(1)
        allowed = SAVINGS + retries.budget * first_attempts + retries.least_rate * (time.monotonic() - began)
        assert len(downstream.attempts) - first_attempts <= allowed
        assert downstream.calls <= 2

        downstream.failing = False
        after = await share_of_best_throughput()

    print(f"RESULT AIMD held {before:.0%}, and {after:.0%} after the outage")
    assert min(before, after) >= 0.85
    assert not server.client.exists("{jobs}:dead")
