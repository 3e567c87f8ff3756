"""Entries trimmed before anyone read them."""

from tests.streams.test_counters import change
from tests.support.streams import add, create, sampling, work


async def test_they_are_lost_and_not_completed(any_server):
    client = any_server.client
    create(client)
    add(client, 300)
    async with sampling(any_server.url) as sampler:
        first = await sampler.read()
        work(client, 10)
        second = await sampler.read()
        work(client, 20)
        add(client, 50, maxlen=200, approximate=False)
        third = await sampler.read()
        work(client, 30)
        fourth = await sampler.read()

    assert [change(first, second), change(second, third), change(third, fourth)] == [
        (0, 10, 0),
        (50, 20, 120),
        (0, 30, 0),
    ]


async def test_also_when_the_group_has_never_read(any_server):
    create(any_server.client)
    async with sampling(any_server.url) as sampler:
        before = await sampler.read()
        add(any_server.client, 50, maxlen=20, approximate=False)

        assert change(before, await sampler.read()) == (50, 0, 30)


async def test_a_loss_that_a_later_read_has_covered_up_is_still_suspected(any_server):
    client = any_server.client
    create(client)
    add(client, 100)
    work(client, 10)
    async with sampling(any_server.url) as sampler:
        before = await sampler.read()
        client.xtrim("jobs", 40, approximate=False)
        work(client, 5)
        after = await sampler.read()

    assert after.overrun
    assert change(before, after) in [(0, 5, 50), (0, 55, 0)]  # newer servers count what was trimmed as read


async def test_trimming_what_was_read_loses_nothing(any_server):
    client = any_server.client
    create(client)
    add(client, 300)
    work(client, 10)
    async with sampling(any_server.url) as sampler:
        before = await sampler.read()
        client.xtrim("jobs", minid=work(client, 100)[-1], approximate=False)

        assert change(before, await sampler.read()) == (0, 100, 0)
