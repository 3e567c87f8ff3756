"""A message in a prefetch buffer is waiting. Either it starts on time, or the status says why it does not."""

from datetime import UTC, datetime

import pytest

from queuescaler.resource.status import Status
from queuescaler.runtime.reporting import Verdict, status_of
from queuescaler.scaling.decision import Trouble, rounded
from tests.support.waiting import eventually
from tests.workers.libraries import FASTSTREAM, TASKIQ

pytestmark = pytest.mark.realtime(seconds=85)

ONE_SLOT = TASKIQ.with_flags("--max-async-tasks 1")
SIX_JOBS = [12, 8, 18, 10, 16, 14]  # a fifth of 40 to 90 s, against a fifth of a 2m drain time


def status_at(report):
    return status_of(report, Verdict(True, "Scaling", ""), Status(), datetime.now(UTC), None)


def assert_on_time_or_reported(run, waits, setting):
    drain_time = run.reports[-1].spec.drain_time
    if max(waits) <= drain_time:
        return
    alarmed = [each for each in run.reports if (alarm := each.decision.alarm) and alarm.trouble is Trouble.PREFETCHING]
    assert alarmed, f"a message waited {max(waits):.0f}s with no alarm"
    assert all(setting in report.decision.alarm.message for report in alarmed)
    buffering = [report for report in alarmed if report.sample.queue.buffered]
    assert any(each.sample.queue.buffered_age > (each.sample.queue.oldest_age or 0) for each in buffering)
    for report in buffering:
        status = status_at(report)
        assert (status.condition("KeepingUp").status, status.condition("KeepingUp").reason) == ("False", "Prefetching")
        assert status.oldest_age_seconds >= rounded(report.sample.queue.buffered_age)


async def six_jobs_from_zero(run):
    async with run.scaled(grace=6, drainTime="24s", interval="1s", minReplicas=0):
        assert run.last.replicas == 0
        for job in SIX_JOBS:
            run.send(1, job)
        _, waits = await run.finish()
    return waits


async def test_taskiq_with_one_slot(prepare):
    run = await prepare(ONE_SLOT)

    assert_on_time_or_reported(run, await six_jobs_from_zero(run), "xread_count")


@pytest.mark.realtime(seconds=30)
async def test_taskiq_that_reads_one_at_a_time_is_on_time(prepare):
    run = await prepare(ONE_SLOT, xread_count=1)

    assert max(await six_jobs_from_zero(run)) <= 24


async def test_stock_faststream_that_slows_down_in_a_spike(prepare):
    run = await prepare(FASTSTREAM)
    async with run.scaled(drainTime="30s", minReplicas=1):
        await eventually(run.readers, "a worker")
        await run.offer(pods_worth=0.25, seconds=10)  # 1/s
        await run.offer(pods_worth=2.5, seconds=15)
        await run.offer(pods_worth=2.5, seconds=30, job=0.5)
        _, waits = await run.finish()

    assert_on_time_or_reported(run, waits, "max_records")
