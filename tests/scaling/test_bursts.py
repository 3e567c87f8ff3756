"""Timelines in which a deadline is at stake."""

import math

import pytest

from queuescaler.scaling.decision import Estimates, Reason, Trouble
from tests.support.timeline import MINUTES, Timeline, counts, troubles


def test_the_deadline_does_not_recede(seed):
    world = Timeline(seed, replicas=0, min_replicas=0, drain_time=300)
    world.run(10)
    world.burst(3000)

    decisions = world.run(7 * MINUTES)

    assert len(world.waits) == 3000
    assert 200 < max(world.waits) < 300  # nor is it met at any price
    assert counts(decisions)[30] <= 16
    assert (world.replicas, world.last.reason) == (0, Reason.ASLEEP)


def test_a_backlog_that_is_overdue_at_first_sight_gets_one_whole_drain_time(seed):
    world = Timeline(seed, drain_time=300, service_rate=1)
    world.burst(3000)
    world.set(reading=False).run(3600, sampled=False)
    world.set(reading=True)

    decisions = world.run(300)

    assert not world.waiting
    assert max(counts(decisions)) <= 15
    assert troubles(decisions) == {Trouble.BEHIND}


def test_a_backlog_that_is_not_yet_overdue_keeps_its_deadline(seed):
    world = Timeline(seed, drain_time=300, service_rate=1).set(reading=False)
    world.burst(3000)
    world.run(150, sampled=False)

    world.set(reading=True).run(150)

    assert not world.waiting


def test_pods_that_are_starting_are_credited(seed):
    world = Timeline(seed, drain_time=300, service_rate=1, guesses=Estimates(startup=90)).set(startup=90)
    world.run(MINUTES)
    world.burst(3000)

    assert len(set(counts(world.run(86)))) == 1


def test_the_start_up_time_is_learned(seed):
    world = Timeline(seed, drain_time=300).set(startup=70)

    world.run(10 * MINUTES, rate=5)

    assert world.last.estimates.startup == pytest.approx(70, abs=4)


def test_a_lump_is_backlog_and_not_a_rate(seed):
    world = Timeline(seed, replicas=3, drain_time=600)
    world.run(10 * MINUTES, rate=2)
    world.burst(5000)

    assert max(each.estimates.arrival_rate for each in world.run(MINUTES, rate=2)) < 2.5


def test_a_fall_in_arrivals_is_believed_at_once_and_a_rise_as_it_lasts(seed):
    world = Timeline(seed, replicas=25, drain_time=120)
    world.run(5 * MINUTES, rate=20)

    assert world.run(10, rate=2)[-1].estimates.arrival_rate < 4
    world.run(5 * MINUTES, rate=2)
    assert world.run(10, rate=20)[-1].estimates.arrival_rate < 10
    assert world.run(130, rate=20)[-1].estimates.arrival_rate > 18


def test_a_wait_that_does_not_matter_adds_no_pod(seed):
    world = Timeline(seed, replicas=2, drain_time=600)
    world.run(20 * MINUTES, rate=1.5)
    world.burst(100)

    assert set(counts(world.run(10 * MINUTES, rate=1.5))) == {2}


def test_jobs_that_become_slower_are_followed_in_time(seed):
    world = Timeline(seed, replicas=6).set(job=0.5)
    world.run(10 * MINUTES, rate=10)

    decisions = world.set(job=2).run(10 * MINUTES, rate=10)

    assert max(world.waits) < 60
    assert world.last.estimates.service_rate == pytest.approx(0.5, rel=0.1)
    assert not troubles(decisions)


@pytest.mark.parametrize("lag", [0, 4])
def test_pods_whose_hundred_jobs_begin_and_end_together_are_not_taken_for_slow(seed, lag):
    world = Timeline(seed).set(job=5, spread=0, slots=100, startup=1, read_delay=lag)
    world.run(4)

    decisions = world.run(66, rate=70)

    assert world.last.estimates.service_rate == pytest.approx(20, rel=0.2)
    assert max(counts(decisions)) == 4


