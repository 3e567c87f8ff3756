"""Prefetch buffers on a real Redis. The test plays the worker, and takes a sample after each of its steps."""

import asyncio

import pytest

from tests.support.streams import add, create, sampling, take

STEP = 0.1  # seconds that a worker's step takes


def add_old(client, count, seconds, stream="jobs"):
    """Returns when they arrived."""
    arrived = client.time()[0] - seconds
    batch = client.pipeline(transaction=False)
    for _ in range(count):
        batch.xadd(stream, {"n": 1}, id=f"{arrived * 1000}-*")
    batch.execute()
    return arrived


def take_at_once(client, count, consumer="worker", stream="jobs"):
    """Redis 7.0 reads its clock for each entry, so on a busy machine one read could look like two."""
    ids, (seconds, microseconds) = take(client, count, consumer, stream), client.time()
    return client.xclaim(stream, "workers", consumer, 0, ids, time=1000 * seconds + microseconds // 1000, justid=True)


async def work_in_turn(client, sampler, reads, at_a_time, more_than=0):
    """Until a buffer is found. `reads` has the ids of one read for each stream."""
    for step in range(40):
        await asyncio.sleep(STEP)
        for stream, ids in reads.items():
            client.xack(stream, "workers", *ids[step * at_a_time : (step + 1) * at_a_time])
        if (reading := await sampler.read()).buffered > more_than:
            return reading
    pytest.fail("no buffer was found")


@pytest.mark.parametrize("size", [400, 502, 3000])
async def test_a_buffer_is_counted_whole_with_the_age_of_its_oldest_entry(any_server, size):
    client = any_server.client
    create(client)
    add_old(client, size, seconds=100)
    async with sampling(any_server.url) as sampler:
        await sampler.read()
        ids = take_at_once(client, size)
        await sampler.read()
        reading = await work_in_turn(client, sampler, {"jobs": ids}, at_a_time=8)

    assert (reading.waiting, reading.oldest_age) == (0, None)
    assert reading.buffered == reading.in_flight - 8
    assert 100 < reading.buffered_age < 160


async def test_buffers_are_summed_over_streams_and_the_age_is_the_oldest(server):
    client, ages = server.client, {"jobs": 100, "urgent": 500}
    for stream, age in ages.items():
        create(client, stream)
        add_old(client, 50, age, stream)
    async with sampling(server.url, streams=[{"name": stream} for stream in ages]) as sampler:
        await sampler.read()
        reads = {stream: take_at_once(client, 50, stream=stream) for stream in ages}
        await sampler.read()
        reading = await work_in_turn(client, sampler, reads, at_a_time=1, more_than=50)

    assert reading.buffered == reading.in_flight - 2
    assert 500 < reading.buffered_age < 560


async def test_a_buffer_has_no_age_if_ids_are_counters(server):
    create(server.client)
    for number in range(1, 51):
        server.client.xadd("jobs", {"n": 1}, id=number)
    async with sampling(server.url) as sampler:
        await sampler.read()
        ids = take_at_once(server.client, 50)
        await sampler.read()

        assert (await work_in_turn(server.client, sampler, {"jobs": ids}, at_a_time=1)).buffered_age is None


async def test_entries_that_are_no_longer_listed_are_not_taken_for_acknowledged(server):
    create(server.client)
    add(server.client, 3000)
    async with sampling(server.url) as sampler:
        await sampler.read()
        ids = take_at_once(server.client, 1000)
        await sampler.read()
        take_at_once(server.client, 2000, "another")  # listed once, as the newest
        await sampler.read()
        reading = await work_in_turn(server.client, sampler, {"jobs": ids}, at_a_time=8)

    assert reading.buffered == reading.in_flight - 8
