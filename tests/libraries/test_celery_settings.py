"""Celery as people set it up. Each figure is compared with what the workers did, on virtual time."""

from contextlib import AsyncExitStack
from random import Random

import pytest
from kombu import pools

from queuescaler.scaling.sample import Effect
from tests.libraries.with_celery.broker import TICK, Broker, Farm

DRAIN_TIME = 20


@pytest.fixture
async def farm(server, monkeypatch):
    pools.reset()  # kombu would remember having made the bindings that the last test left
    monkeypatch.setattr("queuescaler.queues.celery.reader.LEAST_GAP_SECONDS", 0)
    async with AsyncExitStack() as stack:
        yield Farm(Broker(server, stack), monkeypatch)


def reasons(reading):
    return {remark.reason: remark.effect for remark in reading.remarks if not remark.reason.startswith("NoSign")}


def figures(reading):
    return reading.waiting, reading.in_flight


@pytest.mark.parametrize(("name", "stuck"), [("job", 4), ("late", 3)])
async def test_only_the_tasks_behind_a_long_one_are_late(farm, name, stuck):
    await farm.watch()
    farm.worker()
    farm.send(1, 60, name)
    await farm.run(4)
    farm.send(stuck, 0.5, name)
    await farm.run(4)
    farm.worker()
    meanwhile = await farm.run(40, lambda: farm.now % 0.5 or farm.send(1, 0.25, name))
    await farm.finish()

    assert (meanwhile.claimed, reasons(meanwhile)) == (stuck, {"TasksPrefetched": Effect.NONE})
    assert farm.logged(DRAIN_TIME) == (81 + stuck, stuck, 0)
    assert farm.counted(DRAIN_TIME) == pytest.approx(farm.logged(DRAIN_TIME), abs=name == "late")


@pytest.mark.parametrize("names", [["job"], ["late"], ["job", "job", "late"]], ids="+".join)
@pytest.mark.parametrize("seed", [1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 7))])
@pytest.mark.slow
async def test_the_late_count_of_a_drawn_load(farm, names, seed):
    chance = Random(seed)
    slots, multiplier, queues = chance.choice([1, 2, 4]), chance.choice([1, 4]), ("celery", "low")
    workers, job = chance.choice([1, 2, 3]), chance.choice([1, 2, 4])
    await farm.watch(*queues)
    for _ in range(workers):
        farm.worker(slots=slots, multiplier=multiplier, queues=queues)

    def offer(load):
        if chance.random() < load * TICK * min(2, workers * slots / job):
            seconds = 45 if chance.random() < 0.03 else chance.expovariate(1 / job)
            options = {"queue": chance.choice(queues), "priority": chance.choice([0, 0, 9])}
            farm.send(1, seconds, chance.choice(names), **options)

    for seconds, load in ((40, 0.3), (60, 1.5), (60, 0.4)):
        await farm.run(seconds, lambda load=load: offer(load))
    last = await farm.finish()

    (begun, late, unknown), (started, truly_late, _) = farm.counted(DRAIN_TIME), farm.logged(DRAIN_TIME)
    print(f"RESULT {workers}x{slots}x{multiplier} of {job}s: {late} late of {begun}; {truly_late} of {started}")
    # In a full fleet, Redis can't always tell a task of one kind that runs from one of the other that waits.
    error = max(2, (0.02 if len(names) == 1 else 0.08) * started)
    surely, perhaps = (farm.logged(DRAIN_TIME + seconds)[1] for seconds in (1, -1))  # samples are 2 s apart
    assert (begun, last.completed) == pytest.approx((started, started), abs=2, rel=0.02)
    assert last.arrived == pytest.approx(started, abs=error)
    assert surely - error <= late <= perhaps + error
    assert (unknown, *figures(last)) == (0, 0, 0)


async def test_tasks_that_a_rate_limit_holds_back_are_waiting(farm):
    await farm.watch()
    farm.worker(slots=4, gap=5)
    await farm.run(4)
    farm.send(14, 0.25)

    meanwhile = await farm.run(18)
    await farm.finish()

    assert (meanwhile.waiting, reasons(meanwhile)) == (10, {"TasksHeldBack": Effect.NONE})
    assert meanwhile.oldest_age == pytest.approx(18, abs=3)  # by a sample and a half
    assert farm.counted(22) == farm.logged(22) == (14, 9, 0)


@pytest.mark.parametrize("option", [False, True])
@pytest.mark.parametrize("after_a_stock_task", [False, True])
async def test_running_tasks_that_are_acknowledged_late_are_not_waiting(farm, option, after_a_stock_task):
    await farm.watch(acksLate=option)
    farm.worker(slots=4)
    farm.send(after_a_stock_task, 5)
    await farm.run(10)
    farm.send(3, 60, "late")

    assert figures(await farm.run(30)) == (0, 3)
    await farm.finish()
    assert farm.counted(DRAIN_TIME) == farm.logged(DRAIN_TIME)


@pytest.mark.parametrize("option", [False, True])
async def test_prefetched_tasks_that_are_acknowledged_early_are_waiting(farm, option):
    await farm.watch(acksLate=option)
    farm.worker(slots=2)
    await farm.run(4)
    farm.send(2, 40)
    await farm.run(4)
    farm.send(2, 10)

    assert figures(await farm.run(20)) == (2, 2)
    await farm.finish()
    assert farm.counted(DRAIN_TIME) == farm.logged(DRAIN_TIME) == (4, 2, 0)


async def test_what_could_be_either_is_an_estimate_and_is_counted_once_it_is_known(farm):
    await farm.watch()
    farm.worker(slots=2)
    await farm.run(4)
    farm.send(4, 30)

    assert (await farm.run(20)).estimated
    await farm.finish()
    assert farm.counted(DRAIN_TIME) == farm.logged(DRAIN_TIME) == (4, 2, 0)
    farm.send(4, 30)
    again = await farm.run(20)
    assert (*figures(again), again.estimated) == (2, 2, False)


