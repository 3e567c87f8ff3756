"""The ways in, alone or beside another metrics server, and the way out."""

import base64
import json
import os

import pytest
import yaml

from e2e.harness import kube, release, replicas
from e2e.harness.app import JOB, scaler_manifest
from e2e.harness.release import APISERVICE, NAMESPACE, ROOT
from queuescaler import __version__
from tests.support.certificates import issue
from tests.support.waiting import wait_for

pytestmark = pytest.mark.disruptive


def check_that_it_serves(app):
    release.wait_until_available()
    kube.run("kubectl", "-n", app.namespace, "apply", "-f", "-", stdin=json.dumps(scaler_manifest(minReplicas=0)))
    app.wait_for_condition("Ready", "True")
    assert '"value": "0"' in kube.run("kubectl", "get", "--raw", app.metric_path()).stdout
    wait_for(lambda: not kube.run("kubectl", "api-resources", check=False).stderr, "discovery to be free of errors")


def check_that_it_scales_with_no_hpa(app):
    app.wait_for_condition("Scaling", "True", "Direct")
    assert not app.hpa()
    app.send(500)
    wait_for(lambda: app.replicas() > 1, "growth")
    app.finish()
    app.wait_for_replicas(1)


def apply_quick_scaler(app):
    app.start_workers()
    app.apply_scaler(drainTime="20s", serviceRate=1 / JOB, scaleDown={"delay": "0s"})


def hand_the_apiservice_over():
    return kube.patch("APIService", None, APISERVICE, {"spec": {"service": release.ANOTHER_SERVER}})


def written_by_us(apiservice):
    """All of it that the aggregator does not write."""
    return apiservice["spec"], apiservice["metadata"]["uid"], apiservice["metadata"].get("ownerReferences")


def test_helm_uninstall_wakes_sleepers_removes_the_apiservice_and_lets_namespaces_go(app):
    app.start_workers(0)
    check_that_it_serves(app)

    release.uninstall()

    assert app.replicas() == 1
    wait_for(lambda: not release.apiservice(), "the APIService to go")
    wait_for(lambda: not kube.get("Lease", NAMESPACE, release.NAME), "the Lease to go")
    assert "Seems to be down" in app.explain(), "and the CRD is kept"
    kube.delete("Namespace", None, app.namespace)
    wait_for(lambda: not kube.get("Namespace", None, app.namespace), "the namespace to go")


def test_install_yaml_and_a_takeover_while_we_run(bare_app):
    release.uninstall()
    manifest = (ROOT / "deploy/install.yaml").read_text()
    manifest = manifest.replace(f"localhost/queuescaler:{__version__}", os.environ["IMAGE"])
    kube.run("kubectl", "apply", "-f", "-", stdin=manifest)
    try:
        bare_app.start_redis()
        bare_app.start_workers(0)
        check_that_it_serves(bare_app)

        hand_the_apiservice_over()

        bare_app.wait_for_condition("Scaling", "True", "Direct")
        wait_for(lambda: not release.apiservice()["metadata"].get("ownerReferences"), "our owner reference to go")
        theirs = written_by_us(release.apiservice())
        bare_app.send(1)
        bare_app.finish()
        kube.run("kubectl", "delete", "--wait=false", "-f", "-", stdin=manifest)
        wait_for(lambda: not release.pods(), "the operator to go")
        assert written_by_us(release.apiservice()) == theirs
    finally:
        kube.delete("APIService", None, APISERVICE)
        kube.run("kubectl", "delete", "--ignore-not-found", "-f", "-", stdin=manifest)


