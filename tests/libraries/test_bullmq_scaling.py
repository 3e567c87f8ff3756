"""BullMQ's limits, refused adds and Bull 4, from the real workers to the decision."""

import asyncio
import json
from statistics import mean

import pytest

from queuescaler.scaling.decision import Trouble
from queuescaler.scaling.report.totals import on_time_percent
from tests.libraries.with_bullmq.library import HERE, LIBRARY

pytestmark = pytest.mark.realtime(seconds=25)

N8N = LIBRARY._replace(
    worker=["node", str(HERE / "n8n.js"), "work"], producer=["node", str(HERE / "n8n.js"), "produce"]
)


@pytest.fixture
def library():
    return LIBRARY


@pytest.mark.parametrize("limit", ["limiter", "concurrency"])
async def test_no_pods_are_bought_for_what_a_limit_holds_back(run, monkeypatch, limit):
    """One pod could do 20 jobs a second, and either limit allows fewer."""
    options = {"concurrency": 2}
    if limit == "limiter":
        options["limiter"] = {"max": 12, "duration": 3000}
    else:
        run.client.hset("bull:mail:meta", "concurrency", 1)  # all that setGlobalConcurrency() does
    monkeypatch.setenv("WORKER_OPTIONS", json.dumps(options))
    async with run.scaled(maxReplicas=8, drainTime="10s"):
        run.send(1, 0.1)
        await run.finish()
        first = len(run.reports)
        run.send(600, 0.1)
        await run.until(lambda: len(run.reports) >= first + 12, "twelve decisions")

    pods = mean(each.decision.replicas for each in run.reports[first:])
    print(f"RESULT {limit}: {pods:.1f} pods; {run.last.alarm}")
    assert pods <= 2
    assert run.last.alarm.trouble is Trouble.RATE_LIMITED


async def test_refused_adds_do_not_make_a_pod_look_fast(run):
    async def refused():
        while True:
            run.send(2, 0.01, rank="same")
            await asyncio.sleep(0.1)

    async with run.scaled(maxReplicas=8, drainTime="20s"), asyncio.TaskGroup() as tasks:
        refusing = tasks.create_task(refused())
        await run.until(lambda: run.done and run.sent >= 160, "the refused adds")
        run.send(60, 1)
        await run.until(lambda: run.last.account.totals.started >= 61 and run.started == 61, "every job to be begun")
        refusing.cancel()

    late = sum(wait > 20 for wait in run.waits)
    print(f"RESULT refused adds: {late} late of 61, longest wait {max(run.waits):.1f}s; {run.last.account.totals}")
    assert late <= 3
    assert (run.last.account.totals.started, run.last.account.totals.late) == (61, pytest.approx(late, abs=2))


@pytest.mark.parametrize("library", [N8N], ids=["n8n"])
async def test_the_late_count_of_bull_4_is_what_its_jobs_log(run):
    """The low ones wait behind a long job and then behind high ones, which are on time."""
    run.send(1, 0.1)
    async with run.scaled(maxReplicas=1, drainTime="10s"):
        await run.finish()
        before = await run.still_totals()
        run.send(1, 9)
        run.send(8, 0.2)
        await run.until(lambda: (run.readings[-1].oldest_age or 0) > 5, "the low ones to have waited")
        run.send(8, 0.4, rank="high")
        await run.finish()
        counted = (await run.still_totals()).since(before)

    late = sum(wait > 10 for wait in run.waits[1:])
    print(f"RESULT Bull 4: {counted.late} late of {counted.started}; {late} of 17")
    assert late
    assert on_time_percent([counted]) is not None
    assert (counted.started, counted.late) == (17, pytest.approx(late, abs=2))
