"""What is special to Celery. The quick tests take their keys and heartbeats from the real library, in this process."""

import math
import time
from contextlib import AsyncExitStack, ExitStack, aclosing

import pytest
from celery import Celery
from kombu import Exchange, Queue, pools
from redis.asyncio import Redis, RedisCluster

from queuescaler.queues.celery.wire import BYTES_PER_READING
from queuescaler.queues.reader import PodNames, Quota
from queuescaler.scaling.decision import Trouble
from queuescaler.scaling.sample import Effect, Problem, UnmeasurableError
from tests.libraries.harness import DRAIN_TIME
from tests.libraries.with_celery.broker import CHANNEL, Broker
from tests.libraries.with_celery.library import LIBRARY, WORKER
from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually


@pytest.fixture
def library():
    return LIBRARY


@pytest.fixture
async def broker(server, monkeypatch):
    pools.reset()  # kombu would remember having made the bindings that the last test left
    monkeypatch.setattr("queuescaler.queues.celery.reader.LEAST_GAP_SECONDS", 0)
    async with AsyncExitStack() as stack:
        yield Broker(server, stack)


def send(app, count, *arguments, **options):
    for _ in range(count):
        app.send_task("job", arguments, **options)


def reasons(reading):
    return {remark.reason: remark.effect for remark in reading.remarks}


async def test_every_priority_and_prefetched_tasks_wait_but_not_another_apps(broker):
    app = broker.app()
    for priority in (0, 3, 5, 9):
        send(app, 2, "s3cret", priority=priority)
    send(app, 4, queue="theirs")
    broker.prefetch(app, 3)
    broker.prefetch(app, 4, "theirs")
    reader = broker.reader()

    reading = await reader.read(broker.client)

    assert (reading.waiting, reading.buffered, reading.in_flight, reading.in_order) == (8, 0, 0, False)
    assert "s3cret" not in repr(reading)


async def test_a_prefix_steps_a_separator_and_an_exchange_of_ones_own(broker):
    app = broker.app(
        broker_transport_options={"global_keyprefix": "shop:", "priority_steps": list(range(10)), "sep": ":"},
        task_queues=[Queue("mail", Exchange("shop"), routing_key="outgoing")],
    )
    send(app, 5, queue="mail", priority=7)
    broker.prefetch(app, 2, "mail")
    reader = broker.reader("mail", globalKeyPrefix="shop:", prioritySteps=list(range(10)), separator=":")

    assert (await reader.read(broker.client)).waiting == 5
    await broker.listening(channel=f"shop:{CHANNEL}")
    broker.beat(app, "celery@a", processed=1, active=1)
    await broker.read_until(reader, lambda reading: reading.in_flight == 1)


async def test_an_eta_task_arrives_when_it_is_due_in_a_list_or_in_a_worker(broker):
    app, reader = broker.app(), broker.reader()
    send(app, 1, countdown=1.5)
    broker.prefetch(app, 1)
    send(app, 1, countdown=1.5)
    send(app, 100, countdown=86400)
    send(app, 2, countdown=600)
    await broker.read_until(reader, lambda reading: reading.waiting == 2)
    send(app, 1)

    reading = await reader.read(broker.client)

    assert (reading.waiting, [each.messages for each in reading.upcoming]) == (3, [2])
    assert 580 < reading.upcoming[0].seconds <= 600


@pytest.mark.parametrize("count", [1, 50])
async def test_a_task_sent_with_an_eta_in_the_past_has_waited_only_since_it_was_sent(broker, count):
    app, reader, began = broker.app(), broker.reader(), time.time()
    await reader.read(broker.client)
    send(app, count, countdown=-3600)

    readings = [await reader.read(broker.client) for _ in range(3)]

    assert {each.waiting for each in readings} == {count}
    assert max(each.oldest_age for each in readings) <= time.time() - began


async def test_tasks_that_overtake_a_backlog_unseen_may_be_its_own_queues(broker):
    app, reader = broker.app(), broker.reader("mail", "idle")
    await reader.read(broker.client)
    await broker.listening()
    broker.beat(app, "celery@a", processed=0)
    send(app, 100, queue="mail", priority=9)
    send(app, 1, queue="mail", priority=0)
    await reader.read(broker.client)
    broker.server.client.delete("mail")
    await reader.read(broker.client)

    broker.beat(app, "celery@a", processed=51)
    reading = await broker.read_until(reader, lambda reading: reading.completed == 51)

    assert [share.reading.completed for share in reading.shares] == pytest.approx([51, 0], abs=1)


