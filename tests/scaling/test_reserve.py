"""Timelines in which pods start too slowly to save a burst, so that only spare ones can."""

import math
from statistics import fmean

import pytest

from queuescaler.resource.spec import parse_spec
from queuescaler.runtime.loop import settings_for
from queuescaler.scaling.decision import Estimates, Reason
from queuescaler.scaling.estimate.reserve import MAX_PODS_PER_EPISODE, Lateness, Reserve
from queuescaler.scaling.sample import Problem, Unknown
from tests.support.timeline import MINUTES, Timeline, counts


def slow_pods(seed, **settings):
    """A pod does 30 messages within the drain time, and takes twice that time to start."""
    guesses = Estimates(service_rate=1, startup=60)
    return Timeline(seed, guesses=guesses, **{"drain_time": 30} | settings).set(startup=60)


def late_in_a_burst(world, messages=100, minutes=6):
    before = len(world.waits)
    world.burst(messages)
    world.run(minutes * MINUTES)
    return sum(wait > world.settings.drain_time for wait in world.waits[before:])


def reserve(world):
    return world.last.estimates.reserve.pods


@pytest.mark.parametrize("min_replicas", [0, 1])
def test_the_first_burst_is_late_and_the_reserve_saves_the_next_ones(seed, min_replicas):
    world = slow_pods(seed, min_replicas=min_replicas, replicas=min_replicas)
    world.run(MINUTES)

    first, *later = (late_in_a_burst(world) for _ in range(4))

    assert (first > 60, later) == (True, [0, 0, 0])
    assert (world.last.reason, world.replicas) == (Reason.RESERVE, min_replicas + world.last.reserve)
    assert world.replicas == 4


def test_a_target_of_0_keeps_no_reserve(seed):
    world = slow_pods(seed, on_time_target=0)

    assert min(late_in_a_burst(world) for _ in range(3)) > 60
    assert (reserve(world), world.replicas) == (0, 1)


def test_a_lower_target_lets_the_reserve_go_sooner(seed):
    def reserve_after_half_an_hour(target):
        world = slow_pods(seed, on_time_target=target)
        late_in_a_burst(world)
        world.run(30 * MINUTES, rate=0.5)
        return reserve(world)

    assert reserve_after_half_an_hour(80) < 1 < reserve_after_half_an_hour(99.9)


def test_one_episode_adds_a_few_pods_at_most_however_many_are_late(seed):
    world = slow_pods(seed, max_replicas=1000)

    assert late_in_a_burst(world, 2000, minutes=10) > 1900

    assert world.last.reserve == MAX_PODS_PER_EPISODE


def test_a_queue_whose_traffic_has_ended_goes_to_zero_and_then_forgets(seed):
    world = slow_pods(seed, min_replicas=0)
    late_in_a_burst(world)
    assert world.replicas > 1

    assert world.run(12 * MINUTES)[-1].replicas == 0
    world.run(45 * MINUTES)
    assert reserve(world) == 0


@pytest.mark.parametrize("interrupt", ["edit", "fail_over"])
def test_it_survives_an_edit_and_a_change_of_leader(seed, interrupt):
    world = slow_pods(seed)
    late_in_a_burst(world)

    getattr(world.core, interrupt)()
    world.run(3 * MINUTES)

    assert late_in_a_burst(world) == 0


def at_max_replicas(world):
    world.edit(max_replicas=3)
    world.run(5 * MINUTES, rate=5)


def a_limit_downstream(world):
    world.edit(drain_time=120)
    world.set(downstream_slots=4, startup=5).run(10 * MINUTES, rate=6)


def hung_workers(world):
    world.set(downstream_hung=True).run(3 * MINUTES, rate=2)
    world.set(downstream_hung=False)


def redis_out_of_reach(world):
    world.set(reading=False)
    for _ in range(MINUTES):
        world.run(2, rate=2, sampled=False)
        world.decide(Unknown(Problem.REDIS_UNREACHABLE, ""))
    world.set(reading=True)


