"""Entries trimmed before anyone read them."""

import pytest

from queuescaler.scaling.sample import UnmeasurableError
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


def losses(*readings):
    assert len({each.epoch for each in readings}) == 1, "the core compares only within an epoch"
    return readings[-1].lost - readings[0].lost, [remark.reason for remark in readings[-1].remarks]


@pytest.mark.parametrize("seen_without_its_group", [True, False])
async def test_what_a_new_group_skips_is_lost(any_server, seen_without_its_group):
    client = any_server.client
    create(client)
    add(client, 50)
    work(client, 50)
    async with sampling(any_server.url) as sampler:
        await sampler.read()
        client.flushall()
        client.xadd("jobs", {"n": 0})
        add(client, 19)
        if seen_without_its_group:
            with pytest.raises(UnmeasurableError, match="has no group"):
                await sampler.read()
        client.xgroup_create("jobs", "workers", "$")
        first = await sampler.read()
        add(client, 3)
        work(client, 3)
        second = await sampler.read()

    assert losses(first, second) == (20, ["MessagesSkipped"])
    assert change(first, second) == (3, 3, 20)


@pytest.mark.parametrize(
    ("start", "read", "said"), [("0", 0, []), ("0", 5, []), ("0", 21, ["NewGroup"]), ("$", 1, ["NewGroup"])]
)
async def test_a_loss_is_not_claimed_without_proof(any_server, start, read, said):
    client = any_server.client
    add(client, 20)
    async with sampling(any_server.url) as sampler:
        with pytest.raises(UnmeasurableError, match="has no group"):
            await sampler.read()
        client.xgroup_create("jobs", "workers", start)
        add(client, 1)
        if read:
            work(client, read)

        assert losses(await sampler.read(), await sampler.read()) == (0, said)


async def test_a_group_that_was_there_before_the_first_reading_has_lost_nothing(any_server):
    add(any_server.client, 20)
    any_server.client.xgroup_create("jobs", "workers", "$")
    async with sampling(any_server.url) as sampler:
        assert losses(await sampler.read(), await sampler.read()) == (0, [])


async def test_a_patterns_new_stream_can_be_skipped_too(server):
    add(server.client, 20, "orders:new")
    async with sampling(server.url, streams=[{"pattern": "orders:*"}]) as sampler:
        readings = [await sampler.read() for _ in range(2)]
        server.client.xgroup_create("orders:new", "workers", "$")
        readings += [await sampler.read() for _ in range(2)]

    assert losses(*readings[1:]) == (20, ["MessagesSkipped"])
