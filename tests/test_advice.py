"""Each kind of advice: a workload provokes it, the change is made as worded, and the lateness or the waste is gone."""

import math
import re
from dataclasses import replace
from datetime import timedelta

import pytest

from queuescaler.runtime.review import advice_for
from queuescaler.scaling.sample import Allowance, Begun, Held, Remark
from tests.support.reviewed import Reviewed
from tests.support.timeline import MAX_LATE

SEEDS = 1, 2
pytestmark = pytest.mark.parametrize("seed", SEEDS)


def steady(rate, seconds=300, **jobs):
    return lambda world: world.run(seconds, rate, **jobs)


def bursts(count, gap=150, rate=0.2):
    def play(world):
        for _ in range(2):
            world.burst(count)
            world.run(gap, rate)

    return play


def as_worded(world, advice):
    """Checks that the sentence names each field and value of the patch."""
    for field, value in advice.spec.items():
        for name, inner in value.items() if isinstance(value, dict) else [(field, value)]:
            assert name in advice.message
            assert re.search("^Remove" if inner is None else rf"(to|of|:) {inner}\b", advice.message)
    assert advice.spec
    world.patch(advice.spec)


def number_in(advice):
    return float(re.findall(r"([\d.]+)/s", advice.message)[-1])


def cured(world, play, reason, follow=as_worded):
    world.run(40, 0.5)
    assert world.measure(play)[0] > 3 * MAX_LATE
    advice = world.advice
    assert advice.reason == reason, world.status.late_episodes

    follow(world, advice)
    while world.waiting:
        world.run(10)
    world.run(60, 0.5)

    assert world.measure(play)[0] <= MAX_LATE, advice.message
    if advice.spec:
        assert world.advice is None, "advice that was followed is not given again"
    return advice


@pytest.mark.parametrize(
    ("play", "job", "at_most"),
    [(steady(6), 1, 11), (bursts(200, gap=130), 1, 17), (steady(0.25, 500), 20, 16)],
    ids=["a steady flow", "bursts", "long jobs"],
)
@pytest.mark.slow
def test_raise_max_replicas(seed, play, job, at_most):
    world = Reviewed(seed, 2, maxReplicas=2, onTimeTarget=0).set(job=job, startup=5)

    assert cured(world, play, "AtMaxReplicas").spec["maxReplicas"] <= at_most


def test_raise_max_step(seed):
    cured(
        Reviewed(seed, onTimeTarget=0, drainTime="40s", scaleUp={"maxStep": 1}).set(startup=10), bursts(300), "MaxStep"
    )


def test_raise_min_replicas_where_pods_start_too_slowly(seed):
    world = Reviewed(seed, onTimeTarget=0).set(startup=45)

    assert cured(world, bursts(120, gap=240), "PodsStarting").spec["minReplicas"] <= 7


def test_stay_awake_where_a_start_outlasts_the_drain_time(seed):
    def play(world):
        world.run(200)
        world.burst(3)
        world.run(60)

    world = Reviewed(seed, minReplicas=0, onTimeTarget=0).set(startup=45, job=0.2)

    assert cured(world, play, "PodsStarting").spec == {"minReplicas": 1}


def test_a_floor_is_no_waste_where_pods_start_too_slowly_for_a_rise(seed):
    world = Reviewed(seed, minReplicas=5).set(startup=45)
    world.run(250, 0.1)

    assert (world.status.reason, world.status.pod_use_percent < 10, world.advice) == ("AtMinReplicas", True, None)


def test_read_fewer_at_once(seed):
    def follow(world, advice):
        assert "COUNT of 1" in advice.message
        world.set(prefetch=1)

    cured(Reviewed(seed, 4, minReplicas=4, onTimeTarget=0).set(prefetch=100), bursts(80), "Prefetching", follow)


class Celery(Reviewed):
    """Its reader counts prefetched tasks as waiting and claimed, and follows each task's wait."""

    counted = 0

    def reading(self):
        reading, pods = super().reading(), self.pods + self.cluster.terminating
        claimed = sum(len(pod.buffer) for pod in pods)
        begun, self.counted = tuple(Begun(1, wait, wait) for wait in self.waits[self.counted :]), len(self.waits)
        running = [entry for entry in self.stream.pending.values() if entry.begun]
        return replace(
            reading,
            waiting=reading.waiting + claimed,
            in_flight=len(running),
            held=tuple(Held(each.consumer, self.now - each.delivered_at, 1) for each in running),
            oldest_age=self.oldest_age or None,
            buffered=0,
            buffered_age=None,
            claimed=claimed,
            begun=begun,
            remarks=(Remark("TasksPrefetched", ""),) * bool(claimed),
        )


