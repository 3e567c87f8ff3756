import math

import pytest

from queuescaler.scaling.sample import Held, Removal
from tests.support.simulated import world_with


def names(world):
    return [pod.name for pod in world.cluster.pods]


def test_a_pod_with_no_probe_is_ready_before_it_reads():
    world = world_with(0, messages=1, startup=2, read_delay=20)
    world.cluster.scale(1)

    world.run_until(3)
    assert (world.fleet().ready, world.reading().waiting) == (1, 1)
    world.run_until(30)
    assert world.ledger.waits == [22]


def test_starts_are_spread_by_the_jitter():
    world = world_with(0, startup=10, startup_jitter=0.3)

    world.cluster.scale(200)

    times = [pod.ready_at for pod in world.cluster.pods]
    assert 7 <= min(times) < 7.5
    assert 12.5 < max(times) <= 13


def test_a_new_pod_is_slow_until_it_has_warmed_up():
    world = world_with(0, messages=30, startup=0, warm_up=10, cold_slowdown=4)
    world.cluster.scale(1)

    world.run_until(100)

    waits = world.ledger.waits
    assert (waits[1], waits[2] - waits[1], waits[-1] - waits[-2]) == pytest.approx((4, 2.8, 1))


@pytest.mark.parametrize(("empty_for", "start"), [(500, 5), (700, 105)])
def test_pods_that_do_not_fit_wait_for_a_node_which_is_kept_for_a_while(empty_for, start):
    world = world_with(2, startup=5, node_startup=100, pods_per_node=3)

    world.cluster.scale(5)
    assert [pod.ready_at for pod in world.cluster.pods[2:]] == [5, 105, 105]
    world.run_until(200)
    world.cluster.scale(3)
    world.run_until(200 + empty_for)
    world.cluster.scale(4)

    assert world.cluster.pods[-1].ready_at == world.now + start


def test_pods_with_a_broken_image_start_once_it_is_mended():
    world = world_with(0, messages=1, startup=4, broken_image=True)
    world.cluster.scale(1)
    world.run_until(100)

    world.change(broken_image=False)
    world.run_until(200)

    assert world.ledger.waits == [104]


@pytest.mark.parametrize(("keeps_reading", "wait"), [(False, 50), (True, 0)])
def test_a_pod_that_turns_unready(keeps_reading, wait):
    world = world_with(messages=1)

    world.cluster.make_unready(world.cluster.pods[0], 50, keeps_reading=keeps_reading)

    world.run_until(49)
    assert world.fleet().ready == 0
    world.run_until(50)
    assert (world.fleet().ready, world.ledger.waits) == (1, [wait])


@pytest.mark.parametrize(
    ("removal", "kept"),
    [(Removal.IDLE_FIRST, [1, 3]), (Removal.UNKNOWN, [1, 2]), (Removal.LAST_FIRST, [0, 1])],
)
def test_the_order_of_removal(removal, kept):
    world = world_with(5, removal=removal)
    world.cluster.make_unready(world.cluster.pods[0], math.inf)

    world.cluster.scale(2, {"worker-0": 1, "worker-3": 1})

    assert names(world) == [f"worker-{number}" for number in kept]
    assert world.fleet().removal is removal


def test_a_removed_pod_finishes_what_it_holds_and_reads_no_more():
    world = world_with(messages=5, prefetch=3, job=5)
    world.run_until(1)

    world.cluster.scale(0)

    assert world.fleet().pods == (("worker-0", False, True, 30, "", 0),)
    world.run_until(100)
    assert (world.ledger.succeeded, world.ledger.killed, world.reading().waiting) == (3, 0, 2)
    assert world.fleet().pods == ()


def test_a_job_that_outlasts_the_grace_period_is_killed_and_then_claimed():
    world = world_with(2, messages=1, job=100, grace=30, claim_after=60)
    world.run_until(10)

    world.cluster.scale(1, {"worker-1": 1})

    world.run_until(59)
    assert (world.ledger.killed, world.reading().held) == (1, (Held("worker-0", 59, 1),))
    world.run_until(159)
    assert world.reading().held == (Held("worker-1", 99, 1),)
    world.run_until(160)
    assert (world.ledger.succeeded, world.ledger.waits) == (1, [0])


def test_evicted_pods_are_replaced_and_their_buffers_go_on_waiting():
    world = world_with(messages=2, prefetch=2, job=10, claim_after=60)
    world.run_until(5)

    world.cluster.evict(1)
    world.run_until(100)

    assert (names(world), world.ledger.evicted, world.ledger.killed) == (["worker-1"], 1, 0)
    assert (world.ledger.succeeded, world.ledger.waits) == (2, [0, 70])
