import subprocess
from collections import defaultdict
from functools import cache
from itertools import product
from pathlib import Path

import pytest
import yaml

from queuescaler.kube.install.installation import Installation

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


@cache
def render(*values):
    command = [ROOT / "tools/helm", "template", "queuescaler", ROOT / "charts/queuescaler", "--namespace=ops"]
    return subprocess.run([*command, *(f"--set={value}" for value in values)], capture_output=True, text=True)


def objects(*values):
    rendered = render(*values)
    assert rendered.returncode == 0, rendered.stderr
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(rendered.stdout) if each}


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


def rights(found):
    """The verbs that the roles give, by (group, resource)."""
    given = defaultdict(set)
    for rule in (rule for each in found.values() for rule in each.get("rules", ())):
        for key in product(rule["apiGroups"], rule["resources"]):
            given[key].update(rule["verbs"])
    return given


def test_it_renders_the_same_every_time_with_no_key_and_no_apiservice():
    assert render().stdout == render.__wrapped__().stdout
    assert "data" not in objects()["Secret", "queuescaler-tls"]
    assert "APIService" not in {kind for kind, _ in objects()}


@pytest.mark.parametrize(
    "value",
    [
        "replica=3",
        "replicas=0",
        "image.pullPolicy=Sometimes",
        "externalMetrics.enabled=no",
        "externalMetrics.port=443",
        "httpPort=10250",
        "leaderElection.leaseDuration=soon",
        "scalableResources[0].resource=*,scalableResources[0].apiGroup=apps",
    ],
)
def test_a_bad_value_is_refused_by_name(value):
    assert value.partition("=")[0].rpartition(".")[2] in render(value).stderr


def test_an_umbrella_charts_values_change_nothing():
    assert objects("enabled=true", "global.team=a") == objects()


@pytest.mark.parametrize(
    ("values", "https", "http"), [((), 10250, 8080), (("externalMetrics.port=9443", "httpPort=9080"), 9443, 9080)]
)
def test_the_pods_ports_move_and_the_services_stay(values, https, http):
    found = objects(*values)

    (container,) = pod_of(found["Deployment", "queuescaler"])["containers"]
    assert {f"--https-port={https}", f"--http-port={http}"} <= set(container["args"])
    assert {port["name"]: port["containerPort"] for port in container["ports"]} == {"https": https, "http": http}
    service = found["Service", "queuescaler"]["spec"]
    assert {port["targetPort"]: port["port"] for port in service["ports"]} == {"https": 443, "http": 8080}


def test_on_the_hosts_network_replicas_keep_apart_and_make_room_for_their_successors():
    deployment = objects("hostNetwork=true", "externalMetrics.port=9443")["Deployment", "queuescaler"]

    pod = pod_of(deployment)
    assert (pod["hostNetwork"], pod["dnsPolicy"]) == (True, "ClusterFirstWithHostNet")
    assert deployment["spec"]["strategy"]["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}
    assert pod["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] == [
        {"topologyKey": "kubernetes.io/hostname", "labelSelector": deployment["spec"]["selector"]}
    ]


def test_the_kubelets_port_is_refused_on_the_hosts_network():
    assert "10250 is the kubelet's. Set externalMetrics.port" in render("hostNetwork=true").stderr


def test_the_operator_and_the_uninstall_hook_agree_on_the_leases_times():
    found = objects("leaderElection.leaseDuration=1m", "leaderElection.renewDeadline=40s")

    for workload in (found["Deployment", "queuescaler"], found["Job", "queuescaler-wake"]):
        assert {"--lease-duration=1m", "--renew-deadline=40s"} <= set(pod_of(workload)["containers"][0]["args"])


def test_only_named_kinds_may_be_scaled():
    given = rights(objects("scalableResources[0].apiGroup=apps.kruise.io,scalableResources[0].resource=clonesets"))

    assert {key for key in given if key[1].endswith("/scale")} == {
        ("apps", "deployments/scale"),
        ("apps", "statefulsets/scale"),
        ("apps", "replicasets/scale"),
        ("argoproj.io", "rollouts/scale"),
        ("apps.kruise.io", "clonesets/scale"),
    }
    assert "*" not in str(given)
    assert given["keda.sh", "scaledobjects"] == {"list"}


@pytest.mark.parametrize(("enabled", "more"), [("true", {"create"}), ("false", set())])
def test_the_apiservice_may_always_be_withdrawn(enabled, more):
    given = rights(objects(f"externalMetrics.enabled={enabled}"))

    assert given["apiregistration.k8s.io", "apiservices"] == {"get", "patch", "delete"} | more


def test_the_admission_policy_binds_the_operators_account_and_can_be_left_out():
    found = objects()
    policy, binding = ((f"ValidatingAdmissionPolicy{part}", "queuescaler.ops") for part in ("", "Binding"))

    account = pod_of(found["Deployment", "queuescaler"])["serviceAccountName"]
    assert found[policy]["spec"]["matchConditions"][0]["expression"].endswith(f"'system:serviceaccount:ops:{account}'")
    assert found[binding]["spec"] == {"policyName": policy[1], "validationActions": ["Deny"]}
    for_leaving = {(kind, Installation("ops", "queuescaler").leaving_policy) for kind, _ in (policy, binding)}
    assert found.keys() - objects("admissionPolicy.enabled=false").keys() == {policy, binding, *for_leaving}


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


def test_an_upgrade_that_reuses_the_values_of_the_first_release_gets_the_new_defaults():
    added = "admissionPolicy", "externalMetrics.port", "httpPort", "hostNetwork", "leaderElection", "scalableResources"

    assert objects(*(f"{name}=null" for name in added)) == objects()
