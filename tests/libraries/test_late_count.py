"""The account's late count beside what the jobs themselves log, with each real library."""

import asyncio
import math

import pytest

from queuescaler.scaling.report.totals import on_time_percent
from tests.libraries.harness import all_libraries

pytestmark = [
    pytest.mark.realtime(seconds=40),
    pytest.mark.parametrize("library", all_libraries(), ids=lambda library: library.name),
]

DRAIN_TIME = 10
PAUSE = 16  # seconds of a job that makes those behind it late, by more than a sample and a heartbeat


async def a_burst_behind_long_jobs(run, slots):
    run.send(slots, PAUSE)
    await run.until(lambda: run.started == run.sent, "the long jobs")
    run.send(3 * slots + 12)
    await run.finish()
    await run.offer(workers_worth=1, seconds=5)


async def mixed_lengths(run, slots):
    """One worker is held up, with whatever it has prefetched, while the other goes on."""
    run.send(slots - 1, PAUSE)
    await run.until(lambda: run.started == run.sent, "the long jobs")
    await run.offer(workers_worth=0.9 / run.library.slots, seconds=PAUSE - 2)


async def priorities(run, slots):
    """The low ones wait until the high ones stop coming, and no high one waits long."""
    run.send(math.ceil(5 * slots / run.library.job), rank="high")
    run.send(10, rank="low")
    for _ in range(PAUSE - 5):
        await asyncio.sleep(1)
        run.send(math.ceil(slots / run.library.job), rank="high")


async def delayed_jobs(run, slots):
    """A delayed job arrives when it is due. The first fall due behind long jobs, and the others with slots free."""
    run.send(slots, PAUSE + 2)
    await run.until(lambda: run.started == run.sent, "the long jobs")
    run.send(8, delay=2)
    run.send(4, delay=PAUSE + 2)


async def a_scale_down(run, slots):
    """The worker that goes has a long job to finish, and whatever it has prefetched to put back."""
    run.send(slots, PAUSE)
    await run.until(lambda: run.started == run.sent, "the long jobs")
    run.send(2 * slots + 2)
    await run.until(lambda: run.readings[-1].waiting >= 2 * slots + 2, "the others to be seen")
    await run.edit(drainTime=f"{DRAIN_TIME}s", minReplicas=1, maxReplicas=1)


@pytest.mark.parametrize("load", [a_burst_behind_long_jobs, mixed_lengths, priorities, delayed_jobs, a_scale_down])
async def test_the_late_count_is_what_the_jobs_log(run, library, load):
    command = library.worker_for_delayed if load is delayed_jobs else None
    async with run.scaled(command, grace=2 * PAUSE, drainTime=f"{DRAIN_TIME}s", minReplicas=2, maxReplicas=2):
        await run.until(lambda: run.fleet.ready == 2, "two workers")
        slots = 2 * library.slots
        while not _both_are_at_work(run, slots):
            run.send(slots, 2)
            await run.finish()
        before, first = await run.still_totals(), run.started
        await load(run, slots)
        await run.finish()
        after, waits = await run.still_totals(), run.waits[first:]

    counted, late = after.since(before), sum(wait > DRAIN_TIME for wait in waits)
    print(f"RESULT {library.name} {load.__name__}: {counted.late} late of {counted.started}; {late} of {len(waits)}")
    print(sorted(round(wait, 1) for wait in waits))
    assert late or (load is mixed_lengths and library.name != "celery"), "the load must make some late"
    assert on_time_percent([counted]) is not None
    assert counted.late == pytest.approx(late, abs=2, rel=0.02)
    assert counted.started == pytest.approx(len(waits), abs=2, rel=0.02)


def _both_are_at_work(run, slots):
    """A process is ready before its library is."""
    return run.started >= slots and max(run.waits[-slots:]) < 1
