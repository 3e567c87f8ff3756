from dataclasses import replace

import pytest

from queuescaler.scaling.decision import Estimates, Trouble
from queuescaler.scaling.sample import Fleet, Reading, Sample
from queuescaler.scaling.settings import Settings
from tests.support.timeline import MINUTES, Timeline, counts, decider, troubles


@pytest.mark.parametrize("guesses", [Estimates(), Estimates(service_rate=1 / 420)], ids=["unknown", "known"])
@pytest.mark.parametrize("quiet_before", [0, 10, 600])
def test_four_7_minute_jobs_in_flight_and_nothing_waiting_keep_exactly_four_replicas(seed, guesses, quiet_before):
    world = Timeline(seed, replicas=4, guesses=guesses, min_replicas=4).set(job=7 * MINUTES)
    world.run(quiet_before)
    world.settings = replace(world.settings, min_replicas=1)
    world.burst(4)

    decisions = world.run(6 * MINUTES)

    assert set(counts(decisions)) == {4}
    assert not troubles(decisions)
    assert world.run(4 * MINUTES)[-1].replicas == 1


def test_a_message_does_not_wait_for_long_jobs_that_began_together(seed):
    world = Timeline(seed, replicas=20, service_rate=1 / 420, guesses=Estimates(startup=15)).set(job=7 * MINUTES)
    world.burst(20)
    world.run(MINUTES)

    world.burst(1)
    world.run(2 * MINUTES)

    assert len(world.waits) == 21
    assert max(world.waits) < 60
    assert world.replicas == 21


def test_a_first_10_minute_job_on_a_node_that_took_5_minutes_is_no_fault_and_is_scaled_for(seed):
    world = Timeline(seed, replicas=0, min_replicas=0, drain_time=30 * MINUTES).set(
        job=10 * MINUTES, startup=5 * MINUTES
    )
    world.burst(12)

    decisions = world.run(45 * MINUTES)

    assert not troubles(decisions) & {Trouble.WORKERS_STALLED, Trouble.PODS_NOT_READY}
    assert max(counts(decisions[: 14 * MINUTES // 2])) > 1, "before any job has finished"
    assert len(world.waits) == 12
    assert max(world.waits) < 30 * MINUTES


def test_a_hint_of_the_job_length_sizes_the_first_batch_at_once(seed):
    world = Timeline(seed, replicas=0, min_replicas=0, guesses=Estimates(service_rate=1 / 3600)).set(job=3600)
    world.burst(30)

    decisions = world.run(50 * MINUTES)

    assert set(counts(decisions)) == {30}
    assert not troubles(decisions)


def test_long_jobs_after_a_run_of_short_ones_keep_their_pods_in_a_recording_with_no_ages():
    decide, replicas = decider(Settings(drain_time=60, max_replicas=50)), 4
    for step in range(300):
        done = 8 * min(step, 100)
        replicas = decide(Sample(2 * step, Reading(0, 4, None, done + 4, done), Fleet(replicas, replicas))).replicas

        assert replicas == 4
