"""The waits that the RQ reader states, beside those that the jobs really had."""

import random

import pytest
from rq import Retry
from rq.scheduler import RQScheduler
from rq.suspension import resume, suspend

from queuescaler.queues.reader import Quota
from queuescaler.queues.rq import backlog, snapshot
from tests.libraries.with_rq.steps import FAILS

DRAIN_TIME = 20


@pytest.fixture
def app(rq_app):
    return rq_app


def verdicts(*readings):
    """How many were on time, late, and neither for sure."""
    begun = [each for reading in readings for share in reading.shares for each in share.reading.begun]
    on_time = sum(each.messages for each in begun if each.most is not None and each.most <= DRAIN_TIME)
    late = sum(each.messages for each in begun if each.least > DRAIN_TIME)
    return on_time, late, sum(each.messages for each in begun) - on_time - late


@pytest.mark.parametrize(("producers", "workers"), [(0, 0), (-180, 0), (180, 0), (0, -180), (0, 180)])
@pytest.mark.parametrize("result_ttl", [0, 500])
async def test_jobs_that_are_overtaken_are_late_and_the_others_are_not(app, producers, workers, result_ttl):
    worker = app.worker()
    await app.read()
    with app.clock_off_by(producers):
        app.enqueue(3, result_ttl=result_ttl)
    readings = [await app.read()]
    for jobs in (4, 6, 6, 6, 6, 2):
        app.wait(5)
        readings.append(await app.read())
        with app.clock_off_by(producers):
            app.enqueue(5, at_front=True, result_ttl=result_ttl)
        with app.clock_off_by(workers):
            worker.do(min(jobs, app.queue().count - 3))
        readings.append(await app.read())
    assert readings[-1].oldest_age == pytest.approx(30, abs=4)
    assert not readings[-1].in_order
    with app.clock_off_by(workers):
        worker.do(app.queue().count)

    assert verdicts(*readings, await app.read()) == (30, 3, 0)


@pytest.mark.parametrize("head", [8, 500])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
async def test_a_drawn_load_also_where_the_list_is_longer_than_what_is_followed(app, monkeypatch, seed, head):
    monkeypatch.setattr(snapshot, "HEAD", head)
    monkeypatch.setattr(backlog, "MAX_COHORTS", 8)
    draw, worker, jobs = random.Random(seed), app.worker(), []
    readings = [await app.read()]
    while len(readings) < 25 or app.queue().count:
        app.wait(3)
        if len(readings) < 25:
            jobs += app.enqueue(draw.randrange(9)) + app.enqueue(draw.choice((0, 0, 3)), at_front=True)
        worker.do(min(draw.randrange(8), app.queue().count))
        readings.append(await app.read())

    for job in jobs:
        job.refresh()
    late = sum((job.started_at - job.enqueued_at).total_seconds() > DRAIN_TIME for job in jobs)
    counted = verdicts(*readings)
    assert 0 < late < len(jobs) == sum(counted)
    assert counted[1] <= late <= counted[1] + counted[2] <= counted[1] + 2


async def test_jobs_keep_their_age_when_the_operator_fills_and_fewer_are_followed(app):
    quota, worker = Quota(12), app.worker()
    app.watch("default", quota=quota)
    await app.read()
    app.enqueue(12)
    await app.read()
    app.wait(30)
    for other in range(3):
        quota.use(other, 3)
    readings = [await app.read()]
    assert quota._total == 12
    for _ in range(4):
        worker.do(3)
        readings.append(await app.read())

    assert verdicts(*readings) == (0, 12, 0)


async def test_jobs_that_are_pushed_out_of_sight_keep_their_age(app, monkeypatch):
    monkeypatch.setattr(snapshot, "HEAD", 5)
    worker = app.worker()
    await app.read()
    app.enqueue(3)
    await app.read()
    app.wait(30)
    await app.read()
    app.enqueue(12, at_front=True)
    readings = [await app.read()]
    for _ in range(5):
        worker.do(3)
        readings.append(await app.read())

    assert readings[0].oldest_age >= 30
    assert (verdicts(*readings[:5]), verdicts(readings[5])) == ((12, 0, 0), (0, 3, 0))


@pytest.mark.parametrize("head", [2, 500])
@pytest.mark.parametrize("seen_in_the_queue", [True, False])
async def test_a_scheduled_job_waits_from_when_it_was_due(app, monkeypatch, head, seen_in_the_queue):
    monkeypatch.setattr(snapshot, "HEAD", head)
    for _ in range(6):
        app.schedule(10)
    for seconds in (0, 15, 30):
        app.wait(seconds)
        await app.read()
    worker, scheduler = app.worker(), RQScheduler(["default"], app.client)
    scheduler.acquire_locks()
    scheduler.enqueue_scheduled_jobs()
    if seen_in_the_queue:
        assert (await app.read()).oldest_age == pytest.approx(35, abs=4)
    worker.do(6)

    on_time, late, unknown = verdicts(await app.read())

    assert (on_time, late + unknown) == (0, 6)
    assert late >= min(6, head)


async def test_a_retry_under_the_same_id_waits_anew(app):
    worker = app.worker()
    app.enqueue(1, call=FAILS, retry=Retry(1))
    await app.read()
    app.wait(30)
    worker.do(1)

    first = await app.read()
    worker.do(1)

    assert (verdicts(first), first.oldest_age < 5) == ((0, 1, 0), True)
    assert verdicts(await app.read()) == (1, 0, 0)


async def test_a_job_on_its_way_to_a_worker_is_begun_once(app):
    worker = app.worker()
    app.enqueue(1)
    readings = [await app.read()]
    for step in (worker.pop, worker.begin, worker.end):
        step()
        readings.append(await app.read())
    assert verdicts(*readings) == (1, 0, 0)


async def test_jobs_that_are_cancelled_or_deleted_are_not_begun(app):
    app.worker()
    cancelled, deleted = app.enqueue(2)
    await app.read()
    cancelled.cancel()
    deleted.delete()
    assert verdicts(await app.read()) == (0, 0, 0)


async def test_a_wait_goes_on_through_a_suspension(app):
    worker = app.worker()
    suspend(app.client)
    app.enqueue(2)
    await app.read()
    app.wait(30)
    await app.read()
    resume(app.client)
    worker.do(2)
    assert verdicts(await app.read()) == (0, 2, 0)


@pytest.mark.parametrize("skew", [-180, 180])
async def test_a_backlog_from_before_the_first_look_is_unknown_once_its_clock_proves_wrong(app, skew):
    worker = app.worker()
    with app.clock_off_by(skew):
        app.enqueue(2)
        await app.read()
        app.enqueue(1)
    await app.read()
    worker.do(3)
    assert verdicts(await app.read()) == (1, 0, 2)
