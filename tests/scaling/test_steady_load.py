"""Timelines in which little should happen."""

import pytest

from queuescaler.scaling.decision import Estimates, Reason
from queuescaler.scaling.sample import Fleet, Reading, Sample
from queuescaler.scaling.settings import Settings
from tests.support.timeline import MINUTES, Timeline, changes, counts, decider, troubles


@pytest.mark.parametrize(
    ("rate", "job", "slots"), [(3.5, 1, 1), (17.5, 0.2, 1), (10.5, 1, 1), (200, 0.02, 1), (23, 2, 10)]
)
@pytest.mark.slow
def test_steady_load_for_30_minutes_makes_at_most_a_few_changes_after_settling(seed, rate, job, slots):
    world = Timeline(seed, replicas=30).set(job=job, slots=slots)
    world.run(10 * MINUTES, rate)

    settled = world.run(30 * MINUTES, rate)

    assert changes(settled) <= 4
    assert max(counts(settled)) <= 1.15 * rate * job / slots + 1.5
    assert not troubles(settled)


@pytest.mark.parametrize("guesses", [Estimates(), Estimates(service_rate=100)], ids=["learned", "restored"])
def test_fast_jobs_an_hour_of_trickle_and_then_200_messages_still_need_one_replica(seed, guesses):
    world = Timeline(seed, guesses=guesses).set(job=0.01)
    world.run(60 * MINUTES, rate=0.1)

    world.burst(200)
    world.decide(world.reading())

    assert set(counts(world.decisions + world.run(2 * MINUTES))) == {1}


def test_the_service_rate_survives_an_idle_spell(seed):
    world = Timeline(seed, min_replicas=0).set(job=0.5)
    world.run(5 * MINUTES, rate=5)

    world.run(120 * MINUTES)

    assert world.replicas == 0
    assert world.last.estimates.service_rate == pytest.approx(2, rel=0.1)


def test_throughput_per_pod_is_not_taken_for_the_service_rate_of_idle_pods(seed):
    world = Timeline(seed, replicas=20, min_replicas=20).set(job=0.2)

    world.run(5 * MINUTES, rate=10)

    assert world.last.estimates.service_rate == pytest.approx(5, rel=0.15)


@pytest.mark.parametrize("habit", [{"slots": 20, "job": 4}, {"noack": True, "job": 0.2}], ids=["concurrent", "noack"])
def test_pods_whose_busy_time_is_hidden_are_still_sized_right(seed, habit):
    world = Timeline(seed, replicas=12).set(**habit)

    world.run(15 * MINUTES, rate=22)

    assert world.replicas in (5, 6)
    assert world.last.estimates.service_rate == pytest.approx(5, rel=0.2)
    assert max(world.waits) < 60


def test_target_utilization_keeps_spare_pods(seed):
    world = Timeline(seed, target_utilization=60, service_rate=1)

    world.run(10 * MINUTES, rate=6.3)

    assert world.replicas in (11, 12)
    assert world.last.reason in (Reason.TARGET_UTILIZATION, Reason.HOLDING)


def test_a_start_slower_than_the_drain_time_holds_headroom_and_says_so(seed):
    world = Timeline(seed, replicas=20, drain_time=10, guesses=Estimates(startup=40)).set(startup=40)

    decisions = world.run(10 * MINUTES, rate=20)

    assert min(counts(decisions[60:])) >= 22
    assert any("longer than drainTime" in each.message for each in decisions if each.reason is Reason.HEADROOM)


def test_scale_down_waits_for_the_given_delay(seed):
    world = Timeline(seed, replicas=10, scale_down_delay=300)
    world.run(10 * MINUTES, rate=9)

    assert min(counts(world.run(290))) >= 9
    assert counts(world.run(60))[-1] == 1


def test_the_message_is_a_sum_that_can_be_checked_by_hand():
    decide = decider(Settings(drain_time=60, max_replicas=50, service_rate=50), Estimates(startup=10))

    for step in range(200):
        queue = Reading(waiting=4000, in_flight=4, oldest_age=20, arrived=4000 + 400 * step, completed=400 * step)
        decision = decide(Sample(2 * step, queue, Fleet(5, 5)))

    assert decision.message == "(200/s arriving + 4000 waiting / 200s) / 50/s a pod = 4.4 pods, so 5."


def test_jobs_too_short_ever_to_be_caught_running_are_not_taken_for_slow_ones_when_a_batch_comes():
    decide = decider(Settings(drain_time=60, max_replicas=50))
    trickle = [Reading(0, 0, None, step // 5, step // 5) for step in range(1800)]

    for step, queue in enumerate([*trickle, Reading(199, 1, 0.1, 560, 360), Reading(0, 0, None, 560, 560)]):
        assert decide(Sample(2 * step, queue, Fleet(1, 1))).replicas == 1


def test_a_load_that_was_there_before_the_first_sample_is_not_understated():
    decide = decider(Settings(drain_time=60, max_replicas=50, service_rate=5))

    for step in range(16):
        decision = decide(Sample(2 * step, Reading(0, 3, None, 32 * step, 32 * step), Fleet(4, 4)))

    assert (decision.estimates.arrival_rate, decision.replicas) == (16, 4)


def test_100_messages_every_10_seconds_are_10_a_second(seed):
    world = Timeline(seed, replicas=3).set(job=0.25)

    for _ in range(5 * MINUTES // 10):
        world.burst(100)
        world.run(10)

    assert [each.estimates.arrival_rate for each in world.decisions[-30:]] == pytest.approx([10] * 30, rel=0.2)
    assert max(world.waits) < 60


def test_samples_that_fall_just_after_a_producers_timer_do_not_make_pods_look_slow(seed):
    world = Timeline(seed, replicas=8).set(job=0.3)

    for _ in range(10 * MINUTES // 2):
        world.run_until(world.now + 1.95)
        world.burst(8)
        world.run_until(world.now + 0.05)
        world.decide(world.reading())

    assert world.replicas == 2
    assert world.last.estimates.service_rate == pytest.approx(1 / 0.3, rel=0.2)
    assert max(world.waits) < 60


def test_the_first_of_many_long_jobs_to_end_does_not_make_a_fleet_with_room_grow(seed):
    world = Timeline(seed, replicas=34, drain_time=120, max_replicas=260).set(job=65, spread=0.7, slots=4)

    decisions = world.run(5 * MINUTES, rate=1.6)

    assert (max(counts(decisions)), world.score.late) == (34, 0)


@pytest.mark.parametrize(("buffered_age", "replicas"), [(25, 4), (2, 1)])
def test_no_pod_goes_while_messages_have_long_waited_in_buffers_which_a_stopped_worker_may_drop(buffered_age, replicas):
    decide = decider(Settings(30, 10, service_rate=3))
    for step in range(40):
        queue = Reading(0, 14, None, 14 + step, step, buffered=10, buffered_age=buffered_age)
        decision = decide(Sample(2 * step, queue, Fleet(4, 4)))

    assert decision.replicas == replicas, decision.message
