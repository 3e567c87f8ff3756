import asyncio
import os
import time
from itertools import pairwise

import pytest
from redis.asyncio import Redis
from redis.exceptions import ResponseError

from queuescaler.backpressure import Batches, Retries, Worker
from tests.backpressure.conftest import DEAD, QUICK, counting, pending, working
from tests.support.streams import add, create, take
from tests.support.waiting import eventually


class Handler:
    """Records bodies. It fails on b"poison", and waits while `gate` is closed."""

    def __init__(self):
        self.seen, self.done, self.gate = [], [], asyncio.Event()
        self.gate.set()

    async def __call__(self, message):
        self.seen.append(message.fields[b"body"])
        await self.gate.wait()
        if message.fields[b"body"] == b"poison":
            raise ValueError("can't digest that")
        self.done.append(message.fields[b"body"])


@pytest.fixture
def handler(server):
    create(server.client)
    return Handler()


async def test_it_holds_only_as_many_as_it_has_slots_and_is_named_after_its_pod(server, redis, handler, monkeypatch):
    monkeypatch.setenv("POD_NAME", "mailer-abc")
    add(server.client, 50)
    handler.gate.clear()

    async with working(redis, handler, concurrency=3):
        await eventually(lambda: len(handler.seen) == 3, "three to start")
        holders = server.client.xpending("jobs", "workers")["consumers"]
        handler.gate.set()
        await eventually(lambda: len(handler.done) == 50, "the rest")

    assert holders == [{"name": f"mailer-abc#{os.getpid()}".encode(), "pending": 3}]
    assert pending(server.client) == 0


async def test_it_creates_the_group_and_skips_nothing_that_was_sent_before(server):
    handler = Handler()
    add(server.client, 5, body=b"\xff")

    async with Redis.from_url(server.url, protocol=3) as redis, working(redis, handler, delete_when_done=True):
        await eventually(lambda: len(handler.done) == 5, "all five")

    assert server.client.xlen("jobs") == 0


async def test_a_stop_lets_the_work_in_hand_finish_and_takes_no_more(server, redis, handler):
    add(server.client, 5)
    handler.gate.clear()

    async with working(redis, handler, concurrency=2) as worker:
        await eventually(lambda: len(handler.seen) == 2, "two to start")
        worker.stop()
        handler.gate.set()

    assert (len(handler.seen), len(handler.done), pending(server.client)) == (2, 2, 0)


async def test_a_poison_message_is_dead_lettered_with_its_error(server, redis, handler):
    (poison,), retried = add(server.client, 1, body=b"poison"), counting("retried")

    async with working(redis, handler, retries=QUICK):
        ((_, letter),) = await eventually(lambda: server.client.xrange(DEAD), "the dead letter")

    about = {b"_id": poison, b"_group": b"workers", b"_attempts": b"3", b"_error": b'ValueError("can\'t digest that")'}
    assert letter == {b"body": b"poison"} | about
    assert (len(handler.seen), retried(), pending(server.client)) == (3, 2, 0)


async def test_a_poison_message_delays_no_other_and_is_handed_on_at_a_stop(server, redis, handler):
    add(server.client, 1, body=b"poison")
    add(server.client, 100)

    async with working(redis, handler, retries=Retries(first_delay=3600, longest_delay=3600), claim_after=3600):
        await eventually(lambda: len(handler.done) == 100, "the others, through the only slot")
    async with working(redis, handler, retries=QUICK, claim_after=3600):
        await eventually(lambda: server.client.xlen(DEAD), "the next worker to claim it at once")

    assert pending(server.client) == 0


async def test_a_message_is_not_acknowledged_unless_its_dead_letter_is_stored(server, redis, handler):
    server.client.set(DEAD, "not a stream")
    add(server.client, 1, body=b"poison")

    with pytest.raises(ResponseError, match="WRONGTYPE"):
        await Worker(redis, "jobs", "workers", handler, retries=Retries(attempts=1)).run(stop_on_signals=False)

    assert pending(server.client) == 1


