"""How many finished entries stay in the stream."""

import math

import pytest

from queuescaler.backpressure import Producer
from tests.backpressure.conftest import working
from tests.support.streams import add, create, sampling, take, work
from tests.support.waiting import eventually


async def send(redis, count, **options):
    producer = Producer(redis, "jobs", "workers", max_waiting=10**6, **options)
    for number in range(count):
        await producer.send({"n": number})


async def finish(redis, count, **options):
    done = []

    async def handle(message):
        done.append(message)

    async with working(redis, handle, concurrency=50, **options):
        await eventually(lambda: len(done) == count, "all to be handled")


@pytest.mark.parametrize(("keep", "least"), [(None, 1000), (2000, 2000), (0, 0), (math.inf, 3000)])
async def test_a_stream_that_the_library_made_keeps_only_its_latest_finished_entries(server, redis, keep, least):
    await send(redis, 1, keep_finished=keep)
    add(server.client, 2999)

    await finish(redis, 3000)

    assert least <= server.client.xlen("jobs") <= least + 250


@pytest.mark.parametrize(("keep", "least"), [(None, 3000), (1000, 1000)])
async def test_a_stream_that_was_there_keeps_its_history_unless_asked(server, redis, keep, least):
    add(server.client, 3000)

    await finish(redis, 3000, keep_finished=keep)

    assert least <= server.client.xlen("jobs") <= least + 250


async def test_a_producer_trims_for_workers_that_are_not_ours(server, redis):
    await send(redis, 1)
    add(server.client, 2999)
    work(server.client, 3000)

    await send(redis, 1)

    assert 1000 <= server.client.xlen("jobs") <= 1200


async def test_nothing_goes_that_any_group_has_yet_to_read_or_acknowledge(server, redis):
    await send(redis, 1, keep_finished=0)
    ids = [server.client.xrange("jobs")[0][0], *add(server.client, 2999)]
    create(server.client, group="audit")

    await finish(redis, 3000)
    assert server.client.xlen("jobs") == 3000

    take(server.client, 2000, group="audit")
    server.client.xack("jobs", "audit", *ids[:1000], *ids[1001:2000])
    await send(redis, 1)
    assert server.client.xrange("jobs", count=1)[0][0] in ids[890:1001]


async def test_the_operator_does_not_take_the_trimming_for_a_loss(server, redis):
    await send(redis, 1)
    add(server.client, 5000)
    async with sampling(server.url) as sampler:
        await sampler.read_settled()
        work(server.client, 4000)
        await send(redis, 1)

        reading = await sampler.read_settled()

    assert server.client.xlen("jobs") < 2200
    assert (reading.waiting, reading.lost, reading.overrun) == (1002, 0, False)
