"""Both ways in, and the way out."""

import os

import pytest

from e2e.harness import kube, release
from e2e.harness.release import ROOT
from queuescaler import __version__
from tests.support.waiting import wait_for

pytestmark = pytest.mark.disruptive


def check_that_it_serves(app):
    release.wait_until_available()
    kube.run("kubectl", "-n", app.namespace, "apply", "-f", ROOT / "deploy/examples/minimal.yaml")
    app.wait_for_condition("Ready", "True")
    assert '"value": "1"' in kube.run("kubectl", "get", "--raw", app.metric_path()).stdout
    wait_for(lambda: not kube.run("kubectl", "api-resources", check=False).stderr, "discovery to be free of errors")


def test_after_helm_uninstall_the_apiservice_is_gone_and_namespaces_still_delete(app):
    app.start_workers()
    check_that_it_serves(app)

    release.uninstall()

    wait_for(lambda: not release.apiservice(), "the APIService to go")
    assert app.scaler(), "the CRD is kept"
    kube.delete("Namespace", None, app.namespace)
    wait_for(lambda: not kube.get("Namespace", None, app.namespace), "the namespace to go")


def test_install_yaml_works_with_plain_kubectl(bare_app):
    release.uninstall()
    manifest = (ROOT / "deploy/install.yaml").read_text()
    manifest = manifest.replace(f"localhost/queuescaler:{__version__}", os.environ["IMAGE"])
    bare_app.start_redis()
    bare_app.start_workers()

    kube.run("kubectl", "apply", "-f", "-", stdin=manifest)
    try:
        check_that_it_serves(bare_app)
    finally:
        kube.run("kubectl", "delete", "-f", "-", stdin=manifest)

    wait_for(lambda: not release.apiservice(), "the APIService to go")
