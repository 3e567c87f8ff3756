"""The BullMQ reader, on keys that BullMQ and Bull wrote."""

import asyncio
import json
import time
from dataclasses import replace

import pytest

from queuescaler.queues.bullmq.events import MOST_BYTES
from queuescaler.queues.bullmq.limits import ABSENCES
from queuescaler.queues.bullmq.reader import MAX_ACTIVE_JOBS, BullMqReader
from queuescaler.queues.reader import Quota
from queuescaler.resource.queues import BullMq
from queuescaler.scaling.decide import decide
from queuescaler.scaling.sample import Allowance, Begun, Fleet, Pod, Problem, Removal, Sample, UnmeasurableError
from queuescaler.scaling.settings import Settings
from queuescaler.scaling.state import State
from tests.libraries.with_bullmq import fixtures
from tests.libraries.with_bullmq.fixtures import (
    FAIL,
    FINISH,
    FIRST_ACL,
    add,
    ago,
    begun,
    counts,
    reading_where,
    sampling_of,
)
from tests.libraries.with_bullmq.library import LIBRARY
from tests.support.redis_cluster import three_nodes
from tests.support.streams import failure_of
from tests.support.waiting import eventually

driver, bullmq, sampler = fixtures.driver, fixtures.bullmq, fixtures.sampler
unlogged, either = fixtures.unlogged, fixtures.either


async def test_jobs_are_counted_in_each_state_even_if_finished_ones_are_removed(bullmq, sampler):
    bullmq("")
    assert counts(await sampler.read()) == (0, 0, 0, 0)

    bullmq(add(4, removeOnComplete=True) + add(3, priority=5) + add(2, delay=60_000) + 2 * FINISH + "await take();")
    reading = await sampler.read()

    assert counts(reading) == (4, 1, 7, 2)
    assert [(share.stream, share.group, counts(share.reading)) for share in reading.shares] == [
        ("mail", "", (4, 1, 7, 2))
    ]
    assert [(round(each.seconds, -1), each.messages) for each in reading.upcoming] == [(60, 2)]
    assert not reading.estimated


async def test_no_data_crosses_the_network(bullmq, sampler, server):
    size = 1_000_000  # far more than INFO's reply and the other clients' chatter, which are counted too
    bullmq(
        f"for (const priority of [0, 0, 0, 1]) await queue.add('job', 'x'.repeat({size}), {{priority}}); await take();"
    )
    before = server.client.info("stats")["total_net_output_bytes"]

    assert counts(await sampler.read()) == (3, 1, 4, 0)
    assert server.client.info("stats")["total_net_output_bytes"] - before < size


@pytest.mark.parametrize("oldest", [0, 1, 7, 2_000_000])
async def test_the_oldest_job_may_have_any_priority(bullmq, unlogged, oldest):
    others = "".join(add(2, priority=priority) for priority in (0, 7, *range(10, 30), 2_000_000))
    others += add(MAX_ACTIVE_JOBS, priority=1)
    bullmq("")  # Node's start must not count towards the age
    bullmq(add(1, priority=oldest, timestamp=ago(100)) + others)

    reading = await unlogged.read()
    assert (reading.oldest_age, reading.in_order) == (pytest.approx(100, abs=3), False)


async def test_a_delayed_job_arrives_when_it_is_due_and_only_once(bullmq, unlogged):
    bullmq("")  # Node's start must not count towards the age
    bullmq(add(1, delay=3_600_000) + add(3, timestamp=ago(1000), delay=980_000))
    overdue = await unlogged.read()
    bullmq("await take();")  # which moves all that are due to `wait`
    moved = await unlogged.read()

    assert (counts(overdue), counts(moved)) == ((3, 0, 3, 0), (2, 1, 3, 0))
    assert (overdue.oldest_age, moved.oldest_age) == pytest.approx((20, 20), abs=3)


async def test_a_retry_leaves_and_comes_again_with_a_new_age(bullmq, either):
    sampler = either
    bullmq(add(1, timestamp=ago(500), attempts=2, backoff=600_000))
    first = await sampler.read()
    bullmq(FAIL)
    backing_off = await sampler.read()
    bullmq("await queue.promoteJobs();")
    again = await sampler.read()

    assert [counts(each) for each in (first, backing_off, again)] == [(1, 0, 1, 0), (0, 0, 1, 1), (1, 0, 2, 1)]
    assert (first.epoch, again.failed) == (again.epoch, 1)
    assert again.oldest_age < 3