def pods_that_dont_start(world):
    world.set(broken_image=True).run(10 * MINUTES, rate=5)
    world.set(broken_image=False)


def a_pause(world):
    world.edit(paused_at=1)
    world.run(3 * MINUTES, rate=2)
    world.edit(paused_at=None)


def overdue_at_first_sight(world):
    world.burst(600)
    world.run(2 * MINUTES, sampled=False)
    world.core.restart()


@pytest.mark.parametrize(
    "cause",
    [
        at_max_replicas,
        a_limit_downstream,
        hung_workers,
        redis_out_of_reach,
        pods_that_dont_start,
        a_pause,
        overdue_at_first_sight,
    ],
)
def test_lateness_that_more_pods_would_not_have_saved_adds_none(seed, cause):
    world = slow_pods(seed, replicas=3)
    world.run(3 * MINUTES, rate=2)

    cause(world)
    world.run(10 * MINUTES, rate=1)

    assert world.last.account.totals.late > 50
    assert max(each.estimates.reserve.pods for each in world.decisions) == 0


@pytest.mark.parametrize(
    ("more", "target"),
    [
        ({}, 99),
        ({"onTimeTarget": 99.9}, 99.9),
        ({"mode": "Advise"}, 0),
        ({"redis": {"url": "redis://redis", "celery": {"queues": [{"name": "celery"}]}}}, 99),
    ],
)
def test_only_a_fleet_that_we_size_keeps_one(more, target):
    redis = {"url": "redis://redis", "streams": [{"name": "jobs"}], "group": "workers"}
    spec = {"scaleTargetRef": {"name": "a"}, "redis": redis, "drainTime": "1m", "maxReplicas": 9}

    assert settings_for(parse_spec(spec | more)).on_time_target == target


@pytest.mark.slow
@pytest.mark.parametrize("trickle", [0, 0.2])
def test_pods_are_ready_just_before_a_lump_from_cron_and_gone_in_between(trickle):
    world = slow_pods(1, min_replicas=math.ceil(trickle))
    world.run(70, trickle)

    late = []
    for _ in range(14):
        before = len(world.waits)
        world.burst(80)
        decisions = world.run(15 * MINUTES, trickle)
        late.append(sum(wait > 30 for wait in world.waits[before:]))

    assert late[0] > 0.25 * 80
    assert fmean(late[-8:]) <= 0.1 * 80, "the reserve fades, so now and then a lump finds it a pod short"
    assert set(counts(decisions[4 * MINUTES // 2 : 12 * MINUTES // 2])) == {math.ceil(trickle)}
    assert (world.last.reason, world.replicas) == (Reason.RESERVE, math.ceil(trickle) + math.ceil(reserve(world)))


def test_lateness_in_buffers_during_a_pause_adds_none(seed):
    world = slow_pods(seed, replicas=2, paused_at=2).set(prefetch=50)

    late = sum(late_in_a_burst(world, 105, minutes=1) for _ in range(10))
    world.run(3 * MINUTES)

    assert (late > 100, reserve(world)) == (True, 0)


def test_lateness_that_comes_back_within_each_long_drain_time_is_not_one_endless_episode():
    learned = Reserve()
    for second in range(0, 60 * MINUTES, 2):
        overdue = second % (10 * MINUTES) == 2
        learned = learned.learn(second, 2, 1, Lateness(overdue / 2, 0, overdue, False), quiet=15 * MINUTES)

    assert learned.pods > 2


def test_a_fleet_that_was_late_with_whole_spare_pods_gets_more_than_those_but_not_for_one_message():
    def after(late):
        learned = Reserve(1.3).learn(60, 0, 1, Lateness(late, 0, True, False), quiet=30)
        return learned.learn(100, 0, 1, Lateness(0, 0, False, False), quiet=30).kept(100, 0)

    assert (after(0.03), after(0.5)) == (2, 3)
