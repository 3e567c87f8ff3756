"""Each kind of advice: a workload provokes it, the change is made as worded, and the lateness or the waste is gone."""

import inspect
import math
import re
from dataclasses import replace
from datetime import timedelta

import pytest

from queuescaler.resource.status import Status
from queuescaler.runtime import review
from queuescaler.runtime.advice import NEXT_STEPS
from queuescaler.runtime.review import advice_for
from queuescaler.scaling.decision import Trouble
from queuescaler.scaling.sample import Allowance
from tests.support.reviewed import Celery, Reviewed
from tests.support.timeline import MAX_LATE

CURED = set()


@pytest.fixture(params=[1, 2])
def seed(request):
    return request.param


def cures(kind):
    """Notes that this kind has its test, which gets it as `reason`."""
    CURED.add(kind)
    return pytest.mark.parametrize("reason", [kind])


def test_each_kind_of_advice_has_a_test_of_its_cure():
    named = re.findall(r"\b(Trouble|Holdup|Reason)\.([A-Z_]+)", inspect.getsource(review))
    kinds = {getattr(review, enum)[name] for enum, name in named} | set(NEXT_STEPS["KeepingUp"])

    assert kinds - {Trouble.BEHIND} == CURED | {reason for reason, *_ in WASTE}  # Behind only points to the report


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
@cures("AtMaxReplicas")
def test_raise_max_replicas(seed, reason, play, job, at_most):
    world = Reviewed(seed, 2, maxReplicas=2, onTimeTarget=0).set(job=job, startup=5)

    assert cured(world, play, reason).spec["maxReplicas"] <= at_most


@cures("MaxStep")
def test_raise_max_step(seed, reason):
    cured(Reviewed(seed, onTimeTarget=0, drainTime="40s", scaleUp={"maxStep": 1}).set(startup=10), bursts(300), reason)


@cures("PodsStarting")
def test_raise_min_replicas_where_pods_start_too_slowly(seed, reason):
    world = Reviewed(seed, onTimeTarget=0).set(startup=45)

    assert cured(world, bursts(120, gap=240), reason).spec["minReplicas"] <= 7


@cures("PodsStarting")
def test_stay_awake_where_a_start_outlasts_the_drain_time(seed, reason):
    def play(world):
        world.run(200)
        world.burst(3)
        world.run(60)

    world = Reviewed(seed, minReplicas=0, onTimeTarget=0).set(startup=45, job=0.2)

    assert cured(world, play, reason).spec == {"minReplicas": 1}


def test_a_floor_is_no_waste_where_pods_start_too_slowly_for_a_rise(seed):
    world = Reviewed(seed, minReplicas=5).set(startup=45)
    world.run(250, 0.1)

    assert (world.status.reason, world.status.pod_use_percent < 10, world.advice) == ("AtMinReplicas", True, None)


@cures("Prefetching")
def test_read_fewer_at_once(seed, reason):
    def follow(world, advice):
        assert "COUNT of 1" in advice.message
        world.set(prefetch=1)

    cured(Reviewed(seed, 4, minReplicas=4, onTimeTarget=0).set(prefetch=100), bursts(80), reason, follow)


@cures("TasksPrefetched")
def test_prefetch_less_in_celery(seed, reason):
    def play(world):
        for _ in range(2):
            world.burst(1, job=80)
            world.burst(7)
            world.run(120, 0.1)

    def follow(world, advice):
        assert "worker_prefetch_multiplier = 1, with task_acks_late" in advice.message
        world.set(prefetch=1)

    cured(Celery(seed, 2, minReplicas=2).set(prefetch=4, grace=120), play, reason, follow)


@pytest.mark.slow
@cures("ScalingIneffective")
def test_raise_a_limit_downstream(seed, reason):
    def follow(world, advice):
        assert number_in(advice) < 10
        world.set(rate_limit=number_in(advice))
        world.run(700, 6)  # the operator holds the fleet until it tries the limit again

    cured(Reviewed(seed).set(rate_limit=4, startup=5), steady(6, 500), reason, follow)


