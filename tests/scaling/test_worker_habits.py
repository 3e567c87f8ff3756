"""Timelines in which the way that workers read or acknowledge hides how busy they are."""

import math
import re
from statistics import fmean

import pytest

from queuescaler.scaling.decision import Trouble
from tests.support.timeline import INTERVAL, MAX_LATE, MINUTES, Timeline, counts, troubles


def test_small_batches_are_not_taken_for_slow_pods(seed):
    world = Timeline(seed, replicas=10).set(batch=50, batch_overhead=3, job=0.02)
    world.run(5 * MINUTES, rate=18)

    decisions = world.run(10 * MINUTES, rate=18)

    assert fmean(counts(decisions)) <= 1.5 * 2, "with full batches a pod does 12.5/s, so 2 are enough"
    assert world.score.late <= MAX_LATE


def test_one_failure_in_ten_left_pending_costs_hardly_more_than_none(seed):
    def score(share):
        world = Timeline(seed, replicas=8, drain_time=90).set(job=15, left_pending_share=share)
        world.run(30 * MINUTES, rate=0.45)
        return world.score

    failing, control = score(0.1), score(0)

    assert failing.cost <= 1.1 * control.cost
    assert failing.late <= MAX_LATE


@pytest.mark.slow
def test_workers_that_never_acknowledge_get_the_pods_they_need_and_are_not_called_stalled(seed):
    world = Timeline(seed).set(job=0.5, left_pending_share=1, startup=4)

    decisions = world.run(3 * MINUTES, rate=14)

    assert world.replicas >= 7
    assert world.score.late <= MAX_LATE
    assert Trouble.WORKERS_STALLED not in troubles(decisions)
    assert world.last.alarm.trouble is Trouble.NOT_ACKNOWLEDGING


def ages(world, seconds, rate=0.0):
    """Runs, and returns the oldest message's true age and the age that was shown, at each decision."""
    found = []
    for _ in range(seconds // INTERVAL):
        world.run(INTERVAL, rate)
        found.append((world.oldest_age, world.oldest_age_shown))
    return found


def on_time_or_blames_the_buffer(world, ages):
    if world.score.late <= MAX_LATE:
        return True
    true_age, shown = map(max, zip(*ages, strict=True))
    assert shown >= 0.8 * true_age, "the oldest age counts the buffer"
    alarms = [each.alarm for each in world.decisions if each.alarm and each.alarm.trouble is Trouble.PREFETCHING]
    return bool(alarms) and all(re.search("COUNT|xread_count|max_records", alarm.message) for alarm in alarms)


def six_long_jobs_from_zero(seed, prefetch):
    world = Timeline(seed, replicas=0, min_replicas=0, drain_time=2 * MINUTES)
    world.set(job=65, spread=25 / 65, startup=5, prefetch=prefetch).run(10)
    world.burst(6)
    return world


def test_six_long_jobs_in_one_pods_buffer_are_on_time_or_reported(seed):
    world = six_long_jobs_from_zero(seed, prefetch=100)

    assert on_time_or_blames_the_buffer(world, ages(world, 9 * MINUTES))


def test_reading_one_at_a_time_cures_that(seed):
    world = six_long_jobs_from_zero(seed, prefetch=1)

    decisions = world.run(9 * MINUTES)

    assert (len(world.waits), world.score.late) == (6, 0)
    assert Trouble.PREFETCHING not in troubles(decisions)


def test_reads_with_no_count_that_slow_down_in_a_spike_are_on_time_or_reported(seed):
    world = Timeline(seed, drain_time=30).set(job=0.25, prefetch=math.inf, startup=5)

    seen = ages(world, MINUTES, rate=1) + ages(world, MINUTES, rate=10)
    world.set(job=0.5)
    seen += ages(world, MINUTES, rate=10) + ages(world, MINUTES, rate=1)

    assert on_time_or_blames_the_buffer(world, seen)


def test_hundreds_of_slots_that_finish_in_waves_are_not_judged_on_one_interval(seed):
    world = Timeline(seed, drain_time=60).set(job=5, slots=200, spread=0, startup=0.5, read_delay=3)
    world.run(2)

    world.run(70, rate=140)

    assert world.last.estimates.service_rate > 0.8 * 40
