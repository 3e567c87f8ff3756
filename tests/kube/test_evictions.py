"""A scale-down that could cut a job short. The cluster tests show what the real controllers make of it."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from queuescaler.kube.client.resources import DEPLOYMENTS
from queuescaler.kube.reconcile.pods import DELETION_COST, LEAVING, LOWEST_COST
from queuescaler.resource.spec import parse_spec
from queuescaler.runtime.finishing import Finishing
from queuescaler.runtime.loop import Report
from queuescaler.runtime.reporting import Key
from queuescaler.scaling.decision import Decision, Estimates, Reason, RunningJobs
from queuescaler.scaling.sample import Fleet, Pod, Reading, Sample
from tests.support.operator_rig import HPA, OWNER, POLICY, SCALER, Rig
from tests.support.virtual_time import virtual, within

TIME = 900  # seconds


async def shrinks(rig, to=1):
    await rig.settle()
    rig.edit(minReplicas=to, scaleDown={"delay": "0s"})
    shrunk = await within(90, lambda: rig.replicas == to)
    await asyncio.sleep(0.5)  # the evictions follow the count
    return shrunk


def hpa_may_shrink(rig):
    return rig.server.objects[HPA]["spec"]["behavior"]["scaleDown"]["selectPolicy"] != "Disabled"


@virtual
async def test_idle_pods_are_evicted_with_time_to_spare_and_the_hpa_is_kept_from_getting_there_first():
    async with Rig().running() as rig:
        assert await shrinks(rig)

        assert (rig.evicted, hpa_may_shrink(rig)) == ({1: TIME, 2: TIME, 3: TIME}, False)
        assert not rig.events("ScaledByHand")


def controller_sees(rig, generation):
    rig.server.patch(rig.target, {"metadata": {"generation": 2}, "status": {"observedGeneration": generation}})


@virtual
async def test_no_pod_is_evicted_until_the_controller_has_seen_the_count_so_none_is_replaced():
    rig, marked_by_then = Rig(), {}

    def note_the_marks(path, found):
        if path == rig.target:
            marked_by_then.setdefault(found["spec"]["replicas"], rig.marked)
        return found

    rig.server.mutate = note_the_marks
    controller_sees(rig, 1)
    async with rig.running():
        assert await shrinks(rig)
        await asyncio.sleep(60)
        assert (marked_by_then[1], rig.marked, rig.evicted) == ({1, 2, 3}, {1, 2, 3}, {})

        controller_sees(rig, 2)
        assert await within(5, lambda: rig.evicted == {1: TIME, 2: TIME, 3: TIME})


@virtual
async def test_a_new_leader_evicts_the_pods_that_the_last_one_had_lowered_the_count_for():
    rig = Rig()
    controller_sees(rig, 1)
    async with rig.running():
        assert await shrinks(rig)
        await asyncio.sleep(10)
    controller_sees(rig, 2)
    rig.in_a_job = False
    assert rig.evicted == {}

    async with rig.running():
        assert await within(60, lambda: list(rig.evicted) == [1, 2, 3])
        assert min(rig.evicted.values()) >= TIME


@virtual
async def test_a_mark_that_nobody_knew_of_is_found_once_it_keeps_a_pod_from_going():
    async with Rig().running() as rig:
        rig.edit(scaleDown={"waitForIdle": False})
        await rig.settle()
        rig.server.patch(rig.pod(2), {"metadata": {"annotations": {LEAVING: ""}}})
        rig.in_a_job = False
        rig.pause(3)

        assert await within(60, lambda: list(rig.evicted) == [2])


@pytest.mark.parametrize("cost", ["", "7"])
@virtual
async def test_a_new_leader_unmarks_a_pod_that_is_to_stay_and_gives_it_back_its_cost(cost):
    rig = Rig()
    rig.in_a_job = False
    rig.server.patch(rig.pod(2), {"metadata": {"annotations": {LEAVING: cost, DELETION_COST: LOWEST_COST}}})
    async with rig.running():
        assert await within(60, lambda: not rig.marked)

    assert rig.server.objects[rig.pod(2)]["metadata"]["annotations"] == ({DELETION_COST: cost} if cost else {})
    assert (rig.evicted, rig.replicas) == ({}, 4)


@virtual
async def test_a_queuescaler_that_is_deleted_half_way_leaves_no_pod_marked():
    rig = Rig()
    controller_sees(rig, 1)
    async with rig.running():
        assert await shrinks(rig)
        rig.server.delete(SCALER)
        await asyncio.sleep(60)
        controller_sees(rig, 2)

        assert await within(5, lambda: len(rig.evicted) == 3)


@virtual
async def test_where_a_budget_allows_only_one_eviction_the_count_makes_room_for_the_others_again():
    rig = Rig()
    rig.server.budget = 1
    async with rig.running():
        await shrinks(rig)
        await asyncio.sleep(30)

        assert (len(rig.evicted), rig.replicas, rig.marked) == (1, 3, set())
        assert not rig.events("ScaledByHand")


@virtual
async def test_a_pod_that_is_not_ready_is_the_one_to_be_given_time_since_its_replicaset_will_choose_it():
    rig = Rig()
    rig.server.patch(rig.pod(0), {"status": {"conditions": []}})
    async with rig.running():
        assert await shrinks(rig, to=3)

        assert await within(5, lambda: rig.evicted == {0: TIME})


@virtual
async def test_all_that_are_not_ready_are_marked_since_the_replicaset_may_choose_any_and_only_one_goes():
    rig = Rig()
    for number in (1, 2):
        rig.server.patch(rig.pod(number), {"status": {"conditions": []}})
    async with rig.running():
        assert await shrinks(rig, to=3)
        assert (len(rig.evicted), {*rig.evicted, *rig.marked}) == (1, {1, 2})

        assert await within(30, lambda: not rig.marked)
        assert len(rig.evicted) == 1


@virtual
async def test_a_count_that_has_just_risen_stays_until_its_new_pods_can_be_seen():
    async with Rig().running() as rig:
        rig.edit(scaleDown={"delay": "0s"})
        await rig.settle()
        rig.server.patch(rig.target, {"spec": {"replicas": 9}})

        assert not await within(15, lambda: rig.replicas < 9)
        assert rig.status["desiredReplicas"] == 4
        assert await within(30, lambda: rig.replicas < 9)


@virtual
async def test_where_the_grace_period_is_ample_the_hpa_is_left_to_it():
    rig = Rig()
    for path in (rig.target, *map(rig.pod, range(4))):
        ample = {"terminationGracePeriodSeconds": 3600}
        rig.server.patch(path, {"spec": {"template": {"spec": ample}} if path == rig.target else ample})
    async with rig.running():
        assert await shrinks(rig)

        assert (rig.evicted, hpa_may_shrink(rig)) == ({}, True)


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda rig: rig.pause(1), id="a pause"),
        pytest.param(lambda rig: rig.edit(minReplicas=1, scaleDown={"waitForIdle": False}), id="waitForIdle"),
    ],
)
@virtual
async def test_the_users_word_removes_pods_at_once(change):
    async with Rig().running() as rig:
        await rig.settle()
        change(rig)

        assert await within(90, lambda: rig.replicas == 1)
        assert rig.evicted == {}


def owned_by(**owner):
    return lambda rig: rig.server.patch(rig.pod(3), {"metadata": {"ownerReferences": [OWNER | owner]}})


def refusing(code):
    return lambda rig: rig.server.faults.update({("post", "pods/eviction"): code})


@pytest.mark.parametrize(
    ("obstacle", "cause"),
    [
        pytest.param(refusing(429), "refused with 429", id="a disruption budget"),
        pytest.param(refusing(403), "refused with 403", id="no right"),
        pytest.param(lambda rig: rig.server.delete(POLICY), "admissionPolicy", id="no policy"),
        pytest.param(lambda rig: rig.server.faults.update({("patch", "pods"): 403}), "403", id="no mark"),
        pytest.param(owned_by(uid="2"), "rollout", id="a rollout"),
        pytest.param(owned_by(name="database-b2b4c", uid="2"), "not the target's own", id="someone else's pod"),
    ],
)
@virtual
async def test_where_pods_cannot_be_evicted_it_waits_and_says_why(obstacle, cause):
    rig = Rig()
    obstacle(rig)
    async with rig.running():
        assert not await shrinks(rig)

        assert (rig.evicted, rig.replicas) == ({}, 4)
        assert cause in rig.events("EvictionRefused")[0]
        assert await within(10, lambda: rig.status["reason"] == "WaitingForIdle" and cause in rig.status["message"])


@virtual
async def test_pods_that_a_selector_only_happens_to_match_are_never_evicted():
    rig = Rig()
    for number in range(4):
        rig.server.patch(rig.pod(number), {"metadata": {"ownerReferences": [OWNER | {"name": "database-b2b4c"}]}})
    async with rig.running():
        await shrinks(rig)

        assert rig.server.calls["post", "pods/eviction"] == 0


@virtual
async def test_a_custom_kind_waits_and_says_why():
    async with Rig("Rollout").running() as rig:
        assert not await shrinks(rig)

        assert (rig.evicted, rig.status["reason"], "a Rollout" in rig.status["message"]) == ({}, "WaitingForIdle", True)


@virtual
async def test_while_the_count_cannot_be_lowered_no_pod_is_evicted():
    async with Rig().running() as rig:
        rig.server.faults["patch", "deployments/scale"] = 500
        assert not await shrinks(rig, to=3)

        assert (rig.evicted, rig.marked, rig.condition("Scaling")[1]) == ({}, set(), "ScaleRefused")


def has_lingered(rig, number, seconds):
    end = datetime.now(UTC) + timedelta(seconds=TIME - seconds)
    rig.server.patch(rig.pod(number), {"metadata": {"deletionTimestamp": end.isoformat()}})


@virtual
async def test_an_evicted_pod_that_holds_nothing_and_stays_is_named_and_no_more_are_evicted():
    async with Rig().running() as rig:
        assert await shrinks(rig, to=3)
        (first,) = rig.evicted

        has_lingered(rig, first, 100)
        assert not await within(30, lambda: rig.events("IgnoresSigterm")), "it may just have ended a job, and exited"
        has_lingered(rig, first, 200)
        assert f"worker-{first}" in (await within(30, lambda: rig.events("IgnoresSigterm")))[0]
        assert not await shrinks(rig)
        assert (list(rig.evicted), "ignores SIGTERM" in rig.status["message"]) == ([first], True)


async def outlast_an_evicted_pod(rig, seconds):
    assert await shrinks(rig, to=3)
    (first,) = rig.evicted
    has_lingered(rig, first, seconds)
    assert await within(30, lambda: rig.events("IgnoresSigterm"))
    rig.server.delete(rig.pod(first))
    await asyncio.sleep(60)


@virtual
async def test_a_pod_whose_exit_was_only_reported_late_stops_no_later_eviction():
    async with Rig().running() as rig:
        await outlast_an_evicted_pod(rig, 200)

        assert await shrinks(rig)
        assert list(rig.evicted.values()) == [TIME, TIME]


@virtual
async def test_workers_that_have_ignored_sigterm_go_only_once_they_hold_nothing_and_get_no_more_time():
    async with Rig().running() as rig:
        await outlast_an_evicted_pod(rig, 400)
        rig.edit(minReplicas=1)

        assert not await within(600, lambda: rig.replicas < 3), "while messages come, any of them may take one"
        assert "the workers have ignored SIGTERM" in rig.status["message"]
        rig.in_a_job, rig.quiet = False, True
        assert await within(120, lambda: rig.replicas == 1)
        assert rig.evicted == {}


@virtual
async def test_pods_of_a_new_template_are_evicted_again():
    async with Rig().running() as rig:
        await outlast_an_evicted_pod(rig, 400)
        metadata = {"labels": {"pod-template-hash": "c3c5d"}, "ownerReferences": [OWNER | {"name": "worker-c3c5d"}]}
        for path in filter(rig.server.objects.get, map(rig.pod, range(4))):
            rig.server.patch(path, {"metadata": metadata})
        rig.server.patch(rig.target, {"metadata": {"generation": 9}})

        assert await shrinks(rig)
        assert list(rig.evicted.values()) == [TIME, TIME]


@virtual
async def test_the_targets_grace_period_is_still_known_after_our_own_write():
    async with Rig().running() as rig:
        await rig.settle()
        store = rig.operator.context.cache[DEPLOYMENTS]
        before = store.get(Key("shop", "worker"))

        store.set_replicas(Key("shop", "worker"), 7, str(int(before["metadata"]["resourceVersion"]) + 1))

        after = store.get(Key("shop", "worker"))
        assert (after["spec"]["replicas"], after["former"].replicas, after["grace"]) == (7, 4, 30)


@virtual
async def test_a_pod_that_has_only_just_started_stays_and_one_with_no_node_goes_by_the_count_alone():
    rig = Rig()
    just_now = {"state": {"running": {"startedAt": (datetime.now(UTC) + timedelta(days=1)).isoformat()}}}
    rig.server.patch(rig.pod(2), {"status": {"containerStatuses": [just_now | {"restartCount": 0}]}})
    rig.server.patch(rig.pod(3), {"spec": {"nodeName": None}, "status": None})
    async with rig.running():
        assert await shrinks(rig, to=2)

        assert list(rig.evicted) == [1]


@virtual
async def test_no_pod_goes_while_one_may_be_at_work_unseen_and_one_that_seems_stuck_is_given_time_too():
    def made(seconds_ago):
        return {"metadata": {"creationTimestamp": (datetime.now(UTC) - timedelta(seconds=seconds_ago)).isoformat()}}

    rig = Rig()
    rig.server.patch(rig.pod(3), made(0) | {"status": None})
    async with rig.running():
        assert not await shrinks(rig, to=3)
        assert (rig.evicted, rig.replicas) == ({}, 4)

        just_now = {"type": "PodScheduled", "status": "True", "lastTransitionTime": datetime.now(UTC).isoformat()}
        rig.server.patch(rig.pod(3), made(600) | {"status": {"conditions": [just_now]}})
        assert not await within(30, lambda: rig.replicas == 3), "it waited for a node, which is not to be stuck on it"

        rig.server.patch(rig.pod(3), {"status": {"conditions": []}})
        assert await within(30, lambda: (rig.replicas, rig.evicted) == (3, {3: TIME}))


STREAMS = {"streams": [{"name": "jobs"}], "group": "workers"}
CELERY = {"celery": {"queues": [{"name": "celery"}]}}


@pytest.mark.parametrize(
    ("queues", "longest", "holders", "idle"),
    [
        pytest.param(STREAMS, 60, [{"a": 50}], [], id="in its last job"),
        pytest.param(STREAMS, 60, [{None: 50}], [], id="perhaps in its last job"),
        pytest.param(STREAMS, 60, [{"a": 3}], [False], id="in a new job"),
        pytest.param(STREAMS, 60, [{None: 3}], [False], id="perhaps in a new job"),
        pytest.param(STREAMS, 60, [{"b": 50}], [True], id="in none"),
        pytest.param(STREAMS, None, [{}], [], id="no job shows"),
        pytest.param(CELERY, 60, [{}], [], id="Celery, which may be shutting down"),
        pytest.param(CELERY, 60, [{"a": 3}, {}], [True], id="Celery, which took another task"),
    ],
)
def test_a_pod_that_lingers_is_told_from_one_that_is_finishing(queues, longest, holders, idle):
    spec = {"scaleTargetRef": {"name": "a"}, "redis": {"url": "redis://redis"} | queues, "drainTime": "1m"}
    sample = Sample(0, Reading(0, 0, None, 0, 0), Fleet(1, 1, pods=(Pod("a", False, True, 5, overstay=20),)))
    finishing = Finishing()

    for each in holders:
        decision = Decision(1, Reason.STEADY, "", Estimates(longest_job=longest), jobs=RunningJobs(each))
        found = list(finishing.lingering(Report(parse_spec(spec | {"maxReplicas": 9}), sample, decision)))

    assert [each.is_idle for each in found] == idle