UNIQUE = pytest.mark.parametrize(
    "unique", [{"jobId": "same"}, {"deduplication": {"id": "same", "ttl": 600_000}}], ids=min
)


@UNIQUE
@pytest.mark.parametrize("removed", [False, True])
async def test_a_refused_add_is_no_job(bullmq, either, unique, removed):
    bullmq(add(3) + add(1, **unique, removeOnComplete=removed))
    before = await either.read()
    bullmq(add(20, **unique) + FINISH + add(2))
    after = await either.read()

    assert (counts(before), counts(after), begun(after)) == ((4, 0, 4, 0), (5, 0, 6, 1), 1)


@UNIQUE
async def test_nor_is_one_that_a_finished_job_causes(bullmq, either, unique):
    bullmq(add(1, **unique) + FINISH)
    before = await either.read()
    bullmq(add(20, **unique) + add(2) + 2 * FINISH)
    after = await either.read()

    assert (counts(before), counts(after), begun(after)) == ((0, 0, 1, 1), (0, 0, 3, 3), 2)


async def test_without_the_log_an_add_that_left_no_trace_is_unknown(bullmq, unlogged):
    bullmq(add(1, jobId="same", removeOnComplete=True) + "await take();")
    await unlogged.read()
    bullmq(add(20, jobId="same"))
    after = await unlogged.read()

    assert (counts(after), after.begun) == ((0, 1, 1, 0), (Begun(20, 0, None),))
    assert [(each.reason, "XREVRANGE" in each.message) for each in after.remarks] == [("EventsUnread", True)]


@pytest.mark.parametrize(
    "removal",
    ["queue.drain()", "queue.clean(0, 0, 'wait')", "Promise.all([2, 3, 4].map((id) => queue.remove(`${id}`)))"],
    ids=["drain", "clean", "remove"],
)
async def test_a_removed_job_is_not_completed(bullmq, either, removal):
    bullmq(add(4, timestamp=ago(1)) + FINISH)
    await either.read()
    bullmq(f"await {removal};")
    after = await either.read()

    assert (counts(after), begun(after)) == ((0, 0, 4, 1), 0)


@pytest.mark.parametrize(
    ("options", "attempts"),
    [
        ({}, 3),
        ({"removeOnFail": True}, 3),
        ({"attempts": 9}, 5),
        ({"attempts": 2, "removeOnFail": True}, 6),
        ({"attempts": 2, "backoff": 600_000}, 3),
    ],
    ids=["kept", "removed", "retried", "retried and removed", "backing off"],
)
async def test_each_failed_attempt_is_counted(bullmq, sampler, options, attempts):
    bullmq("")
    await sampler.read()
    bullmq(add(1) + add(3, **options) + FINISH + attempts * FAIL)
    after = await sampler.read()

    assert (after.failed, after.completed, begun(after)) == (attempts, attempts + 1, attempts + 1)
    assert "SECRET" not in repr(after)


@pytest.mark.parametrize("options", [{}, {"attempts": 2, "backoff": 600_000}], ids=["kept", "backing off"])
async def test_without_the_log_failures_are_counted_by_what_they_leave(bullmq, unlogged, options):
    bullmq("")
    await unlogged.read()
    bullmq(add(1) + add(3, **options) + FINISH + 3 * FAIL)
    after = await unlogged.read()

    assert (after.failed, after.completed) == (3, 4)


@pytest.mark.parametrize("move", ["moveToWait(", "moveToDelayed(Date.now() + 600000, "])
async def test_a_job_that_puts_itself_off_has_not_failed(bullmq, sampler, move):
    bullmq(add(1))
    await sampler.read()
    bullmq(f"await (await take()).{move}'11111111-uuid:0');")
    after = await sampler.read()

    assert (after.failed, after.in_flight, begun(after)) == (0, 0, 1)


