"""The episodes and the pods' use, beside what truly happened in the simulator."""

from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from queuescaler.resource.status import Status
from queuescaler.runtime.hindsight import QUIET_SECONDS, with_hindsight
from queuescaler.runtime.reporting import Latest, Verdict, out_of_action
from queuescaler.scaling.sample import Problem, Reading, Share, Unknown
from tests.support.reviewed import START, Reviewed

seeds = pytest.mark.parametrize("seed", [1, 2, 3])


def truly_late(world):
    return sum(wait > world.spec.drain_time for wait in world.waits)


def late_once(world, then=QUIET_SECONDS + 70):
    world.burst(50)
    world.run(then)


@seeds
def test_an_episode_says_when_how_many_and_why(seed):
    world = Reviewed(seed, 2, maxReplicas=2)
    world.run(60, 1)
    world.burst(200)
    world.run(QUIET_SECONDS + 180, 0.5)

    (episode,) = world.status.late_episodes
    since, until = ((datetime.fromisoformat(each) - START).total_seconds() for each in (episode.since, episode.until))
    assert (episode.reason, episode.queue, episode.ongoing) == ("AtMaxReplicas", "jobs", None)
    assert episode.late == pytest.approx(truly_late(world), rel=0.05)
    assert episode.longest_wait_seconds == pytest.approx(max(world.waits), abs=3)
    assert since == pytest.approx(90, abs=3)
    assert 160 <= until <= 200


@seeds
@pytest.mark.parametrize(
    "break_", [Reviewed.fail_over, lambda world: world.patch({"minReplicas": 0})], ids=["leader", "edit"]
)
def test_a_queue_that_flaps_makes_one_episode_whatever_interrupts_it(seed, break_):
    world = Reviewed(seed, maxReplicas=1, scaleDown={"delay": "5m"})
    for _ in range(6):
        world.run(10)
        late_once(world, then=70)
        break_(world)

    (episode,) = world.status.late_episodes
    assert (episode.reason, episode.ongoing) == ("AtMaxReplicas", True)
    assert episode.late == pytest.approx(truly_late(world), rel=0.1)
    assert world.status.pod_use_percent == pytest.approx(100 * 50 / 80, abs=4)


def test_the_last_five_are_kept_for_a_week_also_through_an_operators_error():
    world = Reviewed(1, maxReplicas=1, interval="2s")
    sinces = []
    for _ in range(6):
        world.run(4)
        late_once(world)
        sinces.append(world.status.late_episodes[-1].since)
    failed = out_of_action(Verdict(False, "OperatorError", ""), world.status, world.clock, 1)

    def kept(days):
        later = with_hindsight(world.status, world.latest.report, Latest(None, failed), world.clock + timedelta(days))
        return [each.since for each in later.late_episodes or ()]

    assert (len(set(sinces)), kept(6.9), kept(7)) == (6, sinces[1:], [])


def test_a_turn_that_is_reported_twice_counts_once():
    world = Reviewed(1, maxReplicas=1)
    world.run(4)
    late_once(world, then=44)
    report, once = world.latest

    assert once.late_episodes[0].late
    assert with_hindsight(once, report, world.latest, world.clock) == once


@seeds
def test_pod_use_is_busy_over_paid_and_leaves_out_an_outage(seed):
    world = Reviewed(seed, 8, minReplicas=8)
    world.run(300, 2)
    use = world.status.pod_use_percent
    for _ in range(50):
        world.run(2, 2, sampled=False)
        world.decide(Unknown(Problem.REDIS_UNREACHABLE, "No answer."))

    assert use == pytest.approx(100 * len(world.waits) / world.cluster.pod_seconds, abs=3)
    assert world.status.pod_use_percent == use


@pytest.mark.parametrize("habit", [{}, {"prefetch": 4}, {"prefetch": 100}, {"noack": True}], ids=str)
def test_pod_use_is_true_for_bursts_whatever_the_workers_hold(habit):
    world = Reviewed(1, 2, drainTime="20s", minReplicas=2, maxReplicas=2).set(job=0.5, **habit)
    for _ in range(5):
        world.run(10)
        world.burst(56)
        world.run(50)

    true = 100 * world.ledger.work_seconds / world.cluster.pod_seconds
    assert world.status.pod_use_percent == pytest.approx(true, abs=2)


def test_lateness_with_no_evidence_names_no_cause_and_gets_no_advice():
    """Pods started long before these messages came, and there is room for more."""
    world = Reviewed(1, minReplicas=3, serviceRate=1)
    world.run(60, 2)
    for second in range(5):
        world.run(2, sampled=False)
        world.decide(Reading(1, 3, 40, 200 + second, 196 + second, epoch=1))

    assert ([each.reason for each in world.status.late_episodes], world.advice) == (["Unknown"], None)


def test_messages_that_waited_through_an_outage_are_put_down_to_it():
    world = Reviewed(1, 4, minReplicas=4).set(startup=2)
    world.run(40, 1)
    world.set(reading=False)
    for _ in range(30):
        world.run(2, 1, sampled=False)
        world.decide(Unknown(Problem.REDIS_UNREACHABLE, "No answer."))
    world.set(reading=True).run(60, 1)

    assert [each.reason for each in world.status.late_episodes] == ["RedisUnreachable"]


def test_a_queue_that_nobody_reads_is_named_though_none_of_its_messages_is_begun():
    class TwoQueues(Reviewed):
        def reading(self):
            read, unread = super().reading(), Reading(5, 0, self.now, 5, 0)
            shares = Share("jobs", "workers", read), Share("low", "workers", unread)
            return replace(read, waiting=read.waiting + 5, oldest_age=self.now, arrived=read.arrived + 5, shares=shares)

    world = TwoQueues(1, 3, minReplicas=3, redis={"streams": [{"name": "jobs"}, {"name": "low"}]})
    world.run(200, 1)

    (episode,) = world.status.late_episodes
    assert (episode.queue, episode.reason, episode.late, episode.missed_target) == ("low", "NotConsumed", 0, True)
    assert "the workers' command names this queue" in world.advice.message


def test_a_status_of_an_earlier_release_opens_whole_and_gains_hindsight():
    period = {"since": "2027-01-04T00:00:00Z", "started": 200, "late": 3}
    stored = {"desiredReplicas": 4, "serviceRate": 5.0, "onTimePercent": 98.5, "lastHour": [period], "conditions": []}
    world = Reviewed(1)
    world.latest = Latest(None, Status.model_validate(stored))

    assert world.status.model_dump(by_alias=True, exclude_none=True) == stored
    assert world.advice is None
    world.run(10, 0.5)
    assert world.status.pod_use_percent is not None
