"""The RQ reader's edge cases. RQ writes the keys, and its workers go step by step, so nothing is waited for."""

import os
import socket
import subprocess
import sys

import pytest
from rq import Retry
from rq.scheduler import RQScheduler
from rq.suspension import resume, suspend

from queuescaler.queues.rq import snapshot
from queuescaler.scaling.sample import Effect, Problem, UnmeasurableError
from tests.libraries.with_rq.steps import FAILS, USER_OF_0_2_0, counts, remarks


@pytest.fixture
def app(rq_app):
    return rq_app


def completed(reading):
    return [share.reading.completed for share in reading.shares]


async def test_a_database_without_rq_is_not_an_empty_queue(app):
    with pytest.raises(UnmeasurableError, match="No RQ queue or worker") as raised:
        await app.read()
    assert raised.value.problem is Problem.STREAM_MISSING


async def test_another_queues_job_is_a_sign_of_rq(app):
    app.enqueue(1, "other")
    assert counts(await app.read()) == (0, 0, 0, 0)


async def test_a_worker_that_has_left_no_key_was_a_sign_of_rq(app):
    worker = app.worker()
    await app.read()
    worker.register_death()
    assert counts(await app.read()) == (0, 0, 0, 0)


@pytest.mark.parametrize("kind", ["queue", "wip", "scheduled", "workers", "finished"])
async def test_a_key_of_the_wrong_type_is_named(app, kind):
    app.client.set(f"rq:{kind}:default", "text")
    with pytest.raises(UnmeasurableError, match=f"'rq:{kind}:default' is not a") as raised:
        await app.read()
    assert raised.value.problem is Problem.WRONG_TYPE


async def test_another_key_prefix(app, server):
    script = "import redis, rq, sys; rq.Queue(connection=redis.from_url(sys.argv[1])).enqueue('math.sqrt', 4)"
    environment = os.environ | {"RQ_KEY_PREFIX": "{shop}"}
    subprocess.run([sys.executable, "-c", script, server.url], env=environment, check=True)  # noqa: ASYNC221
    app.watch("default", keyPrefix="{shop}")
    await app.log_in(USER_OF_0_2_0.replace("rq:", "{shop}:"))

    reading = await app.read()

    assert reading.waiting == 1
    assert reading.oldest_age is not None


async def test_counts_survive_workers_that_come_and_go(app):
    app.enqueue(10)
    first = app.worker(name="pod")
    first.do(1)  # before the first reading, so it is in no total
    readings = [await app.read()]
    first.do(2)
    first.register_death()
    readings.append(await app.read())
    again = app.worker(name="pod")
    again.do(4)
    readings.append(await app.read())
    app.client.delete(again.key)  # as when a killed worker's hash expires
    readings.append(await app.read())

    assert [counts(each) for each in readings] == [(9, 9, 0, 0), (9, 7, 0, 2), (9, 3, 0, 6), (9, 3, 0, 6)]
    assert len({each.epoch for each in readings}) == 1


async def test_a_job_on_its_way_to_a_worker_arrives_once(app):
    app.enqueue(1)
    worker = app.worker()
    seen = [counts(await app.read())]
    for step in (worker.pop, worker.begin, worker.end):
        step()
        seen.append(counts(await app.read()))

    assert seen == [(1, 1, 0, 0), (1, 0, 0, 0), (1, 0, 1, 0), (1, 0, 0, 1)]


async def test_cancelled_jobs_are_not_completions_and_hide_no_arrivals(app):
    app.enqueue(20)
    await app.read()
    app.queue().empty()
    assert counts(await app.read()) == (20, 0, 0, 0)
    app.enqueue(3)
    assert counts(await app.read()) == (23, 3, 0, 0)


async def test_a_retry_is_a_completion_and_an_arrival(app):
    app.enqueue(1, call=FAILS, retry=Retry(1))
    worker = app.worker()
    await app.read()
    worker.do(1)
    assert counts(await app.read()) == (2, 1, 0, 1)
    worker.do(1)
    assert counts(await app.read()) == (2, 0, 0, 2)


