"""Redis comes back empty while the fleet sleeps, so the pod that is woken has to create the group."""

import pytest

from queuescaler.scaling.decision import Trouble
from tests.support.waiting import eventually
from tests.workers.libraries import FASTSTREAM

pytestmark = pytest.mark.realtime(seconds=10)


async def test_stock_faststream_skips_what_woke_it_and_that_is_reported(prepare):
    run = await prepare(FASTSTREAM)
    run.send(20)
    await eventually(lambda: run.client.xlen("jobs") == 20, "the messages")

    async with run.scaled(minReplicas=0, maxReplicas=1):
        await eventually(lambda: run.last.alarm and run.last.alarm[0] is Trouble.MESSAGES_LOST, "the loss")

    assert not run.client.exists("done")
    assert "20 messages" in run.last.alarm[1]
    assert "on_startup" in run.last.alarm[1]


async def test_with_the_hook_that_is_advised_it_skips_nothing(prepare):
    run = await prepare(FASTSTREAM, creates_its_group=True, max_records=1)
    run.send(20, 0.05)
    await eventually(lambda: run.client.xlen("jobs") == 20, "the messages")

    async with run.scaled(minReplicas=0, maxReplicas=1):
        await run.finish()
        seen = len(run.reports)
        await eventually(lambda: len(run.reports) > seen + 1, "two more readings")
    assert not run.reports[-1].sample.queue.lost

    run.send(3, 0.05)
    async with run.one_worker():  # which finds the group there
        await run.finish()
