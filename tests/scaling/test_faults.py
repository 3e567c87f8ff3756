"""Timelines in which something is broken, and more pods would not mend it."""

import math

import pytest

from queuescaler.scaling.decision import Reason, Trouble
from queuescaler.scaling.sample import Problem, Unknown
from tests.support.timeline import MINUTES, Timeline, counts, troubles

UNREACHABLE = Unknown(Problem.REDIS_UNREACHABLE, "")


def settled(seed, **settings):
    world = Timeline(seed, replicas=9, **settings)
    world.run(10 * MINUTES, rate=7.5)
    assert world.replicas in (8, 9)
    return world


@pytest.mark.parametrize("fault", [{"job": math.inf}, {"reading": False}], ids=["hung in a job", "not reading"])
def test_ready_workers_that_finish_nothing_are_stalled_and_not_multiplied(seed, fault):
    world = settled(seed).set(**fault)

    decisions = world.run(30 * MINUTES, rate=7.5)

    assert max(counts(decisions)) <= 12
    assert troubles(decisions[20:]) == {Trouble.WORKERS_STALLED}
    assert world.last.estimates.service_rate > 0.5


@pytest.mark.parametrize(
    ("fault", "most"), [({"job": math.inf}, 16), ({"reading": False}, 4)], ids=["hung in a job", "not reading"]
)
def test_workers_that_never_finished_anything_are_stalled_too(seed, fault, most):
    """While each new pod takes a message, and maxReplicas could keep up, hung jobs look just like long ones."""
    world = Timeline(seed).set(**fault)

    decisions = world.run(30 * MINUTES, rate=5)

    assert max(counts(decisions)) <= most
    assert world.last.alarm.trouble is Trouble.WORKERS_STALLED


def test_the_only_pod_being_caught_in_one_very_long_job_does_not_stop_the_rest(seed):
    world = Timeline(seed)
    world.run(10 * MINUTES, rate=0.5)
    world.run(10)
    world.burst(1)
    world.set(job=30 * MINUTES).run(2)

    world.set(job=1).run(10 * MINUTES, rate=0.5)

    assert len(world.waits) > 0.9 * world.arrived
    assert max(world.waits) < 90, "late, but not by the half hour that the job takes"


def test_after_a_stall_the_backlog_is_drained(seed):
    world = settled(seed)
    world.set(reading=False).run(3 * MINUTES, rate=7.5)

    world.set(reading=True).run(1.5 * MINUTES, rate=7.5)
    assert len(world.waiting) < 100

    world.run(1.5 * MINUTES, rate=7.5)
    assert world.oldest_age < world.settings.tolerated_wait
    assert world.last.alarm is None