async def test_large_results_are_rationed_and_their_jobs_still_counted_once(bullmq, sampler, server):
    size, readings = 400_000, []
    finish = FINISH.replace("'SECRET'", f"'x'.repeat({size})")
    bullmq("")
    await sampler.read()
    bullmq(add(30) + 30 * finish)
    before = server.client.info("stats")["total_net_output_bytes"]
    readings.append(await sampler.read())
    spent = server.client.info("stats")["total_net_output_bytes"] - before
    bullmq(add(2) + 2 * FINISH)
    await reading_where(sampler, lambda each: readings.append(each) or len(readings) > 3)
    bullmq(add(1) + FINISH)
    readings.append(await sampler.read())

    assert spent < 8 * size
    assert (counts(readings[-1]), sum(map(begun, readings))) == ((0, 0, 33, 33), 33)


async def test_all_the_queues_share_one_ration_of_results(bullmq, server):
    names, finish = [f"queue-{number}" for number in range(6)], FINISH.replace("'SECRET'", "'x'.repeat(50_000)")
    for name in names:
        bullmq("", name)
    async with sampling_of(server.url, names) as sampler:
        await sampler.read()
        for name in names:
            bullmq(add(10) + 10 * finish, name)
        before = server.client.info("stats")["total_net_output_bytes"]
        reading = await sampler.read()

    assert server.client.info("stats")["total_net_output_bytes"] - before < 2 * MOST_BYTES
    assert reading.completed == 60


async def test_in_a_full_operator_fewer_jobs_are_followed_and_all_are_counted(bullmq, server):
    quota = Quota(40)
    bullmq(add(300))
    async with sampling_of(server.url, quota=quota) as sampler:
        await sampler.read()
        bullmq(add(300) + 3 * FINISH)
        reading = await sampler.read()

        assert (counts(reading), quota._total) == ((597, 0, 600, 3), 40)
    assert quota._total == 0


async def test_a_log_that_was_trimmed_between_readings_loses_no_job(bullmq, sampler, server):
    bullmq(add(1))
    await sampler.read()
    bullmq(add(9) + 6 * FINISH)
    server.client.xtrim("bull:mail:events", 3, approximate=False)
    after = await sampler.read()

    assert (counts(after), begun(after)) == ((4, 0, 10, 6), 6)


@pytest.mark.parametrize("skew", [180, -180])
@pytest.mark.parametrize("jobs", [3, 2 * MAX_ACTIVE_JOBS])
async def test_no_clock_of_a_producer_or_a_worker_sets_an_age(bullmq, either, server, skew, jobs):
    bullmq("")
    await either.read()
    earliest = time.monotonic()
    bullmq(add(jobs, timestamp=ago(skew)) + "await take();")
    server.client.hset("bull:mail:1", "processedOn", ago(skew))
    await either.read()
    latest = time.monotonic()
    await reading_where(either, lambda each: min(each.oldest_age, each.held[0].seconds) > 0.2)
    least = time.monotonic() - latest
    reading = await either.read()

    for age in (reading.oldest_age, reading.held[0].seconds):
        assert least - 0.02 <= age <= time.monotonic() - earliest + 1


def age_the_log(server, seconds):
    """As if all had happened that long ago, under clocks that were fast by as much."""
    entries = server.client.xrange("bull:mail:events")
    server.client.delete("bull:mail:events")
    for entry_id, values in entries:
        milliseconds, serial = map(int, entry_id.split(b"-"))
        server.client.xadd("bull:mail:events", values, id=f"{milliseconds - 1000 * seconds}-{serial}")


@pytest.mark.parametrize(
    "code",
    [
        add(2),
        add(2, priority=3),
        add(2, attempts=2) + 2 * FAIL,
        add(4000),
        add(2) + "await queue.pause(); await queue.resume();",
    ],
    ids=["plain", "priority", "retries", "more than the log is read for", "resumed"],
)
async def test_a_new_reader_knows_the_true_ages(bullmq, sampler, server, code):
    bullmq(code + "await take();")
    age_the_log(server, 100)
    first = await sampler.read()
    bullmq("await take();")
    (wait,) = (await sampler.read()).begun

    assert (first.oldest_age, first.held[0].seconds, wait.least, wait.most) == pytest.approx(4 * [110], abs=10.1)