async def test_a_workers_count_is_shared_out_among_queues_that_are_empty_at_each_look(app):
    app.watch("high", "low")
    worker = app.worker("high", "low")
    await app.read()
    app.enqueue(5, "high")
    app.enqueue(1, "low")
    app.enqueue(1, "low", FAILS)
    worker.do(7)

    reading = await app.read()

    assert completed(reading) == [5, 2]
    assert not reading.estimated


async def test_without_results_the_total_is_exact_and_the_shares_are_an_estimate(app):
    app.watch("high", "low")
    worker = app.worker("high", "low")
    await app.read()
    app.enqueue(5, "high", result_ttl=0)
    worker.do(5)

    reading = await app.read()

    assert counts(reading) == (5, 0, 0, 5)
    assert reading.estimated


async def test_the_jobs_of_a_queue_that_is_not_watched_are_left_out(app):
    worker = app.worker("default", "other")
    await app.read()
    app.enqueue(2)
    app.enqueue(6, "other")
    worker.do(8)
    assert counts(await app.read()) == (2, 0, 0, 2)


async def test_the_oldest_age_looks_past_a_job_at_the_front_and_one_that_has_expired(app):
    expired, old = app.enqueue(2)
    app.client.delete(expired.key)
    app.backdate(old, "enqueued_at", 100)
    app.enqueue(1, at_front=True)
    assert 100 <= (await app.read()).oldest_age < 110


async def test_a_running_job_names_its_worker_and_keeps_its_age_through_heartbeats(app):
    app.enqueue(1)
    worker = app.worker()
    worker.pop()
    worker.begin()
    app.wait(100)
    worker.maintain_heartbeats(worker.job, worker.begun)

    (held,) = (await app.read()).held

    assert held.consumer == f"{socket.gethostname()}#{os.getpid()}"
    assert held.renewed < 10 < 100 <= held.seconds < 110


async def test_a_job_that_is_about_to_start_has_no_known_holder(app):
    app.enqueue(1)
    worker = app.worker()
    worker.pop()
    worker.prepare_execution(worker.job)
    assert (await app.read()).held == (("", 0, 1, None),)


async def test_a_dead_workers_job_is_no_work_once_its_lease_has_run_out(app):
    app.enqueue(1)
    worker = app.worker()
    worker.pop()
    worker.begin()
    await app.read()
    app.wait(91)
    app.client.delete(worker.key)  # Redis expires it when the lease ends

    reading = await app.read()

    assert (counts(reading), reading.held) == ((1, 0, 0, 0), ())
    assert remarks(reading) == [("AbandonedJobs", Effect.KEEPS_ONE_POD)]
    app.queue().started_job_registry.cleanup()
    assert not (await app.read()).remarks


async def test_an_overdue_job_waits_and_arrives_once(app):
    for seconds in (-50, 100):
        app.schedule(seconds)

    reading = await app.read()

    assert counts(reading) == (1, 1, 0, 0)
    assert 50 <= reading.oldest_age < 60
    assert [each.messages for each in reading.upcoming] == [1]
    app.worker(age=60)
    scheduler = RQScheduler(["default"], app.client)
    scheduler.acquire_locks()
    assert counts(await app.read()) == (1, 1, 0, 0)
    scheduler.enqueue_scheduled_jobs()
    reading = await app.read()
    assert (counts(reading), reading.remarks, app.queue().count) == ((1, 1, 0, 0), (), 1)


async def test_no_pod_is_added_for_jobs_that_no_scheduler_moves(app):
    for seconds in (-50, -40, 100):
        app.schedule(seconds)
    app.worker()
    starting = await app.read()
    app.wait(60)
    app.enqueue(1)

    reading = await app.read()

    assert (starting.waiting, starting.remarks) == (2, ())
    assert (reading.waiting, reading.upcoming) == (1, ())
    assert reading.oldest_age < 10
    assert reading.epoch != starting.epoch
    assert remarks(reading) == [("NoScheduler", Effect.KEEPS_ONE_POD)]