async def test_one_bad_message_in_a_batch_does_not_take_the_others_with_it(server, redis, handler):
    sizes = []

    async def handle(batch):
        sizes.append(len(batch))
        for message in batch:
            await handler(message)

    add(server.client, 1, body=b"poison")
    add(server.client, 9)

    async with working(redis, Batches(handle, size=5), retries=Retries(attempts=1, first_delay=0.01)):
        await eventually(lambda: len(handler.done) == 9 and server.client.xlen(DEAD), "all to be dealt with")

    assert sizes[:3] == [5, 2, 1], "halves, down to the bad one"
    assert server.client.xlen(DEAD) == 1


async def test_a_dead_workers_message_is_claimed_and_one_that_kills_workers_is_not_run_again(server, redis, handler):
    innocent, killer = *add(server.client, 1), *add(server.client, 1, body=b"killer")
    take(server.client, 2, "dead")
    for entry_id, deliveries in ((innocent, 1), (killer, 3)):
        server.client.xclaim("jobs", "workers", "dead", 0, [entry_id], idle=60_000, retrycount=deliveries)

    async with working(redis, handler, retries=QUICK):
        await eventually(lambda: not pending(server.client), "both to be dealt with")

    assert handler.seen == [b"x"]
    assert b"died" in server.client.xrange(DEAD)[0][1][b"_error"]


async def test_a_long_job_is_kept_from_being_claimed(server, redis, handler):
    add(server.client, 1)
    handler.gate.clear()
    idles = []

    def three_heartbeats():
        idles.extend(
            row["time_since_delivered"] for row in server.client.xpending_range("jobs", "workers", "-", "+", 1)
        )
        return sum(later < earlier for earlier, later in pairwise(idles)) >= 3

    async with working(redis, handler, claim_after=1):
        await eventually(three_heartbeats, "its idle time to be reset", every=0.02)
        handler.gate.set()

    assert handler.seen == handler.done == [b"x"]


async def test_a_key_that_is_done_is_skipped(server, redis, handler):
    duplicates = counting("duplicates")
    for key in ("a", "a", "b"):
        server.client.xadd("jobs", {"body": key, "_key": key})

    async with working(redis, handler, skip_keys_done_within=3600):
        await eventually(lambda: b"b" in handler.done, "the last")

    assert (handler.done, duplicates(), pending(server.client)) == ([b"a", b"b"], 1, 0)


def test_a_window_shorter_than_the_retries_is_refused():
    with pytest.raises(ValueError, match="165s"):
        Worker(Redis(), "jobs", "workers", Handler(), skip_keys_done_within=164)


async def test_a_message_too_old_to_matter_expires(server, redis, handler):
    expired = counting("expired")
    server.client.xadd("jobs", {"body": "old", "_key": "a"}, id=f"{int(time.time() - 7200) * 1000}-0")
    server.client.xadd("jobs", {"body": "new", "_key": "a"})

    async with working(redis, handler, expire_after=3600, skip_keys_done_within=3600):
        await eventually(lambda: handler.done, "the new one")

    assert (handler.seen, expired(), pending(server.client)) == ([b"new"], 1, 0)


async def test_slow_start_begins_with_one_slot_and_reaches_them_all(server, redis, handler):
    add(server.client, 20)
    handler.gate.clear()

    async with working(redis, handler, concurrency=10, slow_start=100_000):
        await eventually(lambda: handler.seen, "the first")
        assert pending(server.client) == 1
        handler.gate.set()
    add(server.client, 20)
    handler.gate.clear()
    async with working(redis, handler, concurrency=10, slow_start=0.5):
        try:
            await eventually(lambda: pending(server.client) == 10, "all ten, though no job has ended", timeout=20)
        finally:
            handler.gate.set()
