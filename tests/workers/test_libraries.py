"""Real worker libraries as real processes, under the real loop, with the manifests of docs/workers.md."""

import pytest

from queuescaler.local import WorkerProcess
from queuescaler.scaling.decision import Trouble
from tests.support.waiting import eventually
from tests.workers.libraries import DOCKET, FASTSTREAM, TASKIQ

pytestmark = pytest.mark.realtime(seconds=10)


@pytest.mark.parametrize(
    ("library", "options"),
    [
        pytest.param(TASKIQ, {}, id="taskiq"),
        pytest.param(DOCKET, {}, id="docket"),
        pytest.param(FASTSTREAM, {}, id="faststream"),
        pytest.param(FASTSTREAM, {"max_records": 1, "consumer": "shared"}, id="one consumer name for all"),
        pytest.param(FASTSTREAM, {"max_records": 1, "no_ack": True}, id="noack"),
    ],
)
@pytest.mark.realtime(seconds=115)
async def test_the_rate_is_learned_a_burst_drains_on_time_and_the_replicas_come_down(start, library, options):
    run = await start(library, **options)

    await run.offer(pods_worth=3.5, seconds=70)  # the last would wait three minutes for one worker
    learned = run.last.estimates.service_rate
    _, waits = await run.finish()

    print(f"RESULT {library.name} {options}: capacity={run.capacity:.1f} {learned=:.1f} longest wait={max(waits):.0f}")
    print(f"RESULT most replicas={run.most_replicas}")
    assert learned == pytest.approx(run.capacity, rel=0.2)
    assert max(waits) < run.reports[-1].spec.drain_time
    await eventually(lambda: run.reports[-1].sample.fleet.replicas == 1, "the replicas to come down")


@pytest.mark.realtime(seconds=35)
async def test_a_worker_that_reads_the_whole_backlog_is_named_with_the_setting_to_change(start):
    run = await start(FASTSTREAM)

    ((_, body),) = run.client.xrevrange("jobs", count=1)
    burst = run.client.pipeline()  # at one instant, or on a slow machine it would be a rate
    for _ in range(1000):
        burst.xadd("jobs", body)
    burst.execute()
    await eventually(lambda: run.last.alarm and run.last.alarm.trouble is Trouble.PREFETCHING, "the alarm")

    assert "max_records" in run.last.alarm.message
    assert run.most_replicas < 10


async def test_with_the_manuals_setting_an_idle_taskiq_worker_stops_reading_at_sigterm(prepare):
    run = await prepare(TASKIQ, socket_timeout=None)
    never_killed = WorkerProcess("idle", run.command, grace=3600)
    await eventually(lambda: run.readers() == 2, "both of its processes")

    never_killed.stop()

    try:
        await eventually(never_killed.task.done, "it to end by itself", timeout=60)
    finally:
        never_killed.task.cancel()
    await eventually(lambda: not run.readers(), "its connections to close")
