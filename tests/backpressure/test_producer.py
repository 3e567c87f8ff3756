import asyncio
import contextlib
import subprocess
import sys
from types import SimpleNamespace

import pytest
from redis.asyncio import Redis

from queuescaler.backpressure import Priority, Producer, QueueFullError
from queuescaler.backpressure.producer import bound
from tests.backpressure.conftest import counting, waiting, working
from tests.support.streams import add, create, take, work
from tests.support.waiting import eventually


def producer(redis, **options):
    return Producer(redis, "jobs", "workers", **({"max_waiting": 100} | options))


async def send_all(producer, count, **options):
    for number in range(count):
        with contextlib.suppress(QueueFullError):
            await producer.send({"n": number}, **options)


async def test_reject_accepts_100_of_1000_and_sheds_900(server, redis):
    accepted, shed = counting("accepted"), counting("shed")

    await send_all(producer(redis), 1000)

    assert waiting(server.client) == list(range(100))
    assert (accepted(), shed()) == (100, 900)


async def test_drop_oldest_keeps_the_newest_100(server, redis):
    dropped = counting("dropped")

    await send_all(producer(redis, when_full="drop_oldest"), 1000)

    assert waiting(server.client) == list(range(900, 1000))
    assert dropped() == 900


async def test_drop_oldest_never_drops_an_entry_in_flight(server, redis):
    dropping = producer(redis, when_full="drop_oldest")
    await send_all(dropping, 20)
    in_flight = take(server.client, 10)

    await send_all(dropping, 500)

    assert [entry_id for entry_id, _ in server.client.xrange("jobs", count=10)] == in_flight
    assert len(waiting(server.client)) in range(98, 101)


async def test_block_delivers_all_1000_and_never_passes_the_bound(server, redis):
    handled, depths, blocking = [], [], producer(redis, when_full="block")

    async def handle(message):
        await asyncio.sleep(0.002)
        handled.append(int(message.fields[b"n"]))

    for number in range(100):
        await blocking.send({"n": number})
    depths.append(len(waiting(server.client)))
    async with working(redis, handle):
        for number in range(100, 1000):
            await blocking.send({"n": number})
            depths.append(len(waiting(server.client)))
        await eventually(lambda: len(handled) == 1000, "all to be handled")

    assert handled == list(range(1000))
    assert max(depths) == 100


async def test_block_gives_up_after_its_timeout(redis):
    blocking = producer(redis, max_waiting=1, when_full="block", block_for=0.1)
    await blocking.send({"n": 0})

    with pytest.raises(QueueFullError):
        await blocking.send({"n": 1})


async def test_the_tasks_of_one_producer_do_not_overshoot(server, redis):
    shared = producer(redis)

    await asyncio.gather(*(send_all(shared, 20) for _ in range(50)))

    assert 90 <= len(waiting(server.client)) <= 100


async def test_each_further_producer_overshoots_by_at_most_a_tenth_of_the_bound(server, redis):
    await asyncio.gather(*(send_all(producer(redis), 200) for _ in range(8)))

    assert 100 <= len(waiting(server.client)) <= 100 + 7 * 10


@pytest.mark.parametrize("when_full", ["reject", "drop_oldest"])
async def test_the_least_important_work_is_shed_first(server, redis, when_full):
    bounded, depths = producer(redis, when_full=when_full), []

    for priority in Priority:
        await send_all(bounded, 200, priority=priority)
        depths.append(len(waiting(server.client)))

    assert depths == [50, 80, 100]


async def test_an_age_bound(server, redis):
    create(server.client)
    server.client.xadd("jobs", {"n": -1}, id=f"{(server.client.time()[0] - 120) * 1000}-0")

    with pytest.raises(QueueFullError):
        await Producer(redis, "jobs", "workers", max_age=60).send({"n": 0})
    await Producer(redis, "jobs", "workers", max_age=600).send({"n": 1})
    await Producer(redis, "jobs", "workers", max_age=60, when_full="drop_oldest").send({"n": 2})

    assert waiting(server.client) == [1, 2]


async def test_retry_after_is_jittered_and_follows_the_drain_rate(server, redis):
    full = producer(redis)
    await send_all(full, 100)

    async def retry_after():
        with pytest.raises(QueueFullError) as refusal:
            await full.send({"n": 0}, priority=Priority.LOW)
        return refusal.value.retry_after

    stopped = {await retry_after() for _ in range(20)}
    assert len(stopped) == 20
    assert 10 <= min(stopped) <= max(stopped) <= 20
    work(server.client, 49)  # so that a few more would be enough
    for _ in range(600):
        if await retry_after() < 10:
            return
        await asyncio.sleep(0.1)
    pytest.fail("the drain rate was never used")


