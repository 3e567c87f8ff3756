"""Arrivals and completions, from one reading to the next."""

import pytest

from queuescaler.scaling.sample import Problem, UnmeasurableError
from tests.support.redis_server import RedisServer
from tests.support.streams import add, create, sampling, take, work


def change(before, after):
    assert before.epoch == after.epoch
    return after.arrived - before.arrived, after.completed - before.completed, after.lost - before.lost


async def test_an_entry_is_completed_when_it_is_acknowledged(server):
    create(server.client)
    async with sampling(server.url) as sampler:
        before = await sampler.read()
        add(server.client, 10)
        work(server.client, 4)
        take(server.client, 3)

        assert change(before, await sampler.read()) == (10, 4, 0)


async def test_deleting_after_the_ack_changes_nothing(server):
    create(server.client)
    add(server.client, 300)
    async with sampling(server.url) as sampler:
        before = await sampler.read()
        server.client.xdel("jobs", *work(server.client, 40)[1:])

        assert change(before, await sampler.read()) == (0, 40, 0)


async def test_workers_that_delete_and_never_acknowledge_move_the_cursor_and_complete_nothing(any_server):
    client = any_server.client
    create(client)
    add(client, 300)
    async with sampling(any_server.url) as sampler:
        first = await sampler.read()
        for step in range(1, 13):
            add(client, 50)
            client.xdel("jobs", *take(client, 70))
            reading = await sampler.read()

            assert (reading.waiting, reading.in_flight) == (300 - 20 * step, 70 * step)
            assert change(first, reading) == (50 * step, 0, 0)
            assert sum(held.entries for held in reading.held) == reading.in_flight
            assert (reading.estimated, reading.overrun, reading.buffered) == (False, False, 0)
            assert reading.oldest_age < 60


async def test_noack_reads_are_completions(server):
    create(server.client)
    add(server.client, 10)
    async with sampling(server.url) as sampler:
        before = await sampler.read()
        take(server.client, 6, noack=True)

        assert change(before, await sampler.read()) == (0, 6, 0)


@pytest.mark.parametrize(
    "upset",
    [
        lambda client: (client.delete("jobs"), create(client), add(client, 2)),
        lambda client: client.xgroup_setid("jobs", "workers", "0"),
    ],
    ids=["made anew", "rewound"],
)
async def test_totals_are_not_compared_across_a_reset(server, upset):
    create(server.client)
    add(server.client, 10)
    work(server.client, 8)
    async with sampling(server.url) as sampler:
        before = await sampler.read()
        upset(server.client)

        assert (await sampler.read()).epoch != before.epoch


async def test_it_recovers_by_itself_when_redis_is_back():
    with RedisServer() as server:
        create(server.client)
        add(server.client, 5)
        server.client.save()
        async with sampling(server.url) as sampler:
            await sampler.read()
            server.kill()
            with pytest.raises(UnmeasurableError) as failure:
                await sampler.read()
            assert server.start()

            assert failure.value.problem is Problem.REDIS_UNREACHABLE
            assert (await sampler.read()).waiting == 5
