"""RQ's workers as real processes, where they are not the stock ones of the conformance suite."""

import asyncio
import socket
import sys
from pathlib import Path

import pytest

from tests.libraries.with_rq.library import LIBRARY, WORKER

pytestmark = [pytest.mark.realtime(seconds=10), pytest.mark.parametrize("library", [LIBRARY], ids=["rq"])]

RQ_1 = Path(sys.prefix, "rq-1")
ENDLESS = 600  # seconds: such a job is killed with its worker
ENQUEUE = """
import os, sys, time, redis, rq
assert rq.VERSION.startswith("1."), "RQ 1 is not installed: run `make quick`"
queue = rq.Queue(connection=redis.from_url(os.environ["REDIS_URL"]))
for name in sys.argv[1:]:
    queue.enqueue("rq_job.job", 600, time.time(), job_id=name)
"""


async def test_rq_1_with_colons_in_its_ids(run, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(RQ_1), prepend=":")
    ids = ("report:2027:1", f"user:{'0a' * 16}")  # the second ends as RQ 2's executions do
    assert await (await asyncio.create_subprocess_exec(sys.executable, "-c", ENQUEUE, *ids)).wait() == 0

    def have_aged():
        return run.readings and [each.seconds > 2 for each in run.readings[-1].held] == [True, True]

    async with run.sampled(), run.workers(1), run.workers(1, [*WORKER, "--worker-class", "rq.worker.SimpleWorker"]):
        await run.until(have_aged, "both jobs to have an age")
        pids = [run.client.hget(key, "pid").decode() for key in run.client.smembers("rq:workers")]

    assert {each.consumer for each in run.readings[-1].held} == {f"{socket.gethostname()}#{pid}" for pid in pids}


async def test_pods_whose_clocks_are_three_minutes_behind_are_protected(run):
    behind = [sys.executable, "-m", "rq_clock", "-180", "worker", "--quiet"]
    async with run.scaled(behind, grace=1, minReplicas=2, maxReplicas=2):
        await run.until(lambda: run.client.scard("rq:workers") == 2, "two workers")
        run.send(2, ENDLESS)
        await run.until(lambda: len(run.last.busy_pods) == 2, "both pods to be called busy")

    assert not run.client.zcount("rq:wip:default", run.client.time()[0], "+inf"), "the leases must look expired"
    assert run.readings[-1].in_flight == 2
    assert all(each.seconds < 150 for each in run.readings[-1].held)


async def test_every_job_is_counted_after_redis_has_lost_its_keys(run):
    async with run.sampled(), run.workers(2):
        await run.until(lambda: run.client.scard("rq:workers") == 2, "two workers")
        seen = len(run.readings)
        await run.until(lambda: len(run.readings) > seen + 1, "the workers to be seen")
        run.client.flushall()
        await run.until(lambda: run.readings[-1].blind, "the loss to be seen")
        run.send(30, 0.05)
        await run.finish()
        after = await run.still_reading()

    assert not run.client.exists("rq:workers:default")
    assert (after.arrived, after.completed, after.blind) == (30, 30, False)
