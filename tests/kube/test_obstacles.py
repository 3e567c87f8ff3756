"""Pod states as the kubelet writes them."""

from datetime import UTC, datetime

import pytest

from queuescaler.kube.reconcile import obstacles

NOW = datetime(2027, 1, 1, 12, tzinfo=UTC).timestamp()
RUNNING = {"running": {}}


def pod(state, last=None, restarts=0, **metadata):
    container = {"state": state, "lastState": {"terminated": last} if last else {}, "restartCount": restarts}
    return {"metadata": {"name": "w-1"} | metadata, "status": {"containerStatuses": [container]}}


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
        (pod(RUNNING, ended("OOMKilled", 137), 1), "the last after OOMKilled with code 137"),
    ],
)
def test_the_cause_is_named(found, cause):
    assert cause in obstacles.of_pods([found], NOW)


@pytest.mark.parametrize(
    "found",
    [
        pod(waiting("ContainerCreating")),
        pod(RUNNING, ended("Error", 1), 1),
        pod(RUNNING, ended("OOMKilled", 137, at="09:00:00"), 5),
        pod(waiting("ImagePullBackOff"), deletionTimestamp="2027-01-01T12:00:00Z"),
    ],
    ids=["starting", "one crash", "crashes long ago", "being deleted"],
)
def test_a_pod_that_needs_no_help_is_not_blamed(found):
    assert obstacles.of_pods([found], NOW) is None
