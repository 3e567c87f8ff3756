"""Quotas, firewalls, KEDA and deleted namespaces. The firewall and KEDA are played by their effects."""

import base64

import pytest

from e2e.harness import kube, release, replicas
from e2e.harness.app import JOB, WORKER
from e2e.harness.release import APISERVICE, NAME, NAMESPACE
from tests.support.certificates import issue
from tests.support.waiting import wait_for


def why_it_is_direct(app):
    scaling = [each for each in app.status().get("conditions", ()) if each["type"] == "Scaling"]
    return scaling[0]["message"] if scaling and scaling[0]["reason"] == "Direct" else ""


def start_three_idle_workers(app):
    app.start_workers(3)
    app.apply_scaler(minReplicas=3, serviceRate=1 / JOB, scaleDown={"delay": "0s"})


def check_that_it_shrinks(app):
    app.edit_scaler(minReplicas=1)
    app.wait_for_replicas(1)


def new_namespace():
    return kube.create("Namespace", None, {"metadata": {"generateName": "test-"}})["metadata"]["name"]


def delete_namespace(name):
    kube.delete("Namespace", None, name)
    wait_for(lambda: not kube.get("Namespace", None, name), "the namespace to go", timeout=300)


def test_under_a_quota_of_no_hpas_the_count_still_falls(app):
    app.limit({"count/horizontalpodautoscalers.autoscaling": "0"})
    start_three_idle_workers(app)

    wait_for(lambda: "exceeded quota" in why_it_is_direct(app), "the condition to name the quota")
    check_that_it_shrinks(app)
    assert not app.hpa()
    assert app.events("HpaFailing")


def test_a_paused_scaledobject_has_no_hpa_and_is_still_a_conflict(app):
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "group": "keda.sh",
        "scope": "Namespaced",
        "names": {"kind": "ScaledObject", "plural": "scaledobjects"},
        "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": anything}],
    }
    name = "scaledobjects.keda.sh"
    if not kube.get("CustomResourceDefinition", None, name):
        kube.create("CustomResourceDefinition", None, {"metadata": {"name": name}, "spec": definition})
    wait_for(lambda: kube.call("GET", kube.path("ScaledObject", app.namespace)).ok, "KEDA's kind")
    app.start_workers(1)
    paused = {"name": "theirs", "annotations": {"autoscaling.keda.sh/paused-replicas": "1"}}
    kube.create("ScaledObject", app.namespace, {"metadata": paused, "spec": {"scaleTargetRef": {"name": WORKER}}})

    app.apply_scaler()

    app.wait_for_condition("Scaling", "False", "Conflict")
    assert "ScaledObject theirs" in app.explain()
    wait_for(lambda: not app.hpa(), "us to have no HPA")
    kube.delete("ScaledObject", app.namespace, "theirs")
    app.wait_for_condition("Scaling", "True")


@pytest.mark.disruptive
def test_an_apiservice_that_cant_be_reached_is_withdrawn_so_that_namespaces_can_go(app):
    start_three_idle_workers(app)
    wait_for(app.hpa, "the HPA")
    closed = [{"name": "https", "port": 443, "targetPort": replicas.HTTPS_PORT + 1}]
    try:
        kube.patch("Service", NAMESPACE, NAME, {"spec": {"ports": closed}})

        check_that_it_shrinks(app)
        wait_for(lambda: "can't reach our pods" in why_it_is_direct(app), "the withdrawal", timeout=300)
        wait_for(lambda: not release.apiservice() and not app.hpa(), "the APIService and the HPA to go")
        delete_namespace(new_namespace())
    finally:
        release.uninstall("--no-hooks")


@pytest.mark.disruptive
def test_we_give_way_when_keda_keeps_writing_its_ca_into_our_apiservice(app, tmp_path):
    start_three_idle_workers(app)
    wait_for(app.hpa, "the HPA")
    issue(tmp_path, "keda")
    theirs = {"spec": {"caBundle": base64.b64encode((tmp_path / "keda.crt").read_bytes()).decode()}}

    def has_given_way():
        path, merge = kube.path("APIService", None, APISERVICE), {"Content-Type": "application/merge-patch+json"}
        kube.call("PATCH", path, params={"fieldManager": "keda"}, json=theirs, headers=merge)
        return "'keda' keeps writing its own CA" in why_it_is_direct(app)

    try:
        wait_for(has_given_way, "the operator to give way")
        wait_for(lambda: not release.apiservice(), "the place to be free for KEDA")
        check_that_it_shrinks(app)
    finally:
        release.uninstall("--no-hooks")


@pytest.mark.disruptive
def test_a_watched_namespace_that_is_deleted_before_a_restart_harms_no_other(bare_app):
    release.uninstall("--no-hooks")
    gone = new_namespace()
    release.install(f"watchNamespaces={{{gone},{bare_app.namespace}}}", "replicas=1", "externalMetrics.enabled=false")
    try:
        delete_namespace(gone)
        (before,) = replicas.names()
        kube.delete("Pod", NAMESPACE, before)
        bare_app.start_redis()
        bare_app.start_workers()
        wait_for(lambda: replicas.leader() not in (None, "", before), "a new leader")

        bare_app.apply_scaler(minReplicas=2)

        bare_app.wait_for_replicas(2)
        bare_app.wait_for_condition("Ready", "True")
        assert "queuescaler_watches_failing 0.0" not in replicas.series(replicas.leader())
    finally:
        release.uninstall("--no-hooks")
