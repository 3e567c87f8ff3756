"""Timelines in which something that the workers call sets the pace."""

import math
from statistics import fmean

import pytest

from queuescaler.scaling.estimate.limit import TRIAL_SIZE
from tests.support.timeline import MAX_LATE, MINUTES, Timeline, counts


def test_a_database_that_slows_as_pods_come_gets_one_trial_past_the_first_ask(seed):
    world = Timeline(seed, replicas=3, drain_time=110).set(job=0.5, downstream_slots=10, overload_loss=0.1)
    world.run(5 * MINUTES, rate=5)
    world.burst(2700)

    first_ask = max(counts(world.run(14, rate=5)))  # before any new pod is ready
    decisions = world.run(25 * MINUTES, rate=5)

    assert max(counts(decisions)) <= math.ceil(TRIAL_SIZE * first_ask)
    assert world.score.late <= 0.14


@pytest.mark.parametrize("limit", [{"minute_quota": 540}, {"rate_limit": 9}], ids=["quota", "rate limit"])
def test_an_api_that_allows_less_than_arrives_does_not_run_the_fleet_to_max_replicas(seed, limit):
    world = Timeline(seed, replicas=5, drain_time=5 * MINUTES, max_replicas=30).set(spread=0.5, **limit)
    world.run(4 * MINUTES, rate=4)

    decisions = world.run(10 * MINUTES, rate=12) + world.run(6 * MINUTES, rate=4)

    assert max(counts(decisions)) < 30
    assert fmean(counts(decisions)) <= 1.5 * 9, "9 pods use all that is allowed"
    assert world.score.late <= MAX_LATE


def test_a_limit_that_goes_just_as_jobs_become_a_little_slower_does_not_hold_the_fleet_for_ever(seed):
    world = Timeline(seed, replicas=9)
    world.run(3 * MINUTES, rate=7.5)
    world.set(downstream_slots=12).run(6 * MINUTES, rate=16)
    assert world.last.estimates.limit

    world.set(downstream_slots=math.inf, job=1.07).run(40 * MINUTES, rate=16)

    assert len(world.waiting) < 500


def test_one_more_pod_that_is_slow_to_warm_up_is_not_taken_for_a_limit(seed):
    world = Timeline(seed, replicas=3, drain_time=80)
    world.set(job=2.4, slots=3, startup=3, read_delay=22, warm_up=60, cold_slowdown=4)

    quiet = world.run(8 * MINUTES, rate=3)
    world.run(1 * MINUTES, rate=6)
    world.run(10 * MINUTES, rate=12)

    assert not any(each.estimates.limit for each in quiet)
    assert world.score.late <= MAX_LATE


def test_a_large_batch_from_zero_on_pods_of_several_slots_under_a_quota_is_not_given_all_the_pods(seed):
    world = Timeline(seed, replicas=0, min_replicas=0, drain_time=15 * MINUTES, max_replicas=60)
    world.set(job=1.5, spread=0.5, slots=8, minute_quota=600).run(30)
    world.burst(8000)

    decisions = world.run(14 * MINUTES)

    assert fmean(counts(decisions)) <= 2 * 2, "2 pods use all that is allowed"
    assert (len(world.waits), world.score.late) == (8000, 0)