def test_beside_someone_elses_apiservice_with_watch_namespaces_and_a_limit(bare_app):
    release.uninstall()
    theirs = release.register_another_server()
    values = f"watchNamespaces={{{bare_app.namespace}}}", "maxQueueScalers=1", "replicas=1"
    try:
        manifest = release.template(*values)
        kube.run("kubectl", "apply", "-f", "-", stdin=manifest)
        bare_app.start_redis()
        apply_quick_scaler(bare_app)
        check_that_it_scales_with_no_hpa(bare_app)

        def secret_access(namespace):
            us = {"Impersonate-User": f"system:serviceaccount:{NAMESPACE}:{release.NAME}"}
            return kube.call("GET", kube.path("Secret", namespace, "none"), headers=us).status_code

        assert (secret_access(bare_app.namespace), secret_access("default")) == (404, 403)

        def second():
            return kube.condition(kube.get("QueueScaler", bare_app.namespace, "second"), "Ready")

        bare_app.create(scaler_manifest() | {"metadata": {"name": "second"}})
        wait_for(lambda: second() == ("False", "TooManyQueueScalers"), "the refusal")
        kube.delete("QueueScaler", bare_app.namespace, "emails")
        wait_for(lambda: second()[0] == "True", "its turn")

        kube.run("kubectl", "delete", "-f", "-", stdin=manifest)
        release.install(*values)
        bare_app.apply_scaler(minReplicas=2)
        bare_app.wait_for_replicas(2)
        release.install(*values, "externalMetrics.enabled=false")
        release.uninstall("--no-hooks")
        assert written_by_us(release.apiservice()) == written_by_us(theirs)
    finally:
        kube.delete("APIService", None, APISERVICE)
        release.uninstall("--no-hooks")


def test_certificates_that_someone_else_issues_are_served_and_followed_to_a_new_authority(bare_app, tmp_path):
    """The test does cert-manager's part: it fills the Secret that the chart's Certificate names."""
    release.uninstall()
    rendered = [each for each in yaml.safe_load_all(release.template("certManager.enabled=true")) if each]
    manifest = yaml.safe_dump_all(each for each in rendered if not each["apiVersion"].startswith("cert-manager.io/"))
    wanted = next(each["spec"] for each in rendered if each["kind"] == "Certificate" and "dnsNames" in each["spec"])

    def fill_the_secret(authority):
        issue(tmp_path, authority)
        issue(tmp_path, "tls", authority, f"DNS:{wanted['dnsNames'][0]}")
        files = {"ca.crt": f"{authority}.crt", "tls.crt": "tls.crt", "tls.key": "tls.key"}
        data = {key: (tmp_path / name).read_text() for key, name in files.items()}
        kube.delete("Secret", NAMESPACE, wanted["secretName"])
        secret = {"metadata": {"name": wanted["secretName"]}, "type": "kubernetes.io/tls", "stringData": data}
        kube.create("Secret", NAMESPACE, secret)

    kube.run("kubectl", "apply", "-f", "-", stdin=manifest)
    try:
        bare_app.start_redis()
        bare_app.start_workers(0)
        wait_for(lambda: f'"{wanted["secretName"]}" not found' in release.logs(), "the log to name what is missing")
        assert not release.apiservice()
        fill_the_secret("first")
        check_that_it_serves(bare_app)
        replicas.wait_for_both()

        fill_the_secret("second")

        wait_for(lambda: all(map(replicas.serves_the_secrets_certificate, replicas.names())), "the new certificate")
        bundle = base64.b64decode(release.apiservice()["spec"]["caBundle"]).decode()
        assert bundle == (tmp_path / "second.crt").read_text() + (tmp_path / "first.crt").read_text()
        wait_for(bare_app.metric, "the metric")
        assert set(replicas.restarts().values()) == {0}
    finally:
        kube.run("kubectl", "delete", "-f", "-", stdin=manifest)
        kube.delete("Secret", NAMESPACE, wanted["secretName"])
        wait_for(lambda: not release.pods() and not release.apiservice(), "the operator to go")


def test_turning_external_metrics_off_removes_our_apiservice_and_scales_with_no_hpa(app):
    apply_quick_scaler(app)
    wait_for(app.hpa, "the HPA")
    try:
        release.install("externalMetrics.enabled=false")

        wait_for(lambda: len(release.pods()) == 2 and not release.apiservice(), "the APIService to go")
        wait_for(lambda: not app.hpa(), "the HPA to go")
        check_that_it_scales_with_no_hpa(app)
    finally:
        release.uninstall("--no-hooks")