async def test_nothing_waits_or_arrives_while_rq_is_suspended(app):
    app.enqueue(3)
    app.schedule(-50)
    app.schedule(100)
    await app.read()
    suspend(app.client)
    before = await app.read()
    app.enqueue(2)

    reading = await app.read()

    assert (reading.waiting, reading.oldest_age, reading.upcoming) == (0, None, ())
    assert reading.arrived == before.arrived
    assert remarks(reading) == [("Suspended", Effect.NONE)]
    assert reading.blind, "or else KeepingUp would be true while jobs pile up"
    resume(app.client)
    assert counts(await app.read()) == (6, 6, 0, 0)


async def test_only_so_many_workers_are_read(app, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_WORKERS", 2)
    app.enqueue(12)
    workers = [app.worker() for _ in range(6)]
    for worker in workers:
        worker.do(1)
        worker.pop()
        worker.begin()

    readings = [await app.read() for _ in range(10)]

    assert {counts(reading) for reading in readings} == {(6, 0, 6, 0)}
    assert sum(held.entries for held in readings[-1].held) == 6
    assert readings[-1].estimated
    assert remarks(readings[-1]) == [("TooManyWorkers", Effect.HOLDS)]


async def test_nonsense_in_the_hashes_is_not_an_error(app):
    running, waiting = app.enqueue(2)
    worker = app.worker()
    worker.pop()
    worker.begin()
    for nonsense in (b"\xff", "9" * 5000, "-1", "²", "0001-01-01T00:00:00Z"):
        app.client.hset(worker.key, mapping=dict.fromkeys(("birth", "queues", "successful_job_count"), nonsense))
        for job in (running, waiting):
            app.client.hset(job.key, mapping=dict.fromkeys(("enqueued_at", "started_at", "last_heartbeat"), nonsense))
        assert counts(await app.read()) == (2, 1, 1, 0)


@pytest.mark.parametrize("command", ["TIME", "ZCOUNT", "ZRANGE", "LLEN", "LRANGE", "EXISTS", "SRANDMEMBER", "HMGET"])
@pytest.mark.parametrize("reply", [None, b"text", -1, [[1]]], ids=repr)
async def test_a_foreign_reply_is_not_taken_for_our_bug(app, command, reply):
    app.enqueue(1)
    app.reading_client.set_response_callback(command, lambda *_, **__: reply)
    with pytest.raises(UnmeasurableError, match="did not answer as Redis"):
        await app.read()


@pytest.mark.parametrize("command", ["TIME", "ZCOUNT", "ZRANGE", "LLEN", "LRANGE", "EXISTS", "SRANDMEMBER", "HMGET"])
async def test_a_refused_command_is_named(app, command):
    app.enqueue(1)
    await app.log_in(f"{USER_OF_0_2_0} -{command}")
    with pytest.raises(UnmeasurableError, match=f"may not run {command}\\.") as raised:
        await app.read()
    assert raised.value.problem is Problem.AUTH_FAILED


async def test_so_is_a_command_that_is_refused_for_its_key(app):
    app.enqueue(1)
    await app.log_in(USER_OF_0_2_0.replace("rq:*", "rq:[^j]*"))
    with pytest.raises(UnmeasurableError, match="may not run HMGET on one of the queue's keys"):
        await app.read()


async def test_and_one_that_the_client_sends_unasked(app):
    await app.log_in(f"{USER_OF_0_2_0} -select", db=1)
    with pytest.raises(UnmeasurableError, match="may not run SELECT"):
        await app.read()


async def test_a_misspelt_queue_does_not_pass_for_an_empty_one(app):
    app.enqueue(1)
    app.watch("default", "defualt")

    (remark,) = (await app.read()).remarks

    assert (remark.reason, "'defualt'" in remark.message) == ("NoSignOfQueue", True)
