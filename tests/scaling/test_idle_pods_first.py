"""A scale-down must not kill a job."""

from itertools import pairwise

import pytest

from queuescaler.scaling.decision import Estimates, Reason
from queuescaler.scaling.sample import Fleet, Held, Pod, Problem, Reading, Removal, Sample, Share, Unknown
from queuescaler.scaling.settings import Settings
from tests.support.timeline import Timeline, counts, decider

PODS = tuple(Pod(f"worker-{number}", ready=True, terminating=False, grace=30) for number in (0, 1, 2, 10))


def decide(holders, removal=Removal.IDLE_FIRST, pods=PODS, job=600, held_for=5, why="no right", arriving=0, **settings):
    """Four pods that could each hold ten messages, and so would be shrunk to one. `why` they can't be evicted."""
    next_decision = decider(Settings(60, 10, **settings), Estimates(None, 10 / job, 10, longest_job=job))
    for step in range(20):
        held = tuple(Held(name, held_for + 2 * step - 38, 1) for name in holders if held_for + 2 * step >= 38)
        queue = Reading(0, len(held), None, arriving * step, arriving * step, held=held)
        fleet = Fleet(4, sum(pod.ready for pod in pods), 10**5, pods, removal, cannot_give_time=why)
        decision = next_decision(Sample(2 * step, queue, fleet))
    return decision


@pytest.mark.parametrize("names", ["pod", "random"])
@pytest.mark.parametrize("removal", [Removal.IDLE_FIRST, Removal.LAST_FIRST])
def test_under_a_load_that_rises_and_falls_the_fleet_shrinks_and_no_job_is_cut_short(seed, names, removal):
    def run(**settings):
        world = Timeline(seed, replicas=4, drain_time=30, **settings)
        world.set(job=0.5, grace=5, consumer_names=names, removal=removal)
        for rate in (2, 10, 2, 10, 2, 10, 2):
            world.run(150, rate, long_share=0.02, long_job=60)
        return world

    world, careless = run(), run(wait_for_idle=False)

    assert sum(max(0, before - after) for before, after in pairwise(counts(world.decisions))) >= 30
    assert (world.ledger.killed, world.replicas <= 8) == (0, True)
    assert careless.ledger.killed > 0 or (names, removal) == ("pod", Removal.IDLE_FIRST)


@pytest.mark.parametrize(
    ("job", "held_for", "grace"),
    [
        pytest.param(2, 1, None, id="none comes near the grace period"),
        pytest.param(20, 1, 900, id="some do"),
        pytest.param(3600, 1, 10_800, id="jobs of an hour"),
        pytest.param(2, 2400, 86_400, id="pending for 40 minutes among short ones"),
    ],
)
def test_a_pod_that_goes_is_given_time(job, held_for, grace):
    decision = decide(["7f3a9c"], job=job, held_for=held_for, why=None)

    assert (decision.replicas, decision.jobs.grace) == (1, grace and pytest.approx(grace, rel=0.01))
    assert decide(["7f3a9c"], job=job, held_for=held_for, why=None, wait_for_idle=False).jobs.grace is None


def test_jobs_that_never_show_are_given_time_too(seed):
    world = Timeline(seed, replicas=10).set(job=0.5, grace=5, noack=True)

    assert world.run(100, rate=2)[-1].jobs.grace == 2700


def test_with_no_time_to_give_busy_pods_are_named_and_the_idle_ones_may_go():
    decision = decide(["worker-1#7", "app/worker-2_a", "worker-2_b"])

    assert (decision.replicas, decision.busy_pods) == (2, {"worker-1", "worker-2"})


def test_with_no_time_to_give_no_pod_goes_while_messages_keep_coming():
    assert [decide([], job=20, arriving=arriving).replicas for arriving in (0, 1)] == [1, 4]


def test_a_pods_name_is_not_found_inside_a_longer_one():
    assert decide(["worker-10#7"]).busy_pods == {"worker-10"}


def test_with_random_names_it_waits_and_says_how_to_lift_the_wait():
    decision = decide(["7f3a9c"])

    assert (decision.replicas, decision.reason) == (4, Reason.WAITING_FOR_IDLE)
    assert "no right" in decision.message
    assert "terminationGracePeriodSeconds" in decision.message
    assert decide(["7f3a9c"], wait_for_idle=False).replicas == 1


@pytest.mark.parametrize(("busy", "replicas"), [("worker-0", 1), ("worker-2", 3), ("worker-10", 4)])
def test_a_statefulset_shrinks_to_its_last_busy_pod(busy, replicas):
    assert decide([busy], Removal.LAST_FIRST).replicas == replicas


def test_a_statefulset_that_lacks_a_pod_keeps_its_busy_one():
    assert decide(["worker-2"], Removal.LAST_FIRST, pods=(PODS[0], *PODS[2:])).replicas == 4
    assert (
        decide(["worker-2"], Removal.LAST_FIRST, pods=(PODS[0], PODS[1]._replace(terminating=True), *PODS[2:])).replicas
        == 3
    )


def test_with_random_names_a_pod_that_has_turned_unready_may_be_the_busy_one():
    assert decide(["7f3a9c"], pods=(PODS[0]._replace(ready=False), *PODS[1:])).replicas == 4


def test_it_waits_when_the_order_of_removal_is_not_known():
    assert decide(["worker-1"], Removal.UNKNOWN).replicas == 4


def test_it_waits_for_a_busy_pod_that_is_not_ready_since_that_would_go_first():
    assert decide(["worker-0"], pods=(PODS[0]._replace(ready=False), *PODS[1:])).replicas == 4


@pytest.mark.parametrize(
    ("held_for", "replicas"),
    [
        pytest.param(5, 1, id="fits the grace period"),
        pytest.param(90, 4, id="overruns"),
        pytest.param(3600, 4, id="has failed, or is very long"),
    ],
)
def test_among_short_jobs_only_one_that_overruns_is_waited_for(held_for, replicas):
    assert decide(["7f3a9c"], job=10, held_for=held_for).replicas == replicas


def test_a_stream_with_no_group_yet_keeps_a_worker_awake_to_create_it():
    def replicas(problem):
        queue = Reading(
            0, 0, None, 0, 0, shares=(Share("a", "g", Reading(0, 0, None, 0, 0)), Share("b", "g", problem=problem))
        )
        return decider(Settings(60, 10, min_replicas=0))(Sample(0, queue, Fleet(0, 0))).replicas

    assert (replicas(Problem.GROUP_MISSING), replicas(Problem.STREAM_MISSING)) == (1, 0)


@pytest.mark.parametrize(("entries", "replicas"), [(0, 0), (3, 1)])
def test_a_lone_stream_with_entries_and_no_group_wakes_a_worker_at_once(entries, replicas):
    sample = Sample(0, Unknown(Problem.GROUP_MISSING, "", entries), Fleet(0, 0))

    assert decider(Settings(60, 10, min_replicas=0, fallback_replicas=0))(sample).replicas == replicas
