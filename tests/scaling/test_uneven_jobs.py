"""Timelines in which some jobs are far longer than the rest, or than anything seen so far."""

from dataclasses import replace

import pytest

from benchmarks.decisions import load
from queuescaler.simulation.autoscalers.queue_scaler import QueueScaler
from queuescaler.simulation.scenario import play
from tests.support.timeline import MAX_LATE, MINUTES, Timeline


@pytest.mark.parametrize(
    ("replicas", "job", "rate", "long_share", "long_job"),
    [pytest.param(1, 0.4, 1, 0.004, 180, id="rare, on one pod"), pytest.param(5, 0.15, 4, 0.015, 120, id="mixed")],
)
def test_a_few_long_jobs_do_not_make_the_short_ones_late(seed, replicas, job, rate, long_share, long_job):
    world = Timeline(seed, replicas, drain_time=40).set(job=job, startup=10)

    world.run(20 * MINUTES, rate, long_share=long_share, long_job=long_job)

    assert world.score.late <= MAX_LATE
    assert world.score.longest_wait < 3 * 40


def test_a_pod_whose_job_hangs_is_no_capacity(seed):
    world = Timeline(seed, replicas=3).set(job=0.5)
    world.run(3 * MINUTES, rate=4)

    for _ in range(3):
        world.burst(1, job=24 * 60 * MINUTES)
        world.run(3 * MINUTES, rate=4)

    assert world.score.late <= MAX_LATE
    assert world.score.longest_wait < 3 * 60


def test_long_jobs_with_no_history_and_no_hint_all_begin_in_time(seed):
    world = Timeline(seed, replicas=0, min_replicas=0, drain_time=5 * MINUTES).set(job=20 * MINUTES, startup=25)
    world.run(10)
    world.burst(45)

    world.run(5 * MINUTES)

    assert len(world.waits) == 45
    assert world.replicas == 45


@pytest.mark.parametrize("consumer_names", ["pod", "random"])
def test_a_10_minute_job_among_2_second_jobs_finishes_while_the_fleet_shrinks(seed, consumer_names):
    world = Timeline(seed, replicas=10).set(job=2, renew_every=7.5, consumer_names=consumer_names)
    world.run(3 * MINUTES, rate=4)
    world.burst(1, job=10 * MINUTES)
    sequence = world.arrived
    while sequence not in world.stream.pending:
        world.run(2, rate=4)
    holder = next(pod for pod in world.pods for job in pod.jobs.values() if job.entries[0].sequence == sequence)
    world.pods.sort(key=lambda pod: pod is holder)  # as the newest, it is the first to go

    world.run(9 * MINUTES, rate=0.2)
    assert holder in (world.pods if consumer_names == "pod" else world.cluster.terminating)
    assert world.replicas <= 2
    world.run(5 * MINUTES, rate=0.2)

    assert world.ledger.killed == 0
    assert world.replicas == 1


@pytest.mark.parametrize(("job", "rate"), [(0.05, 10), (20, 0.25)])
def test_one_drain_time_holds_for_50_ms_jobs_and_for_20_second_jobs(seed, job, rate):
    world = Timeline(seed, replicas=round(job * rate) + 1, drain_time=60).set(job=job)

    for factor in (1, 4, 1):
        world.run(4 * MINUTES, factor * rate)

    assert world.score.late <= MAX_LATE
    assert world.score.longest_wait < 3 * 60


def test_a_very_first_job_that_hangs_does_not_stop_the_rest(seed):
    world = Timeline(seed, drain_time=5 * MINUTES, max_replicas=20).set(job=0.2)
    world.burst(1, job=24 * 60 * MINUTES)

    world.run(8 * MINUTES, rate=10)

    assert world.score.late == 0
    assert world.oldest_age < 5 * MINUTES


def test_slots_that_long_jobs_take_are_not_held_against_growth_as_a_limit_downstream(seed):
    scenario = load()["renewed-leases"]

    score = play(replace(scenario, seed=scenario.seed + 1000 * seed), QueueScaler())

    assert score.late <= MAX_LATE