async def test_another_apps_tasks_that_fill_the_window_are_mentioned_and_keep_no_pod(broker, monkeypatch):
    monkeypatch.setattr("queuescaler.queues.celery.unacked.WINDOW", 4)
    app = broker.app()
    send(app, 5, queue="theirs")
    broker.prefetch(app, 5, "theirs")

    reading = await broker.reader().read(broker.client)

    assert (reading.estimated, reasons(reading)["TasksUnseen"]) == (True, Effect.NONE)


async def test_in_a_full_operator_fewer_prefetched_tasks_are_read_and_it_says_so(broker):
    app = broker.app()
    send(app, 10)
    broker.prefetch(app, 10)

    reading = await broker.reader(quota=Quota(4)).read(broker.client)

    assert (reading.waiting, reading.blind, reasons(reading)["TasksUnseen"]) == (4, True, Effect.KEEPS_ONE_POD)


async def test_a_subscription_that_never_gets_through_does_not_hold_the_fleet_for_ever(broker, monkeypatch):
    async def dropped(*_):  # as by a proxy that has no pub/sub
        raise ConnectionError

    monkeypatch.setattr("queuescaler.queues.celery.heartbeats.Subscription._listen", dropped)

    reading = await broker.read_until(broker.reader(), lambda reading: "Listening" not in reasons(reading))

    assert reasons(reading)["NoHeartbeats"] is Effect.KEEPS_ONE_POD


async def test_a_subscription_that_failed_only_while_redis_was_down_wakes_no_fleet(broker, monkeypatch):
    attempts = []

    async def refused(*_):
        attempts.append(1)
        raise ConnectionError

    monkeypatch.setattr("queuescaler.queues.celery.heartbeats.Subscription._listen", refused)
    monkeypatch.setattr("queuescaler.queues.celery.heartbeats.RETRY_SECONDS", 0.001)
    reader = broker.reader()
    await reader.read(broker.client)
    await eventually(lambda: len(attempts) > 20, "many attempts, with no reading between them")

    assert reasons(await reader.read(broker.client))["Listening"] is Effect.HOLDS


async def test_overdue_tasks_keep_their_age_when_the_list_has_to_be_read_again(broker):
    app, reader = broker.app(), broker.reader()
    send(app, 4, countdown=-3600)
    taken = broker.server.client.rpop("celery")
    await reader.read(broker.client)
    broker.server.client.rpop("celery")
    broker.server.client.rpush("celery", taken)

    assert (await reader.read(broker.client)).oldest_age >= 3600


async def test_more_etas_than_are_remembered_make_the_count_an_estimate(broker, monkeypatch):
    monkeypatch.setattr("queuescaler.queues.celery.lists.MAX_ETAS", 10)
    monkeypatch.setattr("queuescaler.queues.celery.reader.ROUND", 0.01)
    send(broker.app(), 30, countdown=86400)

    reading = await broker.read_until(broker.reader(), lambda reading: "NoWorkerHeard" in reasons(reading))

    assert (reading.waiting, reading.estimated, reasons(reading)["NoWorkerHeard"]) == (20, True, Effect.HOLDS)


async def test_with_the_first_protocol_the_eta_is_in_the_body(broker):
    app, reader = broker.app(task_protocol=1), broker.reader()
    send(app, 200, countdown=86400)
    broker.prefetch(app, 100)

    assert (await reader.read(broker.client)).waiting == 0


async def test_a_task_that_a_worker_holds_for_later_needs_that_pod_and_no_other(broker):
    app = broker.app()
    send(app, 70, countdown=600)
    broker.prefetch(app, 70)

    reading = await broker.reader().read(broker.client)

    assert [(round(seconds, -2), messages) for seconds, messages in reading.upcoming] == [(600, 0)]


async def test_entries_beyond_the_budget_are_put_right_once_they_are_read(broker):
    app, reader = broker.app(), broker.reader()
    for countdown in (None, None, 3600) * 130:
        send(app, 1, countdown=countdown)
    broker.prefetch(app, 390)

    readings = [await reader.read(broker.client) for _ in range(6)]

    assert readings[-1].waiting == 260