@pytest.mark.parametrize("newer", [{"lifo": True}, {"priority": 1}], ids=min)
async def test_a_job_that_is_overtaken_keeps_its_own_wait(bullmq, unlogged, newer):
    bullmq(add(2, timestamp=ago(100), priority=9 * newer.get("priority", 0)))
    await unlogged.read()
    bullmq(add(5, **newer))
    await unlogged.read()
    bullmq(4 * FINISH)
    overtaken = await unlogged.read()
    bullmq(3 * FINISH)
    last = await unlogged.read()

    assert (overtaken.oldest_age >= 100, overtaken.in_order) == (True, False)
    late = [sum(each.messages for each in reading.begun if each.least > 60) for reading in (overtaken, last)]
    assert (late, begun(overtaken), begun(last)) == ([0, 2], 4, 3)


@pytest.mark.parametrize("starts", [3000, 5000])
async def test_waits_are_known_when_more_are_begun_than_are_followed(server, unlogged, starts):
    LIBRARY.fill(server.client, 5000)
    with server.client.pipeline() as batch:
        for job in range(1, 5001):
            batch.hset(f"bull:mail:{job}", "timestamp", ago(100))
        # As when workers run on between the snapshot and the look at each job: one has ended, and one is removed too.
        batch.hset("bull:mail:2", mapping={"processedOn": ago(0), "finishedOn": ago(0)}).delete("bull:mail:1")
        batch.execute()
    await unlogged.read()
    server.client.rpop("bull:mail:wait", starts)
    after = await unlogged.read()

    assert sum(each.messages for each in after.begun if each.least > 90) == begun(after) == starts


@pytest.mark.parametrize("command", [rule[1:] for rule in FIRST_ACL.split()[1:-1]])
async def test_a_refused_command_is_named(server, unlogged, command):
    server.client.execute_command(f"ACL SETUSER first -{command}")

    with pytest.raises(UnmeasurableError, match=f"may not run {command.upper()}") as failure:
        await unlogged.read()
    assert failure.value.problem is Problem.AUTH_FAILED


@pytest.mark.parametrize("key", ["groups", "groups:limit", "groups:max"])
async def test_the_groups_of_bullmq_pro_are_no_empty_queue(bullmq, either, server, key):
    """Pro is not public, so its key is written here."""
    bullmq("")
    server.client.zadd(f"bull:mail:{key}", {"customer": 1})
    reading = await either.read()

    assert (reading.blind, reading.remarks[0].reason) == (True, "GroupsUnseen")


@pytest.mark.parametrize("driver", ["bullmq4"], indirect=True)
async def test_the_marker_of_bullmq_4_is_no_job(bullmq, either, server):
    bullmq(add(1, delay=600_000))
    reading = await either.read()

    assert server.client.llen("bull:mail:wait") == 1
    assert (counts(reading), reading.oldest_age) == ((0, 0, 0, 0), None)


@pytest.mark.parametrize("driver", ["bull"], indirect=True)
async def test_bull_4(bullmq, either):
    n8n = {"priority": 100, "removeOnComplete": True, "removeOnFail": True}
    bullmq(add(5, **n8n, timestamp=ago(100)) + add(1, delay=600_000))
    first = await either.read()
    bullmq(
        add(2, **n8n | {"priority": 50})
        + 2 * "await (await take()).moveToCompleted('SECRET', true, true);"
        + "await take();"
    )
    second = await either.read()
    bullmq("await queue.pause();")
    paused = await either.read()

    assert [counts(each) for each in (first, second, paused)] == [(5, 0, 5, 0), (4, 1, 7, 2), (0, 1, 1, 0)]
    assert (sum(each.messages for each in second.begun if each.least > 60), begun(second)) == (1, 3)
    assert (second.remarks, len(second.upcoming), [each.reason for each in paused.remarks]) == ((), 1, ["QueuePaused"])


@pytest.mark.parametrize("driver", ["bull"], indirect=True)
async def test_what_the_limiter_of_bull_4_puts_off_is_not_called_on_time(bullmq, sampler):
    bullmq(add(3))
    await sampler.read()
    bullmq(3 * "await take({limiter: {max: 1, duration: 600000}});")
    reading = await sampler.read()

    assert (reading.blind, [each.most for each in reading.begun]) == (True, [None])


