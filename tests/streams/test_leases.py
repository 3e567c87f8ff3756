"""A job's age counts from its delivery, however often its lease is renewed."""

import asyncio
import random

import pytest
from redis.asyncio import Redis

from queuescaler.backpressure import Worker
from queuescaler.queues.streams.deliveries import Deliveries, Pending
from queuescaler.queues.streams.entries import EntryId
from queuescaler.scaling.estimate.jobs import abandoned_entries
from queuescaler.scaling.sample import Fleet, Held
from tests.support.streams import add, create, sampling, take
from tests.support.waiting import eventually

FIRST, SECOND = EntryId(1, 0), EntryId(2, 0)


@pytest.mark.parametrize("seed", range(5))
def test_a_ten_minute_job_among_short_ones_shows_its_age(seed):
    chance, deliveries = random.Random(seed), Deliveries()
    deliveries.update(0, [Pending(FIRST, "worker", 0)])
    for step in range(2, 300):
        now = 2 * step + chance.random()
        short = Pending(EntryId(2 + step, 0), "worker", min(chance.uniform(0.05, 2), now % 7.5))

        rows = deliveries.update(now, [Pending(FIRST, "worker", now % 7.5), short]).held

        assert [(row.seconds, row.idle) for row in rows] == [
            pytest.approx((now, now % 7.5)),
            pytest.approx((short.idle, short.idle)),
        ]


def test_an_entry_that_is_no_longer_renewed_is_told_from_the_rest_of_its_read():
    deliveries = Deliveries()
    deliveries.update(0, [Pending(FIRST, "worker", 0), Pending(SECOND, "worker", 0)])

    rows = deliveries.update(100, [Pending(FIRST, "worker", 100), Pending(SECOND, "worker", 3)]).held

    assert rows == (Held("worker", 100, 1), Held("worker", 100, 1, renewed=3))


def deliver_long_ago(client, count, seconds=600):
    create(client)
    add(client, count)
    ids = take(client, count)
    client.xclaim("jobs", "workers", "worker", 0, ids, time=(client.time()[0] - seconds) * 1000, justid=True)
    return ids


@pytest.mark.parametrize("justid", [False, True])
async def test_a_renewed_read_is_one_row_with_its_true_age(any_server, justid):
    ids = deliver_long_ago(any_server.client, 5)
    async with sampling(any_server.url) as sampler:
        await sampler.read()
        for _ in range(3):
            for entry in ids:
                any_server.client.xclaim("jobs", "workers", "worker", 0, [entry], justid=justid)
            (held,) = (await sampler.read()).held

            assert (held.consumer, held.entries) == ("worker", 5)
            assert held.idle < 60 < 600 <= held.seconds < 660


async def test_a_claim_by_another_consumer_starts_anew(server):
    ids = deliver_long_ago(server.client, 5)
    async with sampling(server.url) as sampler:
        await sampler.read()
        server.client.xclaim("jobs", "workers", "another", 0, ids[:2])
        rows = (await sampler.read()).held

    assert [(row.consumer, row.entries, row.seconds >= 600) for row in rows] == [
        ("another", 2, False),
        ("worker", 3, True),
    ]


async def test_entries_that_a_restarted_pod_reads_again_are_not_idle(server):
    deliver_long_ago(server.client, 5)
    async with sampling(server.url) as sampler:
        before = await sampler.read()
        server.client.xreadgroup("workers", "worker", {"jobs": "0"})
        after = await sampler.read()

    assert [abandoned_entries(each, Fleet(1, 1, oldest_pod_age=60)) for each in (before, after)] == [5, 0]


async def test_a_renewed_job_keeps_its_age_beyond_the_first_page(server):
    deliver_long_ago(server.client, 700, seconds=9000)
    add(server.client, 1)
    async with sampling(server.url) as sampler:
        await sampler.read()
        ids = take(server.client, 1, "alive")
        server.client.xclaim("jobs", "workers", "alive", 0, ids, idle=600_000)
        await sampler.read()
        server.client.xclaim("jobs", "workers", "alive", 0, ids)
        (held,) = (row for row in (await sampler.read()).held if row.consumer == "alive")

    assert held.idle < 60 < 599 < held.seconds


@pytest.mark.realtime(seconds=5)
async def test_our_own_workers_long_job(server):
    create(server.client)
    add(server.client, 1)
    release = asyncio.Event()
    async with Redis.from_url(server.url) as redis, sampling(server.url) as sampler:
        worker = Worker(redis, "jobs", "workers", lambda message: release.wait(), claim_after=2)
        running = asyncio.create_task(worker.run(stop_on_signals=False))
        try:
            await eventually(lambda: server.client.xpending("jobs", "workers")["pending"], "the delivery")
            async with asyncio.timeout(60):
                while (held := (await sampler.read()).held[0]).seconds < 4 or held.idle >= 2:  # noqa: ASYNC110 (Redis is polled)
                    await asyncio.sleep(0.2)
        finally:
            worker.stop()
            release.set()
            await running

    assert held.renewed is not None
