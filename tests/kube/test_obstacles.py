"""Pod states as the kubelet writes them."""

from datetime import UTC, datetime

import pytest

from queuescaler.kube.reconcile import obstacles
from queuescaler.runtime.reporting import timestamp
from tests.support.operator_rig import Rig
from tests.support.virtual_time import virtual, within

NOW = datetime(2027, 1, 1, 12, tzinfo=UTC).timestamp()


def pod(state, last=None, restarts=0, **metadata):
    container = {"state": state, "lastState": {"terminated": last} if last else {}, "restartCount": restarts}
    return {"metadata": {"name": "w-1"} | metadata, "status": {"containerStatuses": [container]}}


def running(since="11:59:55"):
    return {"running": {"startedAt": f"2027-01-01T{since}Z"}}


def ended(reason, code, at="11:59:50"):
    return {"reason": reason, "exitCode": code, "finishedAt": f"2027-01-01T{at}Z"}


def waiting(reason, **more):
    return {"waiting": {"reason": reason} | more}


@pytest.mark.parametrize(
    ("found", "cause"),
    [
        (pod(waiting("ImagePullBackOff", message='pulling "w:typo"')), 'ImagePullBackOff: pulling "w:typo"'),
        (pod(waiting("CrashLoopBackOff"), ended("Error", 1), 3), "CrashLoopBackOff, after Error with code 1"),
        (pod(waiting("CrashLoopBackOff"), ended("OOMKilled", 137), 3), "CrashLoopBackOff, after OOMKilled"),
        (pod(running(), ended("OOMKilled", 137), 1), "the last after OOMKilled with code 137"),
        (pod({"terminated": ended("Error", 3)}, restarts=1), "the last after Error with code 3"),
        (pod(running(), ended("Error", 3, at="11:54:55"), 9), "restarted 9 times"),  # after five minutes of backoff
    ],
)
def test_the_cause_is_named(found, cause):
    assert cause in obstacles.of_pods([found], NOW)


@pytest.mark.parametrize(
    "found",
    [
        pod(waiting("ContainerCreating")),
        pod(running(), ended("Error", 1), 1),
        pod(running("09:00:10"), ended("OOMKilled", 137, at="09:00:00"), 5),
        pod(waiting("ImagePullBackOff"), deletionTimestamp="2027-01-01T12:00:00Z"),
    ],
    ids=["starting", "one crash", "crashes long ago", "being deleted"],
)
def test_a_pod_that_needs_no_help_is_not_blamed(found):
    assert obstacles.of_pods([found], NOW) is None
    assert not obstacles.is_crash_looping(found, NOW)


@virtual
async def test_a_pod_that_is_ready_only_between_crashes_does_not_count_as_ready():
    rig = Rig()
    state = {"running": {"startedAt": timestamp(datetime.now(UTC))}}
    rig.server.patch(rig.pod(3), {"status": pod(state, ended("Error", 3), restarts=2)["status"]})
    rig.server.patch(
        rig.pod(2), {"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}}
    )
    rig.server.patch(rig.target, {"status": {"readyReplicas": 3}})

    async with rig.running():
        assert await within(30, lambda: rig.condition("KeepingUp")[1] == "PodsNotReady")

    assert rig.status["readyReplicas"] == 2
    assert rig.condition("KeepingUp")[2].startswith("2 of 4 pods are ready. Pod worker-2 (2 pods are in trouble)")
