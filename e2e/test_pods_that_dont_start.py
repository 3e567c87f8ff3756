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
    change_container(app, image="localhost/no-such-image:1")


def crash_loop(app):
    change_container(app, command=["python", "-c", "raise SystemExit(3)"])


def no_node(app):
    change_pods(app, nodeSelector={"example.com/gpu": "yes"})


def quota(app):
    app.limit({"pods": "1"})  # which Redis is


def stuck_rollout(app):
    kube.patch("Deployment", app.namespace, WORKER, {"spec": {"progressDeadlineSeconds": 1}})
    change_pods(app, **NEVER_SCHEDULED)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (bad_image, "ErrImageNeverPull"),
        (crash_loop, "with code 3"),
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
    assert "Gone in about" not in text
