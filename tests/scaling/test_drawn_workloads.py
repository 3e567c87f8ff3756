"""What must hold whatever the traffic, the workers and the cluster."""

import pytest

from queuescaler.scaling.decision import Reason
from queuescaler.scaling.estimate.reserve import MAX_PODS_PER_EPISODE
from tests.support.drawn import play_drawn
from tests.support.timeline import INTERVAL, MINUTES

EVIDENCE_OR_A_SETTING = {
    Reason.WORKERS_STALLED,
    Reason.PODS_NOT_READY,
    Reason.SCALING_INEFFECTIVE,
    Reason.AT_MAX_REPLICAS,
}


@pytest.fixture(scope="module", params=[pytest.param(n, marks=[pytest.mark.slow] * (n >= 6)) for n in range(30)])
def played(request):
    return play_drawn(request.param)


def test_while_more_and_more_messages_go_late_the_fleet_grows_or_the_reason_names_evidence_or_a_setting(played):
    world, ages = played
    # Time for the pods that were asked for to start, and for one trial.
    slowest_start = max(each.estimates.startup or 0 for each in world.decisions)
    samples = round((max(slowest_start, world.behaviour.startup) + 2 * MINUTES) / INTERVAL)

    for first in range(len(ages) - samples):
        waits, decisions = ages[first : first + samples], world.decisions[first : first + samples]
        if min(waits) > world.settings.drain_time and waits[-1] > waits[0]:
            grew = max(each.replicas for each in decisions) > decisions[0].replicas
            explained = {each.reason for each in decisions} & EVIDENCE_OR_A_SETTING
            assert grew or explained or decisions[0].replicas == world.settings.max_replicas, decisions[-1].message


def test_the_reserve_follows_late_messages_and_grows_by_a_few_pods_at_most(played):
    world, _ = played
    before = 0

    for decision in world.decisions:
        pods = decision.estimates.reserve.pods
        assert pods <= min(before + MAX_PODS_PER_EPISODE, decision.account.totals.late)
        before = pods


@pytest.mark.slow
def test_once_the_traffic_has_ended_all_is_done_and_the_fleet_is_at_its_least(played):
    world, _ = played

    world.run(40 * MINUTES)

    assert (len(world.waits), world.replicas) == (world.arrived, world.settings.min_replicas)