class Limited(Reviewed):
    """Its library states its limit."""

    def reading(self):
        reading, limit = super().reading(), self.behaviour.rate_limit
        return replace(reading, allowance=Allowance(limit, None, reading.waiting > limit and len(self.pods) >= limit))


@cures("RateLimited")
def test_raise_the_librarys_limit(seed, reason):
    world = Limited(seed, 4).set(rate_limit=2, startup=5)

    cured(world, steady(4), reason, lambda world, advice: world.set(rate_limit=number_in(advice)))


@cures("Paused")
def test_end_a_pause(seed, reason):
    world = Reviewed(seed).set(startup=5)
    world.patch({}, paused_at=1)

    cured(world, steady(3, 150), reason, lambda world, _: world.patch({}))
    assert world.advice is None


@cures("Advising")
def test_let_it_scale(seed, reason):
    cured(Reviewed(seed, mode="Advise").set(startup=5), steady(3, 150), reason)


@cures("PodsNotReady")
def test_mend_pods_that_dont_start(seed, reason):
    world = Reviewed(seed).set(startup=5, broken_image=True)

    world.run(200, 3)
    assert world.status.late_episodes
    assert world.advice is None, "more of the same pods would not help"

    cured(world, steady(3, 500), reason, lambda world, _: world.set(broken_image=False))
    assert world.advice is None


@cures("TasksStranded")
def test_prefetch_less_where_workers_are_killed(seed, reason):
    def play(world):
        world.burst(8)
        world.run(2)
        world.cluster.evict(1)
        world.run(110, 0.1)

    def follow(world, advice):
        assert "worker_prefetch_multiplier = 1, with task_acks_late" in advice.message
        world.set(prefetch=1)

    cured(Celery(seed, 2, minReplicas=2).set(prefetch=4, startup=5, claim_after=90), play, reason, follow)


@cures("TasksHeldBack")
def test_raise_a_tasks_rate_limit(seed, reason):
    def follow(world, advice):
        assert "Raise the tasks' rate_limit to" in advice.message
        assert number_in(advice) < 1.5
        world.set(pod_rate_limit=number_in(advice))

    def play(world):
        world.burst(12)
        world.run(100)

    cured(Celery(seed).set(prefetch=16, slots=4, startup=5, pod_rate_limit=0.15), play, reason, follow)


def mended(world, reason, words, follow):
    """For a fault that is there now, and stops all work."""
    play = steady(1, 120)
    assert world.measure(play)[0] > 0.5
    assert (world.advice.reason, world.advice.is_fault) == (reason, True)
    assert words in world.advice.message

    follow()
    world.run(60, 1)

    assert world.measure(play)[0] <= MAX_LATE
    assert world.advice is None


def at_work(kind, seed, replicas=2, **spec):
    world = kind(seed, replicas, **spec).set(startup=5)
    world.run(40, 1)
    return world


@cures("WorkersStalled")
def test_mend_and_restart_workers_whose_jobs_hang(seed, reason):
    def follow():
        assert world.status.in_flight
        world.set(hang_share=0).cluster.evict(1)

    world = at_work(Reviewed, seed).set(hang_share=1)
    mended(world, reason, "hold messages, mend what their logs show, and restart them", follow)


@cures("WorkersStalled")
def test_point_workers_at_the_stream(seed, reason):
    def follow():
        assert not world.status.in_flight
        world.set(reading=True)

    world = at_work(Reviewed, seed).set(reading=False)
    mended(world, reason, "hold none, have them read this queue and group", follow)


@cures("NotConsumed")
def test_add_the_queue_to_the_command(seed, reason):
    world = at_work(Celery, seed).set(reading=False)
    mended(world, reason, "command names this queue", lambda: world.set(reading=True).cluster.evict(1))


@cures("NotConsumed")
def test_restart_workers_that_have_lost_their_connection(seed, reason):
    world = at_work(Celery, seed, minReplicas=2, maxReplicas=2).set(job=0.2)
    for pod in world.pods:
        pod.reads_at = math.inf
    mended(world, reason, "restart them", lambda: world.cluster.evict(1))