async def test_a_parent_arrives_when_its_children_are_done(bullmq, sampler):
    children = [{"name": "child", "queueName": "parts"}]
    flow = {"name": "parent", "queueName": "mail", "opts": {"timestamp": ago(500)}, "children": children}
    bullmq(f"await flows.add({json.dumps(flow)});")
    before = await sampler.read()
    bullmq(FINISH, name="parts")
    after = await sampler.read()

    assert (counts(before), counts(after)) == ((0, 0, 0, 0), (1, 0, 1, 0))
    assert after.oldest_age < 3


async def test_a_paused_queue_is_not_scaled_for_and_its_resumption_is_no_rate(bullmq, sampler):
    bullmq(add(50, timestamp=ago(500)) + add(5, priority=1) + add(1, delay=5000) + "await queue.pause();")
    paused = [await sampler.read()]
    bullmq(add(50))
    paused.append(await sampler.read())
    bullmq("await queue.resume();")
    resumed = await sampler.read()

    assert [(counts(each), each.oldest_age, each.upcoming) for each in paused] == 2 * [((0, 0, 0, 0), None, ())]
    assert [remark.reason for remark in paused[1].remarks] == ["QueuePaused"]
    assert (resumed.waiting, resumed.remarks) == (105, ())
    assert resumed.oldest_age < 3
    decisions = decisions_on([*5 * paused[:1], *5 * paused[1:], *5 * [resumed]], Fleet(0, 0))
    assert [bool(each.replicas) for each in decisions] == 10 * [False] + 5 * [True]
    assert not any(each.estimates.arrival_rate for each in decisions)


async def test_a_pause_completes_nothing(bullmq, sampler):
    bullmq(add(50) + "await take();")
    before = await sampler.read()
    bullmq("await queue.pause();")
    after = await sampler.read()

    assert (counts(before), counts(after)) == ((49, 1, 50, 0), (0, 1, 1, 0))
    assert after.epoch != before.epoch


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("await queue.setGlobalConcurrency(4);", "ConcurrencyLimited"),
        ("await queue.setGlobalRateLimit(4, 1000);", "RateLimited"),
        (add(1) + "await take({limiter: {max: 1, duration: 60000}});", "RateLimited"),
    ],
    ids=["concurrency", "rate", "a worker's rate"],
)
async def test_a_limit_gets_a_remark(bullmq, sampler, code, reason):
    bullmq(code)

    assert [remark.reason for remark in (await sampler.read()).remarks] == [reason]


@pytest.mark.parametrize(
    ("limit", "free", "reached"),
    [
        ("setGlobalConcurrency(2)", Allowance(None, 2, reached=False), Allowance(None, 2, reached=True)),
        ("setGlobalRateLimit(2, 100000)", Allowance(0.02, None, reached=False), Allowance(0.02, None, reached=True)),
    ],
    ids=["concurrency", "rate"],
)
async def test_a_global_limit_is_stated(bullmq, either, limit, free, reached):
    bullmq(f"await queue.{limit};" + add(5) + "await take();")
    before = await either.read()
    bullmq("await take();")

    assert (before.allowance, (await either.read()).allowance) == (free, reached)


def limited(most):
    return FINISH.replace("take()", f"take({{limiter: {{max: {most}, duration: 100000}}}})")


async def test_a_workers_limiter_is_learned_remembered_and_unlearned(bullmq, either, server):
    bullmq(add(20) + 4 * limited(4))
    await either.read()
    learned = (await either.read()).allowance
    server.client.delete("bull:mail:limiter")  # its window ends
    remembered = (await either.read()).allowance
    bullmq(5 * limited(9))

    assert learned == remembered == (pytest.approx(0.04, rel=0.1), None, True)
    assert (await either.read()).allowance == Allowance(None, None, reached=True), "on trial, with no rate yet"


async def test_a_limiter_that_is_taken_out_is_forgotten(bullmq, sampler, server):
    bullmq(add(20) + 4 * limited(4))
    await reading_where(sampler, lambda each: each.allowance.rate)
    server.client.delete("bull:mail:limiter")
    for _ in range(ABSENCES):
        bullmq(FINISH)
        reading = await sampler.read()

    assert reading.allowance is None


async def test_a_limiter_is_not_blamed_while_the_workers_are_full(bullmq, either):
    bullmq(add(20) + "await take({limiter: {max: 9, duration: 100000}});")

    assert [(await either.read()).allowance for _ in range(3)] == 3 * [Allowance(None, None, reached=False)]


