"""What the sampler makes of one real worker's pending entries."""

import asyncio
import time

import pytest

from tests.support.waiting import eventually
from tests.workers.libraries import DOCKET, FASTSTREAM, TASKIQ

pytestmark = pytest.mark.realtime(seconds=20)

INTERVAL = 1.0
UNEQUAL = [5, 12, 4, 17, 7, 3.5, 9, 14, 6, 10]  # none so short that a late sample could miss the whole read


async def sample_until(sampler, enough):
    readings, deadline = [await sampler.read()], time.monotonic() + 180
    while not enough(readings[-1]):
        assert time.monotonic() < deadline, f"gave up at {readings[-1]}"
        await asyncio.sleep(INTERVAL)
        readings.append(await sampler.read())
    return readings


async def queue_up(run, sampler, jobs):
    """With no worker running, so that one read can take them all."""
    for job in jobs:
        run.send(1, job)
    await sample_until(sampler, lambda reading: reading.waiting == len(jobs))


async def create_group(run):
    async with run.one_worker(grace=0):
        await eventually(run.readers, "a worker")


async def test_taskiq_with_one_slot_buffers_all_but_one(prepare):
    run = await prepare(TASKIQ.with_flags("--max-async-tasks 1"))
    async with run.sampling() as sampler:
        began = time.time()
        await queue_up(run, sampler, [5, 4, 7, 9, 6, 8])
        queued = time.time()
        async with run.one_worker(grace=0):
            reading = (await sample_until(sampler, lambda reading: reading.buffered or reading.completed == 6))[-1]
            now = time.time()

    assert (reading.completed, reading.in_flight, reading.buffered) == (3, 3, 2)
    assert now - queued - 1 < reading.buffered_age < now - began


async def test_faststream_buffers_more_than_can_be_listed(prepare, monkeypatch):
    monkeypatch.setattr("queuescaler.queues.streams.deliveries.SAME_READ", 0.2)  # Redis may be kept off a busy core
    run = await prepare(FASTSTREAM)
    await create_group(run)
    async with run.sampling() as sampler:
        await queue_up(run, sampler, [0.25] * 1200)
        async with run.one_worker(grace=0):
            reading = (await sample_until(sampler, lambda reading: reading.buffered or reading.completed > 100))[-1]

    assert reading.waiting == 0
    assert 1100 < reading.in_flight - 20 < reading.buffered < reading.in_flight
    assert reading.buffered_age > reading.held[0].seconds


@pytest.mark.parametrize("jobs", [[5] * 10, UNEQUAL], ids=["equal", "unequal"])
@pytest.mark.parametrize("library", [TASKIQ, DOCKET], ids=lambda library: library.name)
async def test_workers_that_run_a_read_at_once_buffer_nothing(prepare, library, jobs):
    run = await prepare(library)
    if library is DOCKET:  # taskiq's sender makes the group, and a killed taskiq's child could take the first jobs
        await create_group(run)
    async with run.sampling() as sampler:
        await queue_up(run, sampler, jobs)
        async with run.one_worker(grace=0):
            readings = await sample_until(sampler, lambda reading: reading.completed == len(jobs))

    assert max(held.entries for reading in readings for held in reading.held) >= 8
    assert not any(reading.buffered for reading in readings)
