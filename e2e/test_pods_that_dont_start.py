"""The condition and `explain` must name what Kubernetes already knows."""

import pytest

from e2e.harness import kube
from e2e.harness.app import JOB, NEVER_SCHEDULED, WORKER
from tests.support.waiting import wait_for


def change_pods(app, **pod):
    kube.patch("Deployment", app.namespace, WORKER, {"spec": {"template": {"spec": pod}}})


def change_container(app, **fields):
    (container,) = app.target()["spec"]["template"]["spec"]["containers"]
    change_pods(app, containers=[container | fields])


def bad_image(app):
    change_container(app, image="localhost:1/no-such-image:1", imagePullPolicy="Always")  # the node's own loopback


def crash_loop(app):
    """With every pod made first, since one that has not crashed twice yet may well work."""
    change_container(app, command=["python", "-c", "raise SystemExit(3)"])
    kube.patch("Deployment", app.namespace, WORKER, {"spec": {"replicas": 2}})

    def restarted_twice():
        pods = kube.items("Pod", app.namespace, labelSelector=f"app={WORKER}")
        return sum(each["restartCount"] >= 2 for pod in pods for each in pod["status"].get("containerStatuses", ()))

    wait_for(lambda: restarted_twice() == 2, "both pods to keep crashing")


def no_node(app):
    change_pods(app, nodeSelector={"example.com/gpu": "yes"})


def quota(app):
    app.limit({"pods": "1"})  # which Redis is


def stuck_rollout(app):
    """With every pod made first: a new pod counts as progress, and Kubernetes withdraws the condition for it."""
    change_pods(app, **NEVER_SCHEDULED)
    kube.patch("Deployment", app.namespace, WORKER, {"spec": {"replicas": 2, "progressDeadlineSeconds": 1}})

    def is_stuck():
        target = app.target()
        return target["status"].get("updatedReplicas") == 2 and kube.condition(target, "Progressing")[0] == "False"

    wait_for(is_stuck, "Kubernetes to give the rollout up")


def out_of_memory(app):
    """Not every test cluster enforces limits, so the test writes the kubelet's report on pods that no node takes."""
    change_pods(app, schedulerName="nobody")
    kube.patch("Deployment", app.namespace, WORKER, {"spec": {"replicas": 2}})
    (container,) = app.target()["spec"]["template"]["spec"]["containers"]
    killed = {"name": container["name"], "image": container["image"], "imageID": "", "ready": False, "restartCount": 3}
    killed["state"] = {"waiting": {"reason": "CrashLoopBackOff"}}
    killed["lastState"] = {"terminated": {"reason": "OOMKilled", "exitCode": 137}}

    def unscheduled():
        return [pod for pod in kube.items("Pod", app.namespace) if pod["spec"]["schedulerName"] == "nobody"]

    wait_for(lambda: len(unscheduled()) == 2, "the pods")
    for pod in unscheduled():
        name = f"{pod['metadata']['name']}/status"
        kube.patch("Pod", app.namespace, name, {"status": {"containerStatuses": [killed]}})


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (bad_image, "ImagePull"),  # ErrImagePull and ImagePullBackOff take turns
        (crash_loop, "with code 3"),
        (out_of_memory, "OOMKilled"),
        (no_node, "Unschedulable"),
        (quota, "exceeded quota"),
        (stuck_rollout, "ProgressDeadlineExceeded"),
    ],
)
def test_the_cause_is_named_and_no_end_is_promised(app, spoil, cause):
    app.create_workers(0)
    spoil(app)
    app.send(200)

    app.apply_scaler(maxReplicas=2, serviceRate=1 / JOB)

    def keeping_up():
        return next((each for each in app.status().get("conditions", ()) if each["type"] == "KeepingUp"), {})

    wait_for(lambda: cause in keeping_up().get("message", ""), f"the condition to say {cause}")
    assert (keeping_up()["status"], keeping_up()["reason"]) == ("False", "PodsNotReady")
    text = " ".join(app.explain().split())
    assert cause in text
    assert "being scaled for" not in text
    assert "gone in about" not in text.lower()