@pytest.mark.slow
async def test_a_window_that_is_shorter_than_a_sample_is_measured(bullmq, sampler):
    bullmq(add(2000) + "globalThis.worker = work(async () => {}, {limiter: {max: 3, duration: 300}});")
    try:
        async with asyncio.timeout(30):
            while True:
                allowance = (await sampler.read()).allowance
                if allowance and allowance.rate == pytest.approx(10, rel=0.15):
                    break
                await asyncio.sleep(0.9)  # the sampling interval
    finally:
        bullmq("await worker.close(true);")

    assert allowance.reached


async def test_each_worker_is_a_consumer_and_a_live_one_renews_its_jobs(bullmq, sampler):
    start = "work(() => new Promise(() => {{}}), {{concurrency: 2, lockRenewTime: 200, {}}})"
    bullmq(add(4) + f"globalThis.workers = [{start.format('name: `pod-7`')}, {start.format('')}];")
    try:
        reading = await reading_where(sampler, lambda each: sum(held.renewed is not None for held in each.held) == 4)
    finally:
        bullmq("await Promise.all(workers.map((worker) => worker.close(true)));")

    consumers = [held.consumer for held in reading.held]
    assert [consumers.count(each) for each in consumers] == [2, 2, 2, 2]
    assert sum(each.startswith("pod-7:") for each in consumers) == 2
    assert all(held.consumer and held.renewed < held.seconds < 30 for held in reading.held)


def decisions_on(readings, fleet):
    settings = Settings(drain_time=60, min_replicas=0, max_replicas=10, service_rate=1 / 60)
    state, decisions = State(), []
    for place, reading in enumerate(readings):
        decision, state = decide(settings, Sample(2.0 * place, reading, fleet), state)
        decisions.append(decision)
    return decisions


@pytest.mark.parametrize(
    ("options", "is_dead", "replicas", "busy"),
    [({"name": "pod-2"}, False, 1, {"pod-2"}), ({}, False, 3, set()), ({"lockDuration": 1}, True, 1, set())],
    ids=["named", "unnamed", "dead"],
)
async def test_whom_a_long_job_protects(bullmq, sampler, server, options, is_dead, replicas, busy):
    bullmq(add(1) + f"await take({json.dumps(options)});")
    server.client.hset("bull:mail:1", "processedOn", ago(100))
    server.client.delete("bull:mail:events")  # or it would give the true start
    await eventually(lambda: server.client.exists("bull:mail:1:lock") != is_dead, "the lock to expire")
    pods = tuple(Pod(f"pod-{number}", ready=True, terminating=False, grace=30) for number in range(3))

    readings, fleet = 40 * [await sampler.read()], Fleet(3, 3, 1000, pods, Removal.IDLE_FIRST)

    evicting = decisions_on(readings, fleet)[-1]
    waiting = decisions_on(readings, replace(fleet, cannot_give_time="it is refused"))[-1]

    assert (evicting.replicas, evicting.busy_pods, evicting.jobs.grace >= 900) == (1, busy, True), evicting.message
    assert (waiting.replicas, waiting.busy_pods) == (replicas, busy), waiting.message


async def test_only_so_many_active_jobs_are_looked_at(server, sampler):
    server.client.lpush("bull:mail:active", *range(5000))
    server.client.set("bull:mail:id", 5000)

    held = (await sampler.read()).held

    assert (len(held), sum(each.entries for each in held)) == (MAX_ACTIVE_JOBS + 1, 5000)


async def test_a_queue_that_is_made_anew_begins_an_epoch(bullmq, sampler):
    bullmq(add(5))
    before = await sampler.read()
    bullmq("await queue.obliterate();" + add(2))
    after = await sampler.read()

    assert counts(after) == (2, 0, 2, 0)
    assert after.epoch != before.epoch


async def test_a_missing_queue_does_not_hide_the_others(bullmq, server):
    bullmq(add(2))
    async with sampling_of(server.url, ("mail", "typo")) as sampler:
        reading = await sampler.read()
    failure = await failure_of(sampling_of(server.url, prefix="other"))

    assert (reading.waiting, [share.problem for share in reading.shares]) == (2, [None, Problem.STREAM_MISSING])
    assert failure.problem is Problem.STREAM_MISSING
    assert "The BullMQ queue 'mail' does not exist" in str(failure)