@pytest.mark.parametrize("name", ["job", "late"])
async def test_rare_heartbeats_are_no_silence_and_each_task_counts_once(farm, name):
    await farm.watch(acksLate=name == "late")
    farm.worker(slots=2, freq=30)
    await farm.run(40)
    farm.send(40, 3, name)
    await farm.finish()
    last = await farm.run(60)

    assert not any(reasons(each).keys() & {"WorkerSilent", "NoHeartbeats", "WorkersDeaf"} for each in farm.readings)
    assert (last.arrived, last.completed, reasons(last)) == (40, 40, {})
    assert farm.counted(DRAIN_TIME) == pytest.approx(farm.logged(DRAIN_TIME), abs=2)


async def test_with_no_heartbeats_the_entries_are_in_flight_and_waits_are_unknown(farm):
    await farm.watch()
    farm.worker(multiplier=1, freq=None)
    await farm.run(4)
    farm.send(4, 80, "late")

    reading = await farm.run(10)

    assert (*figures(reading), reading.blind, reasons(reading)) == (3, 1, True, {"NoHeartbeats": Effect.KEEPS_ONE_POD})
    assert reading.held_longer_than(5) == 1


@pytest.mark.parametrize("name", ["job", "late"])
async def test_a_task_that_is_put_back_is_the_same_task(farm, name):
    await farm.watch()
    worker = farm.worker(slots=2)
    await farm.run(4)
    farm.send(2, 15, name)
    await farm.run(4)
    farm.send(2, 1, name)
    await farm.run(4)
    await farm.stop(worker)

    back = await farm.run(15)
    farm.worker()
    await farm.finish()

    assert (back.arrived, back.completed, back.waiting, back.claimed) == (4, 2, 2, 0)
    assert back.oldest_age == pytest.approx(26, abs=2)
    assert farm.counted(DRAIN_TIME) == farm.logged(DRAIN_TIME) == (4, 2, 0)


async def test_a_killed_workers_tasks_wait_and_keep_a_pod_to_restore_them(farm):
    await farm.watch()
    worker = farm.worker()
    farm.send(4, 30)
    await farm.run(6)
    farm.workers.remove(worker)
    farm.worker()

    soon, later = await farm.run(20), await farm.run(130)

    assert reasons(soon) == {"WorkerSilent": Effect.HOLDS, "TasksStranded": Effect.KEEPS_ONE_POD}
    assert (later.waiting, later.claimed, reasons(later)) == (3, 3, {"TasksStranded": Effect.KEEPS_ONE_POD})


async def test_workers_that_take_nothing_are_deaf_until_they_begin_a_task(farm):
    await farm.watch()
    deaf = [farm.worker(queues=()) for _ in range(2)]
    assert (await farm.run(20)).deaf == 0
    farm.send(3, 1)
    assert (await farm.run(12)).deaf == 2
    farm.worker()
    assert ((last := await farm.finish()).deaf, reasons(last)) == (2, {"WorkersDeaf": Effect.NONE})

    farm.workers, deaf[0].queues = deaf, ("celery",)
    farm.send(1, 1)

    assert (await farm.run(6)).deaf == 1


async def test_a_purge_is_no_completion_and_hides_no_later_arrival(farm):
    await farm.watch()
    worker = farm.worker(queues=())
    farm.send(100, 1)
    await farm.run(4)
    farm.app.control.purge()
    await farm.run(12)
    worker.queues = ("celery",)
    farm.send(5, 0.25)
    farm.done += 100

    last = await farm.finish()

    assert (last.arrived, last.completed, farm.counted(DRAIN_TIME)) == (105, 5, (5, 0, 0))


@pytest.mark.parametrize(("waited", "age", "unknown"), [({"celery": 50}, 60, 0), ({}, 10, 16)])
async def test_a_backlog_from_before_has_the_age_that_was_known_or_else_unknown_waits(farm, waited, age, unknown):
    farm.send(16, 0.25)
    await farm.watch(waited=waited)

    assert (await farm.run(10)).oldest_age == pytest.approx(age, abs=2.5)
    farm.worker()
    await farm.finish()
    assert farm.counted(DRAIN_TIME)[2] == unknown


async def test_past_the_entries_that_are_read_waits_are_unknown(farm, monkeypatch):
    monkeypatch.setattr("queuescaler.queues.celery.unacked.WINDOW", 8)
    await farm.watch()
    farm.worker(multiplier=5)
    farm.send(6, 8)
    await farm.run(4)
    farm.send(10, 1, countdown=86400, queue="later")
    farm.broker.prefetch(farm.app, 10, "later")

    last = await farm.run(60)

    assert (last.blind, "TasksUnseen" in reasons(last), farm.counted(DRAIN_TIME)) == (True, True, (6, 0, 6))


async def test_what_began_while_no_worker_was_heard_is_not_counted_again(farm):
    await farm.watch()
    worker = farm.worker()
    farm.send(30, 2)
    await farm.run(6)
    worker.freq = None
    await farm.run(30)
    worker.freq = 2.0

    last = await farm.finish()

    assert (last.arrived, last.completed) == (30, 30)


async def test_a_long_task_beside_short_ones_keeps_its_age_in_a_row_of_its_own(farm):
    await farm.watch()
    farm.worker(slots=2)
    farm.send(1, 100)

    rows = (await farm.run(60, lambda: farm.now % 1 or farm.send(1, 1))).held

    assert max(row.seconds for row in rows) > 55
    assert sum(row.entries for row in rows) == 2
