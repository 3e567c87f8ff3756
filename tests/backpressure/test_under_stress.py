import asyncio
import logging

import pytest

from queuescaler.backpressure import Aimd, Retries
from queuescaler.backpressure.worker.concurrency import AimdLimit
from tests.backpressure.conftest import working
from tests.backpressure.overload import DRAIN_TIME, NOMINAL_CAPACITY, with_and_without_shedding
from tests.support.streams import add
from tests.support.waiting import eventually


@pytest.mark.realtime(seconds=60)
async def test_at_twice_the_capacity_shedding_bounds_the_depth_and_costs_no_throughput():
    shedding, unbounded = await with_and_without_shedding()

    print(
        f"RESULT depth {max(shedding.depths)} against {unbounded.depths[-1]}; longest wait {max(shedding.waits):.1f} s"
    )
    assert max(shedding.depths) < NOMINAL_CAPACITY * DRAIN_TIME
    assert max(shedding.waits) < DRAIN_TIME
    assert shedding.finished > 0.9 * unbounded.finished, "which was saturated throughout, beside it"
    assert unbounded.depths[-1] > 4 * NOMINAL_CAPACITY * DRAIN_TIME


def latency(calls):
    """Of a downstream that slows down past 10 concurrent calls, so badly that its throughput falls."""
    return 0.25 * max(1, calls / 10) ** 2


def test_aimd_holds_85_percent_of_the_best_throughput_on_virtual_time():
    adaptation, elapsed = AimdLimit(Aimd(), most=100), 0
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


@pytest.mark.realtime(seconds=70)
async def test_aimd_finds_the_downstreams_limit_and_finds_it_again_after_an_outage(server, redis, caplog):
    caplog.set_level(logging.ERROR)
    downstream, control, retries = Downstream(), Downstream(), Retries(attempts=20, first_delay=9, longest_delay=9)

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

        downstream.failing, downstream.attempts = True, []
        await eventually(lambda: len(downstream.attempts) > 25, "the probes")
        assert set(downstream.attempts) == {1}
        assert downstream.calls <= 2

        downstream.failing = False
        after = await share_of_best_throughput()

    print(f"RESULT AIMD held {before:.0%}, and {after:.0%} after the outage")
    assert min(before, after) >= 0.85
    assert not server.client.exists("{jobs}:dead")
