"""A full Redis, and proxies that refuse MULTI or let other clients into a pipeline."""

import itertools

import pytest
import redis

from tests.streams.proxy import proxy
from tests.support.redis_server import RedisServer
from tests.support.streams import add, create, sampling, take, work


async def test_a_full_redis_is_measured_while_its_workers_drain_it(any_server):
    client = any_server.client
    create(client, start=add(client, 3000)[0])  # so that it takes a scan
    work(client, 1000)
    take(client, 600)  # and a second page of pending entries
    client.config_set("maxmemory-policy", "noeviction", "maxmemory", 1)
    try:
        with pytest.raises(redis.OutOfMemoryError):
            add(client, 1)
        async with sampling(any_server.url) as sampler:
            before = await sampler.read_settled()
            work(client, 1350)
            after = await sampler.read()
    finally:
        client.config_set("maxmemory", 0)

    assert (before.waiting, before.in_flight) == (1399, 600)
    assert (after.waiting, after.in_flight, after.estimated, after.lost) == (49, 600, False, 0)
    assert 0 <= after.oldest_age < 60


async def test_a_server_with_no_multi():
    with RedisServer('rename-command MULTI ""') as server:
        create(server.client)
        add(server.client, 10)
        take(server.client, 3)
        async with proxy(server) as url, sampling(url) as sampler:
            reading = await sampler.read()

    assert (reading.waiting, reading.in_flight, reading.estimated) == (7, 3, False)


async def test_an_empty_queue_takes_one_round_trip(server):
    def writes():
        return server.client.info("stats")["total_writes_processed"]

    create(server.client)
    add(server.client, 5)
    work(server.client, 5)
    async with sampling(server.url) as sampler:
        await sampler.read()
        before = writes()
        await sampler.read()

        assert writes() - before == 2  # the other is the reply to INFO


def _arrive(client, _):
    add(client, 3, id="1-*")  # so that estimates do not depend on the clock


def _take(client, _):
    take(client, 3)


def _finish(client, held):
    client.xack("jobs", "workers", *held[10:])


def _pass_through(client, _):
    add(client, 3, id="1-*")
    client.xdel("jobs", *work(client, 3))


def _delete_finished(client, held):
    client.xdel("jobs", *held[2:5])


@pytest.mark.parametrize("waiting", [0, 10, 400])
@pytest.mark.parametrize("meddle", [_arrive, _take, _finish, _pass_through, _delete_finished])
@pytest.mark.slow
async def test_another_client_at_each_point_of_the_pipeline(server, meddle, waiting):
    """A count is right or marked as an estimate, and the totals come out right with no loss made up."""
    client, countdown = server.client, None

    def truth():
        group = client.xinfo_groups("jobs")[0]
        return len(client.xrange("jobs", b"(" + group["last-delivered-id"])), group["pending"]

    def before(_):
        nonlocal countdown
        if countdown == 0:
            meddle(client, held)
        countdown = None if not countdown else countdown - 1

    async with proxy(server, before) as url:
        for point in itertools.count():
            client.flushall()
            create(client)
            add(client, 15 + waiting, id="1-*")
            held = work(client, 10) + take(client, 5)
            async with sampling(url) as sampler:
                first, old = await sampler.read_settled(), truth()
                countdown = point
                during = await sampler.read()
                if countdown is not None:
                    break
                after, new = await sampler.read(), truth()
                _arrive(client, held)  # a total that an estimate raised too far is held until the work catches up
                work(client, 3)
                later, last = await sampler.read(), truth()

            assert during.waiting in (old[0], new[0]) or (during.estimated and abs(during.waiting - old[0]) <= 3)
            assert (after.waiting, after.in_flight, after.lost, after.epoch) == (*new, 0, first.epoch)
            assert later.completed - first.completed == later.arrived - first.arrived + sum(old) - sum(last)
    assert point >= 5
