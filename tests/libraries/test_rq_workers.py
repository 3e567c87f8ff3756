"""RQ's running jobs and counts: with other clocks, with SimpleWorker, with failures, and after Redis loses its keys."""

import os
import socket
import time

import pytest
from rq import Retry
from rq.scheduler import RQScheduler
from rq.suspension import suspend

from queuescaler.queues.reader import PodNames
from queuescaler.scaling.sample import Effect, UnmeasurableError
from tests.libraries.with_rq.steps import FAILS, SimpleWorker, counts, remarks

US = f"{socket.gethostname()}#{os.getpid()}"
SKEWS = pytest.mark.parametrize("skew", [-180, 0, 180])


@pytest.fixture
def app(rq_app):
    return rq_app


@SKEWS
async def test_a_job_has_its_worker_and_its_age_whatever_the_workers_clock(app, skew):
    with pytest.raises(UnmeasurableError):  # a look at an empty database is a look too
        await app.read()
    app.enqueue(1)
    with app.clock_off_by(skew):
        worker = app.worker()
        worker.take()
        for age in range(0, 150, 30):
            reading = await app.read()
            (held,) = reading.held
            assert (counts(reading), reading.remarks, held.consumer) == ((1, 0, 1, 0), (), US)
            assert (held.seconds, held.idle) == pytest.approx((age, 0), abs=5)
            app.wait(29)
            await app.read()
            app.wait(1)
            worker.renew()


@SKEWS
async def test_a_job_from_before_the_first_look_is_never_younger_than_its_last_renewal_shows(app, skew):
    app.enqueue(1)
    with app.clock_off_by(skew):
        worker = app.worker()
        worker.take()
        app.wait(60)
        worker.renew()
        (first,) = (await app.read()).held
        app.wait(30)
        await app.read()
        worker.renew()
        (second,) = (await app.read()).held

    assert first.idle < 5 < 59 < first.seconds
    assert second.seconds == pytest.approx(90, abs=5)


@pytest.mark.parametrize("seen_first", [True, False])
async def test_a_job_runs_on_after_another_worker_has_taken_its_lease_for_expired(app, seen_first):
    app.enqueue(1)
    with app.clock_off_by(-180):
        behind = app.worker()
        await app.read()
        behind.take()
    if seen_first:
        await app.read()
    app.queue().started_job_registry.cleanup()
    assert not app.client.exists("rq:wip:default")
    await app.read()
    app.wait(40)

    (held,) = (await app.read()).held

    assert (held.consumer, held.seconds) == (US, pytest.approx(40, abs=5))
    behind.end()
    assert counts(await app.read()) == (1, 0, 0, 1)


async def test_a_worker_that_is_busy_with_a_queue_that_is_not_watched_holds_none_of_ours(app):
    app.enqueue(1, "other")
    app.worker("default", "other").take()
    assert [(await app.read()).in_flight for _ in range(3)] == [0, 0, 0]


@SKEWS
async def test_a_dead_workers_job_is_abandoned_whatever_its_clock(app, skew):
    app.enqueue(1)
    with app.clock_off_by(skew):
        worker = app.worker()
        worker.take()
    app.client.delete(worker.key)  # as Redis does when the lease ends

    reading = await app.read()

    assert (reading.in_flight, remarks(reading)) == (0, [("AbandonedJobs", Effect.KEEPS_ONE_POD)])


async def test_a_new_worker_under_a_dead_ones_name_does_not_revive_its_job(app):
    app.enqueue(1)
    worker = app.worker(name="pod")
    worker.take()
    app.client.delete(worker.key)
    app.wait(100)
    app.worker(name="pod")
    assert (await app.read()).in_flight == 0


async def test_a_new_worker_whose_clock_is_behind_has_time_to_start_its_scheduler(app):
    app.schedule(-50)
    await app.read()
    with app.clock_off_by(-180):
        app.worker()
    assert not (await app.read()).remarks


@pytest.mark.parametrize("job_timeout", [3600, -1])
async def test_a_simple_worker_is_not_taken_for_silent(app, job_timeout):
    app.enqueue(1, job_timeout=job_timeout)
    worker = app.worker(kind=SimpleWorker)
    worker.take()
    await app.read()
    app.wait(1000)
    if app.client.ttl(worker.key) < 1000:
        app.client.delete(worker.key)

    for _ in range(2):
        reading = await app.read()
        assert (reading.held, reading.remarks) == (((US, pytest.approx(1000, abs=5), 1, 0),), ())
    worker.end()
    assert counts(await app.read()) == (1, 0, 0, 1)


async def test_a_worker_that_should_renew_is(app):
    app.enqueue(1, job_timeout=-1)
    app.worker().take()
    await app.read()
    app.wait(80)
    assert (await app.read()).held[0].idle >= 80


