import subprocess
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


def render(*values):
    command = [ROOT / "tools/helm", "template", "queuescaler", ROOT / "charts/queuescaler", "--namespace=ops"]
    return subprocess.run([*command, *(f"--set={value}" for value in values)], capture_output=True, text=True)


def objects(*values):
    found = filter(None, yaml.safe_load_all(render(*values).stdout))
    return {(each["kind"], each["metadata"]["name"]): each for each in found}


def test_it_renders_the_same_every_time_with_no_key_and_no_apiservice():
    assert render().stdout == render().stdout
    assert "data" not in objects()["Secret", "queuescaler-tls"]
    assert "APIService" not in {kind for kind, _ in objects()}


@pytest.mark.parametrize(
    "value", ["replica=3", "replicas=0", "image.pullPolicy=Sometimes", "externalMetrics.enabled=no"]
)
def test_a_bad_value_is_refused_by_name(value):
    assert value.partition("=")[0].rpartition(".")[2] in render(value).stderr


def test_with_cert_manager_the_operator_only_reads_the_secret():
    found = objects("certManager.enabled=true")

    certificate = found["Certificate", "queuescaler"]["spec"]
    assert (certificate["secretName"], certificate["dnsNames"]) == ("queuescaler-tls", ["queuescaler.ops.svc"])
    assert ("Issuer", certificate["issuerRef"]["name"]) in found
    assert ("Secret", "queuescaler-tls") not in found
    assert found["Role", "queuescaler"]["rules"][0]["verbs"] == ["get"]


def test_no_role_may_list_secrets():
    rules = [rule for found in objects().values() for rule in found.get("rules", ())]

    assert {verb for rule in rules if "secrets" in rule["resources"] for verb in rule["verbs"]} == {"get", "patch"}


def test_monitoring_is_behind_its_values():
    found = objects(
        *(f"monitoring.{value}" for value in ("serviceMonitor=true", "alerts=true", "dashboard=true", "labels.team=a"))
    )
    files = ROOT / "charts/queuescaler/files"

    assert {kind for kind, _ in found.keys() - objects().keys()} == {"ServiceMonitor", "PrometheusRule", "ConfigMap"}
    assert found["PrometheusRule", "queuescaler"]["spec"] == yaml.safe_load((files / "alerts.yaml").read_text())
    dashboard = found["ConfigMap", "queuescaler"]
    assert dashboard["data"]["queuescaler.json"].strip() == (files / "dashboard.json").read_text().strip()
    assert {"grafana_dashboard", "team"} <= set(dashboard["metadata"]["labels"])