async def test_far_etas_never_count_as_waiting_while_they_are_read_or_put_back(broker):
    app, reader = broker.app(), broker.reader()
    send(app, 400, countdown=86400)
    readings = [await reader.read(broker.client)]
    with app.connection_for_read() as connection:
        for _ in range(200):
            connection.default_channel.basic_get("celery")
        readings += [await reader.read(broker.client) for _ in range(2)]
    readings += [await reader.read(broker.client) for _ in range(3)]

    assert broker.server.client.llen("celery") == 400
    assert {(each.waiting, each.arrived, each.upcoming) for each in readings} == {(0, 0, ())}


async def test_only_our_workers_count_and_totals_outlive_them_and_the_connection(broker):
    ours, pods = "celery@high-mail-7d4b9c6f5-x2x4z", PodNames("mail-", ["mail-7d4b9c6f5-x2x4z"], math.inf)
    app, reader = broker.app(), broker.reader(pods=pods)
    await reader.read(broker.client)
    await broker.listening()
    for processed in (500, 510):
        broker.beat(app, "celery@mail-slow-7d4b9c6f5-b2b4c", 10 * processed, active=8)
        broker.beat(app, ours, processed, active=2)
    reading = await broker.read_until(reader, lambda reading: reading.arrived)
    assert (reading.arrived, reading.in_flight) == (10, 2)
    assert {held.consumer.rpartition(":")[0] for held in reading.held} == {ours}

    broker.server.client.client_kill_filter(_type="pubsub")
    await broker.listening()
    broker.beat(app, ours, 515, active=2, kind="worker-offline")
    after = await broker.read_until(reader, lambda reading: not reading.in_flight)

    assert (after.arrived, after.completed - reading.completed, after.held) == (15, 7, ())
    assert after.epoch == reading.epoch


async def test_the_subscription_follows_a_failover_and_start_over_and_ends_with_aclose(broker):
    reader = broker.reader()
    await reader.read(broker.client)
    await broker.listening()
    with RedisServer() as server:
        async with AsyncExitStack() as stack:
            other = Broker(server, stack)
            reader.start_over()
            await reader.read(other.client)
            await other.listening()
            await broker.listening(0)
            other.beat(other.app(), "celery@a", processed=3, active=3)
            await other.read_until(reader, lambda reading: reading.in_flight == 3)

            await reader.aclose()

            await other.listening(0)


async def test_a_hundred_readers_share_one_connection_outside_the_pool(broker):
    readers = [broker.reader() for _ in range(100)]
    for reader in readers:
        await reader.read(broker.client)

    await broker.listening(1)
    assert not broker.client.connection_pool._in_use_connections


async def test_with_late_acks_a_running_task_is_not_waiting(broker):
    app, reader = broker.app(), broker.reader(acksLate=True)
    send(app, 12)
    broker.prefetch(app, 8)
    await reader.read(broker.client)
    await broker.listening()
    broker.beat(app, "celery@a", processed=2, active=2)

    reading = await broker.read_until(reader, lambda reading: reading.in_flight)

    assert (reading.waiting, reading.in_flight, reading.estimated) == (10, 2, True)


async def test_a_user_who_may_not_subscribe_gets_the_backlog_and_keeps_a_pod(broker):
    broker.server.client.execute_command("ACL", "SETUSER", "deaf", "on", ">p", "~*", "+@read", "+time")
    send(broker.app(), 3)
    with ExitStack() as stack:
        stack.callback(broker.server.client.acl_deluser, "deaf")
        async with aclosing(Redis.from_url(broker.server.url, username="deaf", password="p")) as broker.client:
            reading = await broker.read_until(broker.reader(), lambda reading: "NoHeartbeats" in reasons(reading))

    assert (reading.waiting, reading.estimated, reasons(reading)["NoHeartbeats"]) == (3, True, Effect.KEEPS_ONE_POD)


async def test_an_empty_database_is_an_empty_queue_with_no_sign_of_celery(broker):
    app, reader = broker.app(), broker.reader()
    reading = await reader.read(broker.client)
    assert (reading.waiting, reasons(reading)["NoSignOfCelery"]) == (0, Effect.NONE)

    send(app, 1)
    app.control.purge()

    assert "NoSignOfCelery" not in reasons(await reader.read(broker.client))


@pytest.mark.parametrize("key", ["celery", "unacked_index"])
async def test_a_key_of_the_wrong_type_is_named(broker, key):
    broker.server.client.set(key, "s3cret")

    with pytest.raises(UnmeasurableError, match=key) as caught:
        await broker.reader().read(broker.client)

    assert caught.value.problem is Problem.WRONG_TYPE


