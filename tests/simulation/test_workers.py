import math

import pytest

from queuescaler.scaling.sample import Held
from tests.support.simulated import world_with


def after(seconds, *arguments, **behaviour):
    world = world_with(*arguments, **behaviour)
    world.run_until(seconds)
    return world


def test_a_read_with_no_count_takes_everything_and_the_buffer_is_a_wait():
    world = after(0.5, 3, 4, prefetch=math.inf)

    assert (world.reading().waiting, world.reading().held) == (0, (Held("worker-0", 0.5, 4),))
    world.run_until(10)
    assert world.ledger.waits == [0, 1, 2, 3]


def test_each_pod_has_its_own_rate_limit():
    assert after(100, 2, 6, prefetch=3, pod_rate_limit=0.25).ledger.waits == [0, 0, 4, 4, 8, 8]


def test_a_batch_pays_its_overhead_once():
    world = after(100, 1, 12, batch=5, batch_overhead=3, job=0.2)

    assert world.ledger.waits == [0] * 5 + [4] * 5 + [8] * 2
    assert world.ledger.work_seconds == pytest.approx(12 * (0.2 + 3 / 5))


@pytest.mark.parametrize(
    ("naming", "consumers", "names_the_pod"),
    [("pod", 2, True), ("slot", 6, True), ("random", 2, False), ("shared", 1, False)],
)
def test_consumer_names(naming, consumers, names_the_pod):
    held = after(5.5, 2, 100, slots=3, consumer_names=naming).reading().held

    assert len({each.consumer for each in held}) == consumers
    assert {each.consumer.startswith("worker-") for each in held} == {names_the_pod}


def test_noack_looks_finished_as_soon_as_it_is_read():
    reading = after(0.5, 2, 5, noack=True).reading()

    assert (reading.waiting, reading.in_flight, reading.completed) == (3, 0, 2)


@pytest.mark.parametrize("share", [0.2, 1])
def test_messages_left_pending_do_not_hold_up_the_worker(share):
    world = after(1000, 1, 1000, left_pending_share=share)

    assert world.ledger.succeeded == 1000
    assert world.reading().in_flight == 1000 - world.reading().completed == pytest.approx(1000 * share, abs=40)


def test_a_renewal_resets_the_idle_time_until_the_pod_dies():
    world = after(32, 1, 1, job=600, renew_every=7.5)

    assert world.reading().held == (Held("worker-0", 2, 1),)
    world.cluster.evict(1)
    world.run_until(80)
    assert world.reading().held == (Held("worker-0", 50, 1),)


def test_hung_jobs_take_the_slots_one_by_one():
    world = after(1000, 2, 500, slots=2, hang_share=0.1)

    assert world.ledger.begun - world.ledger.succeeded == world.reading().in_flight == 4
    assert world.reading().waiting > 300


def test_pods_that_do_not_read_stay_ready():
    world = after(40, 1, 1, reading=False)
    assert (world.fleet().ready, world.reading().oldest_age) == (1, 40)

    world.change(reading=True)
    world.run_until(50)

    assert world.ledger.waits == [40]


def test_a_failure_comes_back_as_a_new_entry():
    world = after(25, 1, 1, failure_share=1, failure_time=1, retry_delay=9)

    assert (world.reading().arrived, world.reading().completed, world.ledger.succeeded) == (3, 3, 0)
    assert world.has_work


@pytest.mark.parametrize(("pods", "per_second"), [(5, 5), (10, 10), (20, 9), (40, 8.1)])
def test_past_the_downstream_limit_more_pods_do_a_little_less(pods, per_second):
    world = after(300, pods, 4000, downstream_slots=10, overload_loss=0.1)

    assert world.ledger.succeeded / 300 == pytest.approx(per_second, rel=0.02)


def test_a_rate_limit_keeps_every_pod_busy_and_lets_no_more_through():
    world = after(100, 30, 2000, rate_limit=8)

    assert (world.ledger.succeeded, world.reading().in_flight) == (pytest.approx(800, abs=8), 30)


def test_a_quota_stops_all_work_until_the_next_minute():
    world, done = world_with(10, 1000, minute_quota=100), []

    for time in (20, 59, 80, 119, 140):
        world.run_until(time)
        done.append(world.ledger.succeeded)

    assert done == [100, 100, 200, 200, 300]


def test_a_hung_downstream_suspends_the_jobs_that_are_running():
    world = after(4, 1, 2, job=10)

    world.change(downstream_hung=True)
    world.run_until(104)
    world.change(downstream_hung=False)
    world.run_until(200)

    assert world.ledger.waits == [0, 110]


@pytest.mark.parametrize(("proof", "lost", "completed"), [(True, 7, 0), (False, 0, 7)])
def test_a_capped_stream_drops_the_oldest(proof, lost, completed):
    world = world_with(0, 10, max_length=3, proves_losses=proof)

    first, second = world.reading(), world.reading()

    assert [entry.sequence for entry in world.stream.waiting] == [8, 9, 10]
    assert (first.lost, first.completed, first.overrun, second.overrun) == (lost, completed, True, False)