async def test_a_retried_send_adds_one_entry_even_when_the_stream_is_full(server, redis):
    duplicates, small = counting("duplicates"), producer(redis, max_waiting=10)

    ids = [await small.send({"n": 1}, key="order-1") for _ in range(2)]
    await send_all(producer(redis), 20)
    ids.append(await producer(redis, max_waiting=10).send({"n": 1}, key="order-1"))

    assert len(set(ids)) == 1
    assert (server.client.xlen("jobs"), duplicates()) == (21, 2)


@pytest.mark.parametrize("options", [{}, {"max_waiting": 0}, {"max_age": -1}, {"max_age": 1, "when_full": "drop"}])
def test_bad_settings_are_refused(options):
    with pytest.raises(ValueError, match=r"max_waiting|when_full"):
        Producer(Redis(), "jobs", "workers", **options)


def test_importing_the_library_loads_neither_kopf_nor_the_kubernetes_client():
    script = "import sys, queuescaler.backpressure.asgi; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()

    assert "redis" in modules
    assert not {"kopf", "kubernetes"} & set(modules)


async def test_drop_oldest_keeps_exactly_its_bound_behind_a_long_history(server, redis):
    create(server.client)
    add(server.client, 3000)
    work(server.client, 3000)
    dropping = producer(redis, max_waiting=500, when_full="drop_oldest")

    for _ in range(4):
        await send_all(dropping, 700)
        assert waiting(server.client) == list(range(200, 700))
        work(server.client, 150)


@pytest.mark.parametrize("producers", [1, 3])
@pytest.mark.slow
async def test_drop_oldest_holds_its_bound_beside_a_live_worker(server, redis, producers):
    create(server.client)
    dropped, depths = counting("dropped"), []
    all_of_them = [producer(redis, max_waiting=300, when_full="drop_oldest") for _ in range(producers)]

    for number in range(1500):
        before = dropped()
        await all_of_them[number % producers].send({"n": number})
        if number % 20 == 0:
            depths.append((len(waiting(server.client)), dropped() > before))
        if number % 4 == 0:
            server.client.xdel("jobs", *work(server.client, 1))

    assert max(depth for depth, _ in depths) <= 300 + 30 * (producers - 1)
    assert {depth for depth, dropping in depths if dropping} == {300}


async def test_drop_oldest_deletes_nothing_when_someone_else_has_made_room(server, redis):
    dropping, dropped = producer(redis, when_full="drop_oldest"), counting("dropped")
    await send_all(dropping, 100)
    server.client.xdel("jobs", *(entry_id for entry_id, _ in server.client.xrange("jobs")[40:60]))

    await send_all(dropping, 20)

    assert (len(waiting(server.client)), dropped()) == (100, 0)


async def test_drop_oldest_spares_what_another_group_has_in_flight(server, redis):
    dropping = producer(redis, when_full="drop_oldest")
    await send_all(dropping, 100)
    create(server.client, group="audit")
    take(server.client, 5, group="audit")

    await send_all(dropping, 300)

    assert waiting(server.client) == [*range(5), *range(200, 300)]


async def test_the_key_of_a_dropped_entry_can_be_sent_again(server, redis):
    dropping = producer(redis, max_waiting=2, when_full="drop_oldest")
    first = await dropping.send({"n": -1}, key="order-1")
    await send_all(dropping, 2)

    again = await dropping.send({"n": -1}, key="order-1")

    assert (again != first, waiting(server.client)) == (True, [1, -1])


async def test_a_drain_rate_from_before_an_idle_spell_refuses_nothing(server, redis, monkeypatch):
    now, bounded = 1000.0, Producer(redis, "jobs", "workers", max_age=5)
    monkeypatch.setattr(bound, "time", SimpleNamespace(monotonic=lambda: now))

    for _ in range(3):
        add(server.client, 10)  # another producer is first, so that this one never sees the queue empty
        for number in range(300):
            await bounded.send({"n": number})
        work(server.client, 310)
        now += 40

    assert server.client.xlen("jobs") == 930


async def test_a_message_of_4000_fields_is_sent_once_for_its_key(server, redis):
    fields, bounded = {f"field {number}": number for number in range(4000)}, producer(redis)

    ids = {await bounded.send(fields, key="wide") for _ in range(2)}

    assert [(entry_id, len(stored)) for entry_id, stored in server.client.xrange("jobs")] == [(*ids, 4001)]