@pytest.mark.parametrize("lag", [3, 5, 7])
@pytest.mark.parametrize("habit", [{"noack": True, "job": 0.25}, {"slots": 4, "job": 1}], ids=["noack", "concurrent"])
def test_pods_that_are_ready_before_they_read_do_not_set_off_a_runaway(seed, habit, lag):
    world = Timeline(seed).set(startup=1, read_delay=lag, **habit)

    decisions = world.run(70, rate=14)

    assert max(counts(decisions)) <= 6
    assert world.last.estimates.service_rate == pytest.approx(4, rel=0.15)


@pytest.mark.parametrize("startup", [0.5, 1, 1.5, 3, 5, 7.5])
def test_a_first_pod_that_reads_all_that_waits_is_measured_and_helped_in_time(seed, startup):
    world = Timeline(seed, replicas=0).set(job=0.25, prefetch=math.inf, startup=startup)
    world.decide(world.reading())

    world.run(startup + 8, rate=14)
    decisions = world.run(3 * MINUTES, rate=14)

    assert [each.estimates.service_rate for each in decisions] == pytest.approx([4] * len(decisions), rel=0.25)
    assert max(world.waits) < 60


@pytest.mark.parametrize("startup", [0.5, 1.5, 3, 5.5])
def test_buffers_that_grow_and_grow_do_not_put_off_the_measure_for_ever(seed, startup):
    world = Timeline(seed, replicas=0, min_replicas=2, max_replicas=4).set(job=0.25, prefetch=math.inf, startup=startup)
    world.decide(world.reading())

    world.run(MINUTES, rate=28)

    assert world.last.estimates.service_rate == pytest.approx(4, rel=0.1)


def test_a_backlog_in_the_pods_own_buffers_is_a_wait_that_matters(seed):
    world = Timeline(seed, replicas=3, guesses=Estimates(startup=2), service_rate=4).set(
        job=0.25, prefetch=100, startup=2
    )
    world.run(5 * MINUTES, rate=11)

    world.run(3 * MINUTES, rate=14)

    assert max(world.waits) < 30


def test_max_step_bounds_the_pods_starting_at_once(seed):
    world = Timeline(seed, max_step=3, service_rate=1)
    world.burst(2000)

    for _ in range(60):
        world.run(2)
        assert sum(pod.ready_at > world.now for pod in world.pods) <= 3

    assert world.replicas > 12
    assert Reason.MAX_STEP in {decision.reason for decision in world.decisions}


def test_at_max_replicas_the_condition_says_so(seed):
    world = Timeline(seed, max_replicas=3)

    world.run(3 * MINUTES, rate=6)

    assert (world.replicas, world.last.alarm.trouble) == (3, Trouble.AT_MAX_REPLICAS)


def test_a_scheduled_floor_is_the_reason_for_as_long_as_it_binds(seed):
    assert {(each.replicas, each.reason) for each in Timeline(seed, scheduled=3).run(2 * MINUTES)} == {
        (3, Reason.SCHEDULED)
    }


def test_a_pause_overrules_every_bound(seed):
    assert [Timeline(seed, paused_at=at, max_replicas=3).run(20, rate=5)[-1].replicas for at in (0, 7)] == [0, 7]


@pytest.mark.parametrize("startup", [0.5, 1.5])
def test_a_cold_burst_on_pods_that_are_ready_at_once_is_not_held_back_by_a_suspicion(seed, startup):
    world = Timeline(seed, drain_time=30).set(job=0.2, spread=0.9, startup=startup)
    world.run(4)
    world.burst(800)

    world.run(MINUTES)

    assert (len(world.waits), world.score.late) == (800, 0)


def test_the_pace_keeps_the_promise_when_the_given_service_rate_is_five_times_too_high(seed):
    world = Timeline(seed, drain_time=60, service_rate=5, guesses=Estimates(startup=5)).set(startup=5)
    world.run(10)
    world.burst(300)

    world.run(2 * MINUTES)

    assert (len(world.waits), world.score.late) == (300, 0)
