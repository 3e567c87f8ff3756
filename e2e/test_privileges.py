"""What the operator's ServiceAccount may not do, as docs/security.md promises."""

from e2e.harness import kube, release
from e2e.harness.app import NEVER_SCHEDULED, WORKER
from queuescaler.kube.reconcile.pods import LEAVING
from tests.support.waiting import wait_for

US = f"system:serviceaccount:{release.NAMESPACE}:{release.NAME}"
COST = "controller.kubernetes.io/pod-deletion-cost"


def annotations(**values):
    return {"metadata": {"annotations": values}}


def test_the_operator_may_change_a_pods_deletion_cost_and_nothing_else(operator, bare_app):
    bare_app.create_workers(**NEVER_SCHEDULED)
    (pod,) = wait_for(lambda: kube.items("Pod", bare_app.namespace), "the pod")
    path = kube.path("Pod", bare_app.namespace, pod["metadata"]["name"])

    def patch(body, user=US, **query):
        """As the administrator, if there is no user."""
        headers = {"Content-Type": "application/strategic-merge-patch+json", "Impersonate-User": user}
        return kube.call("PATCH", path, json=body, headers=headers, params=query)

    def annotations_after(body, user=US):
        return kube.checked(patch(body, user))["metadata"].get("annotations", {})

    def is_refused(body):
        response = patch(body, dryRun="All")
        return response.status_code == 403 and f"nothing on a pod but the annotations {COST}" in response.text

    wait_for(lambda: is_refused(annotations(new="1")), "the policy to be in force")

    assert annotations_after(annotations(**{COST: "1000"})) == {COST: "1000"}
    assert annotations_after(annotations(**{COST: None})) == {}
    assert annotations_after(annotations(theirs="1"), user=None) == {"theirs": "1"}, "others are not held to it"
    assert annotations_after(annotations(**{COST: "1000"})) == {"theirs": "1", COST: "1000"}
    changes = {
        "an image": {"spec": {"containers": [{"name": "worker", "image": "localhost/another:1"}]}},
        "a label": {"metadata": {"labels": {"new": "1"}}},
        "a finalizer": {"metadata": {"finalizers": ["example.com/new"]}},
        "no owner": {"metadata": {"ownerReferences": None}},
        "a changed annotation": annotations(theirs="2"),
        "a removed annotation": annotations(theirs=None),
        "a new annotation beside the cost": annotations(**{COST: "1", "new": "1"}),
    }
    assert [name for name, body in changes.items() if not is_refused(body)] == []


def test_a_pod_that_is_marked_as_leaving_is_kept_from_its_controller_and_not_from_kubectl(operator, bare_app):
    bare_app.create_workers(**NEVER_SCHEDULED)
    (pod,) = wait_for(lambda: kube.items("Pod", bare_app.namespace), "the pod")
    name = pod["metadata"]["name"]
    kube.patch("Pod", bare_app.namespace, name, annotations(**{LEAVING: ""}))
    path = kube.path("Pod", bare_app.namespace, name)
    wait_for(
        lambda: kube.call("DELETE", path, params={"dryRun": "All"}).status_code == 403, "the policy to be in force"
    )

    kube.run("kubectl", "-n", bare_app.namespace, "scale", "deployment", WORKER, "--replicas=0")

    assert LEAVING in wait_for(lambda: bare_app.events("FailedDelete"), "the ReplicaSet to be refused")[0]
    kube.run("kubectl", "-n", bare_app.namespace, "delete", "pod", name)
    assert not kube.items("Pod", bare_app.namespace)


def test_the_operator_may_scale_only_the_kinds_that_the_chart_names(operator, bare_app):
    def may_scale(group, resource):
        action = {"verb": "patch", "group": group, "resource": resource, "subresource": "scale"}
        spec = {"user": US, "resourceAttributes": action | {"namespace": bare_app.namespace}}
        return kube.create("SubjectAccessReview", None, {"spec": spec})["status"]["allowed"]

    assert may_scale("apps", "deployments")
    assert may_scale("argoproj.io", "rollouts")
    assert not may_scale("cluster.x-k8s.io", "machinedeployments")
    assert not may_scale("", "replicationcontrollers")
