"""The aggregated API, through the API server and around it."""

import json
import textwrap

import pytest

from e2e.harness import kube, release
from e2e.harness.app import WORKER
from tests.support.waiting import wait_for


def test_the_three_metrics_are_served_over_verified_tls(app):
    app.start_workers(0)
    app.send(7)
    app.apply_scaler(mode="Advise")
    app.wait_for_condition("Ready", "True")

    def value(name):
        (item,) = json.loads(kube.run("kubectl", "get", "--raw", app.metric_path(name)).stdout)["items"]
        assert item["metricName"] == name
        return item["value"]

    assert value("queuescaler-desired-replicas") == "1"
    assert value("queuescaler-waiting") == "7"
    assert float(value("queuescaler-oldest-age-seconds").removesuffix("m")) > 0
    assert release.apiservice()["spec"]["caBundle"]
    assert not release.apiservice()["spec"].get("insecureSkipTLSVerify")
    assert f'queuescaler_waiting_messages{{name="emails",namespace="{app.namespace}"}} 7.0' in release.series()
    header, row = kube.run("kubectl", "-n", app.namespace, "get", "queuescalers").stdout.splitlines()
    columns = "NAME TARGET WAITING OLDEST ON TIME IN/S PER POD/S REPLICAS DESIRED READY KEEPING UP REASON SAMPLED"
    assert " ".join(header.split()) == columns
    assert row.split()[:3] == ["emails", WORKER, "7"]


@pytest.mark.disruptive
def test_discovery_lists_the_metrics_with_no_queuescaler_in_the_cluster(operator):
    """Clients complain of a group with no resources, at every command."""
    metrics = {"queuescaler-desired-replicas", "queuescaler-waiting", "queuescaler-oldest-age-seconds"}
    wait_for(lambda: not kube.items("QueueScaler", None), "the other tests' QueueScalers to go")

    assert {each["name"] for each in kube.checked(kube.call("GET", release.METRICS))["resources"]} == metrics

    def kubectl_lists_them():
        done = kube.run("kubectl", "api-resources", "--output=name", check=False)
        return not done.stderr and {f"{name}.external.metrics.k8s.io" for name in metrics} <= set(done.stdout.split())

    wait_for(kubectl_lists_them, "kubectl to list them, with no complaint")


def test_errors_are_statuses_that_name_the_cause(operator):
    def refusal(path, **options):
        response = kube.call("GET", f"{release.METRICS}/namespaces/default/{path}", **options)
        body = response.json()
        assert (body["kind"], body["status"], body["code"]) == ("Status", "Failure", response.status_code)
        assert "Retry-After" not in response.headers
        return body["code"], body["message"]

    named = "queuescaler-waiting?labelSelector=queuescaler.io/name="
    assert refusal(f"{named}nobody") == (404, "there is no QueueScaler default/nobody")
    assert refusal("queuescaler-waiting") == (400, "the label selector must be queuescaler.io/name=NAME")
    assert refusal(f"{named}a,b=c")[0] == 400
    assert refusal(f"{named}{'a' * 100_000}")[0] == 400
    assert refusal("cpu")[0] == 404
    assert refusal("x" * 100_000)[0] == 404
    assert refusal("a/b/c")[0] == 404
    assert refusal(f"{named}nobody", headers={"Impersonate-User": "stranger"})[0] == 403


def test_a_pod_that_forges_the_proxy_headers_gets_401(app):
    app.start_workers()
    (pod,) = kube.items("Pod", app.namespace, labelSelector=f"app={WORKER}")
    script = textwrap.dedent(f"""
        import http.client, ssl
        server = http.client.HTTPSConnection("queuescaler.queuescaler.svc", context=ssl._create_unverified_context())
        headers = {{"X-Remote-User": "admin", "X-Remote-Group": "system:masters"}}
        server.request("GET", {app.metric_path()!r}, headers=headers)
        print(server.getresponse().status)
    """)

    done = kube.run("kubectl", "-n", app.namespace, "exec", pod["metadata"]["name"], "--", "python", "-c", script)

    assert done.stdout.strip() == "401"


def test_deleting_a_queuescaler_removes_its_hpa_metric_and_series_and_wakes_the_target(app):
    app.start_workers(0)
    app.apply_scaler(minReplicas=0)
    app.wait_for_condition("Ready", "True")
    wait_for(app.hpa, "the HPA")
    assert app.replicas() == 0
    assert "finalizers" not in app.scaler()["metadata"]
    wait_for(lambda: app.namespace in release.series(), "its series")

    kube.delete("QueueScaler", app.namespace, "emails")

    wait_for(lambda: not app.hpa(), "the HPA to go")
    app.wait_for_replicas(1)
    assert kube.call("GET", app.metric_path()).status_code == 404
    assert app.namespace not in release.series()
