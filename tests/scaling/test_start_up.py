"""Timelines in which a pod's start is very quick, very slow, or not what it seems."""

import pytest

from queuescaler.scaling.decision import Estimates
from tests.support.timeline import MAX_LATE, MINUTES, Timeline, counts


@pytest.mark.parametrize("replicas", [0, 1])
@pytest.mark.parametrize("read_delay", [0, 1])
def test_a_plain_burst_from_cold_is_on_time_when_pods_start_between_two_samples(seed, replicas, read_delay):
    world = Timeline(seed, replicas, min_replicas=replicas, drain_time=25)
    world.set(job=0.25, startup=0.5, startup_jitter=0.5, read_delay=read_delay).run(4)
    world.run_until(world.now + seed / 3)  # so that each seed's burst comes at another point between two samples
    world.burst(500)
    world.run_until(6)
    world.decide(world.reading())

    world.run(MINUTES)

    assert len(world.waits) == 500
    assert world.score.late <= MAX_LATE
    assert world.last.estimates.startup is not None, "a start that no sample saw is still timed"
    assert world.last.estimates.startup <= 4


def test_one_pod_that_is_unready_for_20_minutes_does_not_become_the_start_up_time(seed):
    world = Timeline(seed, replicas=6, min_replicas=6, guesses=Estimates(startup=4)).set(startup=4)
    world.run(MINUTES, rate=3)
    world.cluster.make_unready(world.pods[0], 20 * MINUTES)
    world.run(21 * MINUTES, rate=3)
    startup = world.last.estimates.startup

    decisions = world.run(4 * MINUTES, rate=10)

    assert startup <= 2 * 4
    assert max(counts(decisions)) <= 13


def test_a_bad_image_does_not_become_the_start_up_time(seed):
    world = Timeline(seed).set(startup=4)
    world.run(3 * MINUTES, rate=4)
    assert world.last.estimates.startup <= 2 * 4

    world.set(broken_image=True).run(2 * MINUTES, rate=8)
    decisions = world.set(broken_image=False).run(MINUTES, rate=8)

    assert max(each.estimates.startup for each in decisions) <= 2 * 4


def test_with_a_90_second_start_a_tenfold_rise_overshoots_within_bounds(seed):
    world = Timeline(seed, replicas=3, max_replicas=500).set(startup=90)
    world.run(5 * MINUTES, rate=2)

    decisions = world.run(10 * MINUTES, rate=20)

    # 20 pods keep up. The 1,600 messages that gather during one start take 27 more to clear within a drain time.
    assert max(counts(decisions)) <= 3 * 20
    assert world.replicas <= 1.5 * 20
    assert world.oldest_age < 60


@pytest.mark.parametrize(
    "habit",
    [{}, {"noack": True}, {"slots": 4, "job": 0.8}, {"prefetch": 10}],
    ids=["one at a time", "noack", "concurrent", "prefetch"],
)
def test_pods_that_work_long_before_they_are_ready_dont_make_the_others_look_fast(seed, habit):
    world = Timeline(seed, drain_time=90).set(
        **{"job": 0.2, "startup": 6, "startup_jitter": 0.5, "ready_delay": 14} | habit
    )
    world.run(6)
    world.burst(2000)

    decisions = world.run(2 * MINUTES)

    assert max(world.waits) < 90
    assert max(each.estimates.service_rate or 0 for each in decisions[5:]) < 1.3 * 5
    assert not any(each.estimates.limit for each in decisions)


def test_ready_pods_that_leave_messages_waiting_are_still_starting_even_if_no_pod_was_ever_full(seed):
    world = Timeline(seed).set(job=45, startup=2, read_delay=100)

    for seconds in (60, 60, *[10] * 7, 130):
        world.burst(1)
        world.run(seconds)

    assert max(counts(world.decisions)) <= 8, "the messages that were ever there at once"
    assert world.last.estimates.startup == pytest.approx(102, abs=3)
