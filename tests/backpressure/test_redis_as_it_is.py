"""Full, demoted, refusing, and behind clients of every setting."""

import asyncio

import pytest
from redis.asyncio import Redis
from redis.exceptions import NoPermissionError, OutOfMemoryError, ResponseError

from queuescaler.backpressure import Producer, Retries, Worker
from tests.backpressure.conftest import DEAD, pending, working
from tests.support.address import primary_and_replica
from tests.support.redis_server import RedisServer
from tests.support.streams import add, create
from tests.support.waiting import eventually

BODY = b"x" * 2000


async def ignore(message):
    pass


@pytest.mark.parametrize("options", [{}, {"delete_when_done": True, "skip_keys_done_within": 600}])
@pytest.mark.slow
async def test_workers_empty_a_full_redis(options):
    async def handle(message):
        if message.key == b"0":
            raise ValueError

    with RedisServer("maxmemory 8mb") as server:
        async with Redis.from_url(server.url) as redis:
            producer, sent = Producer(redis, "jobs", "workers", max_waiting=10**6), 0
            with pytest.raises(OutOfMemoryError):  # noqa: PT012
                while await producer.send({"body": BODY}, key=str(sent)):
                    sent += 1
            server.client.config_set("maxmemory", "6mb")  # so that closing a connection makes no room

            async with working(redis, handle, retries=Retries(attempts=1), **options):
                await eventually(lambda: server.client.xlen("jobs") < 1100 and not pending(server.client), "room")
            await producer.send({"body": BODY})

        assert (sent > 2000, server.client.xlen(DEAD)) == (True, 1)


async def test_worker_and_producer_follow_a_failover():
    done = set()

    async def handle(message):
        done.add(message.id)

    async with (
        primary_and_replica() as pair,
        Redis.from_url(pair.url) as sending,
        Redis.from_url(pair.url) as reading,
        working(reading, handle, concurrency=5),
    ):
        producer = Producer(sending, "jobs", "workers", max_waiting=1000)
        sent = await asyncio.gather(*(producer.send({"n": n}) for n in range(50)))
        await eventually(lambda: len(done) == 50, "the first half")
        await pair.fail_over()

        sent += await asyncio.gather(*(producer.send({"n": n}, key=str(n) if n % 2 else None) for n in range(50)))

        await eventually(lambda: done == set(sent) and not pending(pair.primary.client), "the second half")
        assert pair.primary.client.xlen("jobs") == 100


async def test_a_key_of_another_type_is_raised(server, redis):
    server.client.set("jobs", "text")

    with pytest.raises(ResponseError, match="WRONGTYPE"):
        await Worker(redis, "jobs", "workers", ignore).run(stop_on_signals=False)
    with pytest.raises(ResponseError, match="WRONGTYPE"):
        await Producer(redis, "jobs", "workers", max_waiting=1).send({"n": 1})


@pytest.mark.parametrize(
    ("denied", "options"), [("xreadgroup", {}), ("xack", {}), ("xdel", {"delete_when_done": True})]
)
async def test_a_refusal_is_raised(denied, options):
    with RedisServer(f"user worker on nopass ~* +@all -{denied}") as server:
        add(server.client, 1)
        async with Redis(port=server.port, username="worker", password="any") as redis:
            with pytest.raises((NoPermissionError, ResponseError), match=r"no permissions|can't run this command"):
                await Worker(redis, "jobs", "workers", ignore, **options).run(stop_on_signals=False)


async def test_a_user_who_may_touch_only_the_stream_still_works():
    with RedisServer("user app on nopass ~jobs +@all") as server:
        async with Redis(port=server.port, username="app", password="any") as redis, working(redis, ignore):
            await Producer(redis, "jobs", "workers", max_waiting=10).send({"n": 1})
            await eventually(lambda: server.client.xinfo_groups("jobs")[0]["entries-read"], "the read")

        assert not pending(server.client)


async def test_300_sends_at_once_from_each_of_several_producers(server, redis):
    producers = [Producer(redis, "jobs", "workers", max_waiting=10_000) for _ in range(5)]

    ids = await asyncio.gather(*(producer.send({"n": n}) for producer in producers for n in range(300)))

    assert len(set(ids)) == server.client.xlen("jobs") == 1500


@pytest.mark.parametrize("protocol", [None, 2, 3])
@pytest.mark.parametrize("legacy", [True, False])
async def test_every_shape_of_reply(server, protocol, legacy):
    attempts = []

    async def handle(message):
        attempts.append((message.fields[b"n"], message.attempt))

    async with Redis.from_url(server.url, protocol=protocol, legacy_responses=legacy) as redis:
        producer = Producer(redis, "jobs", "workers", max_waiting=2, when_full="drop_oldest")
        for number in range(3):
            await producer.send({"n": number}, key=str(number))
        ((_, ((taken, _),)),) = server.client.xreadgroup("workers", "dead", {"jobs": ">"}, count=1)
        server.client.xclaim("jobs", "workers", "dead", 0, [taken], idle=60_000, justid=True)
        async with working(redis, handle):
            await eventually(lambda: len(attempts) == 2, "both")

    assert attempts == [(b"1", 2), (b"2", 1)]


async def test_what_another_worker_has_claimed_is_neither_renewed_nor_given_back(server, redis):
    def rows():
        return {row["message_id"]: row for row in server.client.xpending_range("jobs", "workers", "-", "+", 9)}

    async def fail(message):
        raise ValueError

    lost, kept = add(server.client, 2)
    async with working(redis, fail, claim_after=4, retries=Retries(first_delay=3600, longest_delay=3600)):
        await eventually(lambda: len(server.client.xinfo_groups("jobs")) and len(rows()) == 2, "both to be held")

        def renewed_while_the_other_worker_renews_its_own():
            server.client.xclaim("jobs", "workers", "other", 0, [lost], justid=True)
            idles.append(rows()[kept]["time_since_delivered"])
            return idles[-1] < max(idles)

        idles = []
        await eventually(renewed_while_the_other_worker_renews_its_own, "a renewal", every=0.05)

    assert {entry: row["consumer"] for entry, row in rows().items()} == {lost: b"other", kept: b"#returned"}


async def test_clean_stops_leave_no_consumer(server, redis, monkeypatch):
    create(server.client)

    for number in range(200):
        monkeypatch.setenv("POD_NAME", f"pod-{number}")
        add(server.client, 1)

        async def handle(message):
            worker.stop()  # noqa: B023

        worker = Worker(redis, "jobs", "workers", handle)
        await worker.run(stop_on_signals=False)

    assert (server.client.xinfo_consumers("jobs", "workers"), pending(server.client)) == ([], 0)