@pytest.mark.parametrize("key", ["id", "meta", "wait", "active", "prioritized", "delayed"])
async def test_a_key_of_the_wrong_type_is_named(server, key):
    server.client.set(f"bull:mail:{key}", "SECRET")

    failure = await failure_of(sampling_of(server.url))

    assert failure.problem is Problem.WRONG_TYPE
    assert str(failure) == f"The key 'bull:mail:{key}' does not hold what BullMQ keeps there."


@pytest.mark.parametrize(
    "value", ["", "nan", "-1", "1e999", "[]", '{"delay": {}}', '{"delay": 1e999}', 5000 * "["], ids=len
)
async def test_nonsense_in_a_job_is_passed_over(server, sampler, value):
    server.client.set("bull:mail:id", 2)
    for state, job in (("wait", b"\xff"), ("active", b"\xfe")):
        server.client.lpush(f"bull:mail:{state}", job)
        server.client.hset(b"bull:mail:" + job, mapping=dict.fromkeys(("opts", "processedOn", "timestamp"), value))

    reading = await sampler.read()

    assert (reading.oldest_age, reading.held[0].seconds) == (0, 0)


class ForeignServer:
    """Stands in for a client. It passes each command on to a real one, but changes one reply."""

    def __init__(self, client, place, reply):
        self._client, self._reply, self._queued, self.to_go = client, reply, [], place

    def _answer(self, reply):
        self.to_go -= 1
        return self._reply if self.to_go == -1 else reply

    async def time(self):
        return self._answer(self._client.time())

    def pipeline(self, **_):
        return self

    def execute_command(self, *command):
        self._queued.append(command)

    async def execute(self, **_):
        commands, self._queued = self._queued, []
        return [self._answer(self._client.execute_command(*command)) for command in commands]


@pytest.mark.parametrize("reply", [None, -5, 10**400, b"SECRET", [], [[1]], [b"SECRET", b"inf"]], ids=range(7))
async def test_a_foreign_reply_is_never_taken_for_our_bug(server, reply):
    server.client.set("bull:mail:id", 3)
    server.client.lpush("bull:mail:active", 1)
    server.client.set("bull:mail:1:lock", "token", ex=30)
    server.client.xadd("bull:mail:events", {"event": "added", "jobId": 3})
    server.client.zadd("bull:mail:prioritized", {2: 2**32, 3: 2**33})
    place, messages = 0, []
    while True:
        foreign = ForeignServer(server.client, place, reply)
        try:
            await BullMqReader(BullMq(queues=[{"name": "mail"}])).read(foreign)
        except UnmeasurableError as error:
            messages.append(str(error))
        if foreign.to_go >= 0:
            break
        place += 1

    assert place > 25
    assert messages
    assert "SECRET" not in "".join(messages)


async def test_counts_that_keep_changing_within_a_pipeline_are_estimates(server):
    class Proxy(ForeignServer):
        def _answer(self, reply):
            self._client.incr("bull:mail:id")
            return reply

    reading = await BullMqReader(BullMq(queues=[{"name": "mail"}])).read(Proxy(server.client, 0, None))

    assert reading.estimated


@pytest.fixture(scope="module")
def nodes():
    with three_nodes() as nodes:
        yield nodes


@pytest.mark.parametrize(("prefix", "names"), [("{a}", ["mail"]), ("bull", ["{b}", "{c}"])])
async def test_on_a_cluster(bullmq, nodes, prefix, names):
    for node in nodes:
        node.client.flushall()
        LIBRARY.create_user(node)
        node.client.execute_command("ACL SETUSER queuescaler %R~{a}:* +cluster|slots +command +asking")
    for name in names:
        code = add(3) + add(1, priority=1) + add(1, priority=2) + add(1, delay=60_000) + FINISH + "await take();"
        bullmq(code, name=name, prefix=prefix, port=nodes[0].port, cluster=True)

    async with sampling_of(LIBRARY.create_user(nodes[0]), names, prefix, cluster=True) as sampler:
        reading = await sampler.read()

    assert [counts(share.reading) for share in reading.shares] == len(names) * [(3, 1, 5, 1)]
    assert len(reading.upcoming) == len(reading.held) == len(names)