def test_prefetch_less_in_celery(seed):
    def play(world):
        for _ in range(2):
            world.burst(1, job=80)
            world.burst(7)
            world.run(120, 0.1)

    def follow(world, advice):
        assert "worker_prefetch_multiplier = 1, with task_acks_late" in advice.message
        world.set(prefetch=1)

    cured(Celery(seed, 2, minReplicas=2).set(prefetch=4, grace=120), play, "TasksPrefetched", follow)


@pytest.mark.slow
def test_raise_a_limit_downstream(seed):
    def follow(world, advice):
        assert number_in(advice) < 10
        world.set(rate_limit=number_in(advice))
        world.run(700, 6)  # the operator holds the fleet until it tries the limit again

    cured(Reviewed(seed).set(rate_limit=4, startup=5), steady(6, 500), "ScalingIneffective", follow)


class Limited(Reviewed):
    """Its library states its limit."""

    def reading(self):
        reading, limit = super().reading(), self.behaviour.rate_limit
        return replace(reading, allowance=Allowance(limit, None, reading.waiting > limit and len(self.pods) >= limit))


def test_raise_the_librarys_limit(seed):
    world = Limited(seed, 4).set(rate_limit=2, startup=5)

    cured(world, steady(4), "RateLimited", lambda world, advice: world.set(rate_limit=number_in(advice)))


def test_end_a_pause(seed):
    world = Reviewed(seed).set(startup=5)
    world.patch({}, paused_at=1)

    cured(world, steady(3, 150), "Paused", lambda world, _: world.patch({}))
    assert world.advice is None


def test_let_it_scale(seed):
    cured(Reviewed(seed, mode="Advise").set(startup=5), steady(3, 150), "Advising")


def test_mend_pods_that_dont_start(seed):
    world = Reviewed(seed).set(startup=5, broken_image=True)

    world.run(200, 3)
    assert world.status.late_episodes
    assert world.advice is None, "more of the same pods would not help"

    cured(world, steady(3, 500), "PodsNotReady", lambda world, _: world.set(broken_image=False))
    assert world.advice is None


@pytest.mark.parametrize(
    ("reason", "spec", "startup", "play"),
    [
        ("AtMinReplicas", {"minReplicas": 5}, 5, steady(0.4, 200)),
        ("TargetUtilization", {"targetUtilization": 30}, 5, steady(2, 200)),
        ("TargetUtilization", {"targetUtilization": 20, "maxReplicas": 6}, 5, steady(2, 200)),
        ("Holding", {"scaleDown": {"delay": "1h"}}, 5, bursts(150)),
        ("Headroom", {"drainTime": "10s", "workers": {"startupTime": "40s"}, "minReplicas": 5}, 40, steady(4, 400)),
    ],
)
def test_waste(seed, reason, spec, startup, play):
    world = Reviewed(seed, spec.get("minReplicas", 1), **spec).set(startup=startup)
    world.run(40, 0.5)
    _, pods_before = world.measure(play)
    advice = world.advice
    assert advice.reason == reason

    as_worded(world, advice)
    world.run(100, 0.5)
    late, pods = world.measure(play)

    assert late <= MAX_LATE
    assert pods_before - pods >= 0.7 * advice.spare_pods
    assert world.advice is None


@pytest.mark.parametrize(
    ("spec", "play"),
    [
        ({}, steady(5)),
        ({"minReplicas": 2}, steady(0.1)),
        ({"minReplicas": 0}, bursts(100)),
        ({"minReplicas": 5}, bursts(120)),
    ],
    ids=["steady", "two for safety", "bursts", "a floor that bursts use"],
)
def test_a_healthy_queue_gets_no_advice(seed, spec, play):
    world = Reviewed(seed, max(1, spec.get("minReplicas", 1)), **spec).set(startup=5)
    world.run(40, 0.5)

    for _ in range(2):
        assert world.measure(play)[0] == 0
        assert (world.advice, world.status.late_episodes) == (None, None)


def test_advice_outlasts_the_hour_but_not_the_week_or_a_longer_drain_time(seed):
    world = Reviewed(seed, maxReplicas=1)
    world.run(100, 3)
    world.run(250)

    def after(days):
        return advice_for(world.spec, world.status, world.clock + timedelta(days=days))

    assert (after(6).reason, after(8)) == ("AtMaxReplicas", None)
    world.patch({"drainTime": f"{math.ceil(max(world.waits))}s"})
    assert world.advice is None