async def test_a_cluster_is_refused(broker):
    async with aclosing(RedisCluster(host="127.0.0.1", port=broker.server.port)) as cluster:
        with pytest.raises(UnmeasurableError, match="Cluster"):
            await broker.reader().read(cluster)


async def test_nonsense_in_the_keys_and_on_the_channel_is_no_error(broker):
    reader, client = broker.reader(), broker.server.client
    junk = [b"\xff", b"[" * 5000, b"null", b'{"headers": {"eta": 7}, "body": "W10="}', b"[1, 2, 3]"]
    client.lpush("celery", *junk)
    client.hset("unacked", mapping=dict(enumerate(junk)))
    client.zadd("unacked_index", dict.fromkeys(range(5), 1) | {"x": "inf"})
    await reader.read(broker.client)
    await broker.listening()
    for each in junk:
        client.publish(CHANNEL, each)
    broker.beat(broker.app(), "celery@a", processed=1, active=1)

    assert (await broker.read_until(reader, lambda reading: reading.in_flight)).waiting == 5


def bytes_out(broker):
    return broker.server.client.info("stats")["total_net_output_bytes"]


async def test_large_messages_are_read_less_often(broker):
    app = broker.app()
    send(app, 5, "x" * (BYTES_PER_READING // 2))
    broker.prefetch(app, 1)
    reader = broker.reader()
    await reader.read(broker.client)
    before = bytes_out(broker)

    readings = [await reader.read(broker.client) for _ in range(8)]

    assert bytes_out(broker) - before < 1.25 * 8 * BYTES_PER_READING
    assert {each.waiting for each in readings} == {5}


@pytest.mark.slow
async def test_huge_tasks_among_small_ones_are_hardly_read_and_are_forgotten_once_they_have_gone(broker):
    app, reader, client = broker.app(), broker.reader(), broker.server.client
    for _ in range(4):
        send(app, 60)
        await reader.read(broker.client)
    send(app, 1, "x" * 3_750_000)  # 5 MB, in base64
    huge = client.lindex("celery", 0)
    for place in range(79):
        client.lpush("celery", huge.replace(b'"delivery_tag": "', b'"delivery_tag": "%d' % place))
    client.hset("unacked", mapping=dict.fromkeys(range(20), b'[%s, "", "celery"]' % huge))
    client.zadd("unacked_index", dict.fromkeys(range(20), time.time()))
    before = bytes_out(broker)

    for _ in range(10):
        await reader.read(broker.client)
    spent = bytes_out(broker) - before
    client.delete("celery", "unacked", "unacked_index")
    send(app, 5, countdown=86400)

    assert spent < 30e6
    assert (await reader.read(broker.client)).waiting == 0


async def test_the_user_of_the_second_release_works_and_is_told_what_it_lacks(broker):
    rules = "~celery* ~unacked ~unacked_index ~_kombu.binding.* &/*.celeryev/worker.* +time +llen +lrange +zrange"
    rules += " +hmget +exists +srandmember +subscribe +select"
    broker.server.client.execute_command("ACL", "SETUSER", "old", "on", ">p", *rules.split())
    broker.stack.callback(broker.server.client.acl_deluser, "old")
    send(app := broker.app(), 5)
    send(app, 5, countdown=86400)
    broker.prefetch(app, 2)
    async with aclosing(Redis.from_url(broker.server.url, username="old", password="p", protocol=2)) as broker.client:
        reading = await broker.read_until(broker.reader(), lambda reading: reading.waiting == 5)

    assert ["MEMORY USAGE" in each.message for each in reading.remarks if each.reason == "SizesUnknown"] == [True]


@pytest.mark.parametrize(
    ("node", "is_ours"),
    [
        ("celery@mail-7d4b9c6f5-x2x4z", True),
        ("celery@worker1.mail-7d4b9c6f5-x2x4z", True),
        ("celery@high-mail-7d4b9c6f5-x2x4z", True),
        ("celery@mail-7d4b9c6f5-x2x4z-high", True),
        ("celery@mail-7d4b9c6f5-b2b4c", False),  # of the same name, in another namespace
        ("w1@mail-0.mail.shop.svc.cluster.local", True),
        ("celery@high-mail-1", True),
        ("celery@slow-mail-0", False),
        ("celery@mail-10", False),
        ("celery@mail-0-b", False),
        ("celery@email-0", False),
    ],
)
def test_node_names(node, is_ours):
    pods = PodNames("mail-", ["mail-7d4b9c6f5-x2x4z", "mail-0", "mail-1"], listed_at=2)

    assert pods.host(node, 1, [node, "celery@mail-0"]) is is_ours


async def test_a_worker_whose_pod_is_not_listed_yet_holds_the_fleet_and_loses_no_count(broker, monkeypatch):
    monkeypatch.setattr("queuescaler.queues.celery.reader.ROUND", 0.01)
    app, reader = broker.app(), broker.reader(pods=(pods := PodNames("mail-")))
    await reader.read(broker.client)
    await broker.listening()
    for processed in (0, 3):
        broker.beat(app, "celery@mail-0", processed)

    unlisted = await broker.read_until(reader, lambda _: pods.wanted_since > pods.listed_at)
    pods.names, pods.listed_at = ["mail-0"], time.monotonic()

    assert (unlisted.completed, reasons(unlisted)["Listening"]) == (0, Effect.HOLDS)
    await broker.read_until(reader, lambda reading: reading.completed == 3)


@pytest.mark.realtime(seconds=65)
async def test_without_heartbeats_the_promise_is_kept_and_a_busy_fleet_stays_awake(run):
    changes = {"minReplicas": 0, "scaleDown": {"delay": "2s"}, "workers": {"startupTime": "5s"}}
    # Busy workers are stopped here. A local pool signals their children too, which would end prefork's tasks.
    async with run.scaled([*WORKER, "--without-heartbeat", "--pool", "threads"], **changes):
        await run.offer(workers_worth=3, seconds=35)  # the last would wait 70 s for one worker
        await run.finish()
        await run.until(lambda: run.fleet.replicas == 1, "the fleet to shrink")
        began = len(run.reports)
        run.send(1, 14)  # the keys show nothing of it, for far longer than the delay and the grace period
        await run.finish()

    print(f"RESULT longest wait {max(run.waits):.1f}s, {max(each.decision.replicas for each in run.reports)} replicas")
    assert max(run.waits) < DRAIN_TIME
    assert all(each.decision.replicas for each in run.reports[began:])
    assert reasons(run.readings[-1]) == {"NoHeartbeats": Effect.KEEPS_ONE_POD}


@pytest.mark.realtime(seconds=50)
async def test_a_far_eta_lets_the_fleet_sleep_and_does_not_wake_it(run):
    async with run.scaled(minReplicas=0, scaleDown={"delay": "2s"}):
        run.send(20, delay=3000)
        run.send(1)
        await run.until(lambda: run.done == 1 and run.client.hlen("unacked") == 20, "a worker to take them all")
        await run.until(lambda: run.client.llen("celery") == 20, "the worker to stop, and put them back")
        began, since = len(run.reports), time.monotonic()
        await run.until(lambda: len(run.reports) >= began + 8, "more decisions")

    print(f"RESULT asleep for {time.monotonic() - since:.0f}s")
    assert {(each.decision.replicas, each.sample.queue.waiting) for each in run.reports[began:]} == {(0, 0)}
    assert run.readings[-1].arrived == run.readings[-1].completed == 1


async def test_a_misspelt_queue_does_not_pass_for_an_empty_one(broker):
    broker.app().send_task("job")

    reading = await broker.reader("celery", "celrey").read(broker.client)

    assert ["'celrey'" in each.message for each in reading.remarks if each.reason == "NoSignOfQueue"] == [True]


@pytest.mark.realtime(seconds=35)
async def test_workers_that_have_stopped_consuming_are_named_and_replaced_in_time(run):
    async with run.scaled(minReplicas=2, drainTime="40s"):
        await run.until(lambda: run.readings and "NoWorkerHeard" not in reasons(run.readings[-1]), "a heartbeat")
        with Celery(broker=run.server.url, set_as_current=False) as app:
            await run.until(lambda: len(app.control.ping(timeout=0.3)) == 2, "both workers")
            run.send(12)
            await run.finish()
            app.control.cancel_consumer("celery", reply=True, limit=2, timeout=30)
        await run.offer(workers_worth=1, seconds=25)
        await run.finish()

    print(f"RESULT longest wait {max(run.waits):.1f}s, {max(each.decision.replicas for each in run.reports)} replicas")
    assert max(run.waits) < 40
    assert Trouble.NOT_CONSUMED in {each.decision.alarm.trouble for each in run.reports if each.decision.alarm}
    assert max(each.deaf for each in run.readings) >= 2