@pytest.mark.slow
def test_jobs_that_suddenly_take_ten_minutes_look_stalled_only_until_that_is_learned(seed):
    world = Timeline(seed, replicas=2, drain_time=30 * MINUTES)
    world.run(10 * MINUTES, rate=1)

    decisions = world.set(job=10 * MINUTES).run(240 * MINUTES, rate=0.02)  # 290 jobs bound the error at 22%

    assert Trouble.WORKERS_STALLED not in troubles(decisions[60 * MINUTES // 2 :])
    assert world.last.estimates.service_rate == pytest.approx(1 / 600, rel=0.25)


def test_pods_that_never_become_ready_are_not_followed_by_more(seed):
    world = settled(seed).set(startup=math.inf)

    decisions = world.run(30 * MINUTES, rate=15)

    assert max(counts(decisions)) <= 30
    assert len(set(counts(decisions[60:]))) == 1
    assert world.last.alarm.trouble is Trouble.PODS_NOT_READY


def test_one_pod_that_never_becomes_ready_does_not_block_the_rest(seed):
    world = settled(seed)
    world.cluster.make_unready(world.pods[0], math.inf)
    world.run(15 * MINUTES, rate=7.5)

    world.run(10 * MINUTES, rate=25)

    assert len(world.waiting) < 500
    assert max(each.estimates.startup or 0 for each in world.decisions) < 30


def test_a_downstream_limit_sends_the_fleet_back_to_the_knee_and_is_tried_again_later(seed):
    world = settled(seed).set(downstream_slots=12)

    decisions = world.run(8 * MINUTES, rate=16)

    assert max(counts(decisions)) < 40
    assert 12 <= world.replicas <= 14
    assert (world.last.reason, world.last.alarm.trouble) == (Reason.SCALING_INEFFECTIVE, Trouble.SCALING_INEFFECTIVE)
    assert max(counts(world.run(20 * MINUTES, rate=16))) < 40, "a retry is no stampede"
    world.set(downstream_slots=math.inf).run(20 * MINUTES, rate=16)
    assert len(world.waiting) < 300


def test_an_entry_left_by_a_dead_consumer_is_abandoned_and_adds_no_replicas(seed):
    world, control = settled(seed), settled(seed)
    world.leave_pending(1, delivered_at=-5000)

    assert counts(world.run(10 * MINUTES, rate=7.5)) == counts(control.run(10 * MINUTES, rate=7.5))
    assert world.last.abandoned == 1


def test_abandoned_entries_keep_one_pod_awake_and_no_more(seed):
    world = Timeline(seed, replicas=0, min_replicas=0, service_rate=1 / 600)
    world.leave_pending(20, delivered_at=-5000)

    decisions = world.run(60 * MINUTES)

    assert set(counts(decisions)) == {1}
    assert not troubles(decisions)


def test_failed_messages_that_stay_pending_do_not_spoil_the_service_rate(seed):
    world = settled(seed)
    world.leave_pending(50, delivered_at=world.now, consumer=world.pods[0].name)

    world.run(15 * MINUTES, rate=7.5)

    assert world.replicas in (8, 9)
    assert max(counts(world.decisions[-10 * MINUTES // 2 :])) <= 9
    assert world.last.estimates.service_rate == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize(
    "upset",
    [
        lambda world: world.reset_counters(),
        lambda world: world.run(10 * MINUTES, rate=7.5, sampled=False),
        lambda world: world.core.restart(),
        lambda world: world.core.fail_over(),
    ],
    ids=["counters reset", "a 10-minute gap", "a restart", "a restart with a status"],
)
def test_a_break_in_the_samples_gives_no_false_burst_and_no_scale_down_on_an_empty_history(seed, upset):
    world = settled(seed)
    before = world.replicas

    upset(world)

    assert min(counts(world.run(28, rate=7.5))) == before
    assert set(counts(world.run(5 * MINUTES, rate=7.5))) <= {7, 8, 9}


@pytest.mark.parametrize("slots", [1, 8])
@pytest.mark.parametrize(("down", "reconnecting"), [(6, 4), (20, 2), (120, 14)])
def test_what_workers_held_while_redis_was_down_is_not_taken_for_long_jobs(seed, slots, down, reconnecting):
    world = Timeline(seed, replicas=3).set(job=0.2 * slots, slots=slots, startup=8)
    world.run(2 * MINUTES, rate=12.5)
    before = world.replicas

    world.set(downstream_hung=True, reading=False)
    for _ in range(down // 2):
        world.run(2, sampled=False)
        world.decide(UNREACHABLE)
    decisions = world.run(reconnecting, rate=12.5)
    decisions += world.set(downstream_hung=False, reading=True).run(1 * MINUTES, rate=12.5)

    assert max(counts(decisions)) == before


def test_unknown_is_never_zero(seed):
    world = settled(seed, min_replicas=0)
    before = world.replicas

    for _ in range(300):
        world.run(2, sampled=False)
        assert world.decide(UNREACHABLE).replicas == before

    assert world.last.reason is Reason.UNMEASURED


@pytest.mark.parametrize("fallback", [0, 3])
def test_fallback_replicas_apply_after_30_seconds_even_from_zero(seed, fallback):
    world = Timeline(seed, replicas=0, min_replicas=0, fallback_replicas=fallback)

    for _ in range(16):
        world.run(2, sampled=False)
        world.decide(UNREACHABLE)

    assert counts(world.decisions) == [0] * 15 + [fallback]


@pytest.mark.parametrize("shows_losses", [True, False], ids=["with proof", "with none"])
def test_trimmed_messages_are_not_completions(seed, shows_losses):
    world = settled(seed).set(max_length=60, proves_losses=shows_losses)

    decisions = world.run(5 * MINUTES, rate=30)
    lost = world.lost
    world.run(5 * MINUTES, rate=30)

    assert Trouble.MESSAGES_LOST in troubles(decisions)
    assert world.last.estimates.service_rate == pytest.approx(1, rel=0.1)
    assert world.lost - lost < 0.02 * 30 * 5 * MINUTES