@pytest.mark.parametrize("result_ttl", [0, 500])
async def test_workers_that_outlive_their_keys_are_still_counted(app, result_ttl):
    app.enqueue(6)
    busy, idle = app.worker(), app.worker()
    idle.do(5)
    busy.take()
    before = await app.read()
    app.client.flushall()
    app.wait(10)

    lost = await app.read()

    assert (remarks(lost), lost.blind) == ([("KeysLost", Effect.HOLDS)], True)
    assert [(each.consumer, each.seconds >= 10) for each in lost.held] == [(US, True)]
    busy.renew()
    app.enqueue(20, result_ttl=result_ttl)
    idle.do(12)
    assert counts(await app.read()) == (before.arrived + 20, 8, 1, 12)
    busy.end()
    busy.do(7)
    idle.take()
    after = await app.read()
    assert (counts(after), after.remarks, after.blind) == ((before.arrived + 20, 0, 1, 20), (), False)
    assert (after.held[0].consumer, after.epoch) == (US, before.epoch)


async def test_also_if_the_keys_are_written_anew_between_two_looks(app):
    app.enqueue(2)
    worker = app.worker()
    worker.do(2)
    await app.read()
    app.client.flushall()
    app.enqueue(5, result_ttl=0)
    worker.do(5)
    assert counts(await app.read()) == (5, 0, 0, 5)


async def test_workers_that_died_with_their_keys_are_given_up(app):
    app.enqueue(1)
    app.worker().take()
    await app.read()
    app.client.flushall()
    await app.read()
    app.wait(91)

    reading = await app.read()

    assert (reading.in_flight, reading.remarks, reading.blind) == (0, (), False)


async def test_a_survivor_that_was_never_seen_is_counted_by_its_results_and_found_by_its_job(app):
    worker = app.worker()
    app.client.flushall()
    app.enqueue(12)
    worker.do(2)
    await app.read()
    worker.do(3)
    assert counts(await app.read()) == (10, 7, 0, 3)
    worker.take()
    assert counts(await app.read()) == (10, 6, 1, 3)
    app.enqueue(2, call=FAILS, at_front=True)
    worker.end()
    worker.do(2)

    reading = await app.read()

    assert (counts(reading), reading.failed) == ((12, 6, 0, 6), 2)


async def test_a_count_that_steps_back_in_a_failover_is_not_counted_again(app):
    app.enqueue(9)
    worker = app.worker()
    worker.do(9)
    await app.read()
    app.client.hincrby(worker.key, "successful_job_count", -1)
    assert (await app.read()).completed == 0


async def test_failures_are_counted_for_their_queue_and_so_are_tries_that_fail(app):
    app.watch("high", "low")
    worker = app.worker("high", "low")
    await app.read()
    app.enqueue(5, "high")
    app.enqueue(3, "low", FAILS)
    worker.do(8)
    assert [share.reading.failed for share in (await app.read()).shares] == [0, 3]
    app.enqueue(1, "low", FAILS, retry=Retry(5))
    await app.read()
    worker.do(2)

    reading = await app.read()

    assert (reading.completed, reading.failed) == (10, 5)


async def test_no_pod_is_added_for_jobs_that_a_scheduler_with_a_slow_clock_holds_back(app):
    app.worker()
    app.schedule(-5)
    scheduler = RQScheduler(["default"], app.client)
    scheduler.acquire_locks()
    await app.read()
    app.wait(15)
    with app.clock_off_by(-180):
        scheduler.enqueue_scheduled_jobs()

    reading = await app.read()

    assert (reading.waiting, reading.blind, remarks(reading)) == (0, True, [("SchedulerBehind", Effect.KEEPS_ONE_POD)])
    scheduler.enqueue_scheduled_jobs()
    assert (await app.read()).oldest_age >= 20


@pytest.mark.parametrize("case", ["deaf", "its pod is gone", "it was restarted", "another queue", "suspended"])
async def test_an_idle_worker_that_lets_jobs_wait_is_no_capacity(app, case):
    pods = PodNames("", [socket.gethostname()])
    app.watch("default", "low", pods=pods)
    app.worker("low" if case == "another queue" else "default").set_state("idle")
    app.enqueue(3)
    if case == "it was restarted":
        app.worker().take()
    if case == "suspended":
        suspend(app.client)
    for seconds in (0, 2, 12):
        app.wait(seconds)
        assert not (await app.read()).deaf, "the pods have not been listed since"
    if pods.wanted_since > pods.listed_at:
        pods.names, pods.listed_at = [] if case == "its pod is gone" else pods.names, time.monotonic()

    assert (await app.read()).deaf == (case == "deaf")