@cures("JobsFailing")
def test_mend_jobs_that_fail(seed, reason):
    def runs_per_success():
        failed, succeeded = world.ledger.failed, world.completed
        late, _ = world.measure(steady(1, 100))
        return late, 1 + (world.ledger.failed - failed) / (world.completed - succeeded)

    world = at_work(Counted, seed).set(failure_share=0.9)
    assert runs_per_success()[1] > 5
    assert world.advice.reason == reason
    assert "Mend the error" in world.advice.message

    world.set(failure_share=0).run(2, 1)

    assert runs_per_success() == (0, 1)
    assert world.advice is None


class Counted(Reviewed):
    """Its library counts failures."""

    def reading(self):
        return replace(super().reading(), failed=self.ledger.failed)


@cures("MessagesLost")
@pytest.mark.parametrize(
    ("play", "at_most"), [(bursts(100, gap=80), 200), (steady(8, 100), 400)], ids=["bursts", "flow"]
)
def test_raise_maxlen(seed, reason, play, at_most):
    world = at_work(Reviewed, seed).set(max_length=20)
    play(world)
    assert world.advice.reason == reason
    length, lost = int(re.search(r"MAXLEN to (\d+) or more", world.advice.message)[1]), world.lost
    assert lost > 10
    assert length <= at_most

    world.set(max_length=length).run(200, 0.2)

    assert world.measure(play)[0] <= MAX_LATE
    assert (world.lost, world.advice) == (lost, None)


@cures("NotAcknowledging")
def test_acknowledge(seed, reason):
    world = at_work(Reviewed, seed).set(left_pending_share=1)
    world.run(60, 3)
    assert world.status.condition("KeepingUp").reason == reason
    assert "call XACK" in NEXT_STEPS["KeepingUp"][reason]
    pending = world.status.in_flight

    world.set(left_pending_share=0).run(60, 3)

    assert world.status.in_flight <= pending + world.replicas
    assert world.status.condition("KeepingUp").status == "True"


WASTE = [
    ("AtMinReplicas", {"minReplicas": 5}, 5, steady(0.4, 200)),
    ("TargetUtilization", {"targetUtilization": 30}, 5, steady(2, 200)),
    ("TargetUtilization", {"targetUtilization": 20, "maxReplicas": 6}, 5, steady(2, 200)),
    ("Holding", {"scaleDown": {"delay": "1h"}}, 5, bursts(150)),
    ("Headroom", {"drainTime": "10s", "workers": {"startupTime": "40s"}, "minReplicas": 5}, 40, steady(4, 400)),
]


@pytest.mark.parametrize(("reason", "spec", "startup", "play"), WASTE)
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


@pytest.fixture(scope="module")
def an_hour_after_the_cure():
    world = Reviewed(1, 4, minReplicas=4, onTimeTarget=0).set(prefetch=100)
    bursts(80)(world)
    world.set(prefetch=1)
    bursts(80)(world)
    assert world.advice.reason == "Prefetching", "minutes prove nothing"
    for _ in range(3):
        world.burst(80)
        world.run(1150, 0.02)
    return world


@pytest.mark.parametrize(
    ("edit", "stays"),
    [
        (lambda status: None, False),
        (lambda status: status.update(onTimePercent=90), True),
        (lambda status: status.update(onTimePercent=None), True),
        (lambda status: status["lateEpisodes"][0]["need"].update(rate=10), True),
        (lambda status: status["lateEpisodes"][0].update(reason="TasksStranded"), True),
        (lambda status: status["conditions"][-1].update(reason="Prefetching"), True),
        (lambda status: status["hindsight"].update(periods=status["hindsight"]["periods"][-3:]), True),
    ],
    ids=["on time", "late", "unknown waits", "a lighter load", "no kill", "the cause is seen", "half an hour measured"],
)
def test_advice_about_the_workers_goes_after_an_hour_that_proves_the_cure(an_hour_after_the_cure, edit, stays):
    world = an_hour_after_the_cure
    status = world.found["status"]
    edit(status)

    assert bool(advice_for(world.spec, Status.model_validate(status), world.clock)) == stays
