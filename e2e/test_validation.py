"""The API server refuses a bad manifest by itself, with no webhook."""

import json

from e2e.harness import kube
from e2e.harness.app import scaler_manifest
from e2e.harness.release import ROOT
from tests.support.bad_specs import BAD_SPECS


def dry_run(manifest):
    query = {"dryRun": "All", "fieldValidation": "Strict"}  # as kubectl asks
    return kube.call("POST", kube.path("QueueScaler", "default"), json=manifest, params=query)


def test_each_bad_spec_is_refused_by_the_name_of_its_field(operator):
    for case, (change, field) in BAD_SPECS.items():
        response = dry_run(scaler_manifest(**change))
        assert response.status_code in (400, 422), case
        assert field in response.json()["message"], case


def test_kubectl_apply_refuses_a_password_in_the_url(operator):
    manifest = json.dumps(scaler_manifest(**BAD_SPECS["password in url"][0]))

    done = kube.run("kubectl", "apply", "-f", "-", stdin=manifest, check=False)

    assert done.returncode
    assert "credentials belong in a Secret" in done.stderr
    assert "hunter2" not in done.stderr


def test_a_name_too_long_for_a_label_is_refused(operator):
    assert dry_run(scaler_manifest() | {"metadata": {"name": "n" * 63}}).ok
    assert "at most 63" in dry_run(scaler_manifest() | {"metadata": {"name": "n" * 64}}).json()["message"]


def test_defaults_are_filled_in_and_fields_are_explained(operator):
    spec = kube.checked(dry_run(scaler_manifest()))["spec"]

    assert (spec["minReplicas"], spec["interval"], spec["scaleTargetRef"]["kind"]) == (1, "2s", "Deployment")
    assert "How long a message may wait" in kube.run("kubectl", "explain", "queuescaler.spec.drainTime").stdout


def test_what_from_keda_writes_is_accepted(operator):
    given = ROOT / "tests/keda/scaledobjects.yaml"
    converted = kube.run("queuescaler", "from-keda", "-f", given, "--drain-time=1m").stdout

    accepted = kube.run("kubectl", "apply", "--dry-run=server", "-f", "-", stdin=converted).stdout

    assert accepted.count("queuescaler.queuescaler.io/") == given.read_text().count("kind: ScaledObject") > 0


def test_the_examples_are_accepted(operator):
    accepted = kube.run("kubectl", "apply", "--dry-run=server", "-f", ROOT / "deploy/examples").stdout

    assert accepted.count("queuescaler.queuescaler.io/") == len(list((ROOT / "deploy/examples").iterdir()))
