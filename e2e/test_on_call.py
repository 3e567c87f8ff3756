"""What someone who is paged would reach for."""

import contextlib
import json
import re
import subprocess
from contextlib import ExitStack

import requests
import yaml

from e2e.harness import kube, replicas
from e2e.harness.app import JOB, WORKER
from e2e.harness.release import ROOT
from tests.support.redis_server import free_port
from tests.support.waiting import wait_for

FILES = ROOT / "charts/queuescaler/files"


def test_explain_gives_the_sum_the_next_step_and_a_tool_that_resets_replicas(app):
    app.start_workers(2)
    app.apply_scaler(minReplicas=2, maxReplicas=2, drainTime="5s", serviceRate=1 / JOB)
    app.send(3000)
    app.wait_for_condition("KeepingUp", "False", "AtMaxReplicas")
    manifest = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": WORKER}, "spec": {"replicas": 1}}
    sync = "apply", "--server-side", "--force-conflicts", "--field-manager=argocd-controller", "-f", "-"
    kube.run("kubectl", "-n", app.namespace, *sync, stdin=json.dumps(manifest))
    wait_for(lambda: app.events("ScaledByHand"), "the reset to be noticed")
    wait_for(lambda: "arrivalRate" in app.status(), "the arrival rate, which the forecast needs")

    text = " ".join(app.explain().split())

    print(app.explain())
    for expected in (
        "/ 5/s a pod =",
        "maxReplicas sets the ceiling",
        "Next Raise maxReplicas",
        "Gone in about",
        "GitOps",
    ):
        assert expected in text
    assert "Seems to be down" not in text
    for mistake, cause in ((["nobody"], "not found"), (["emails", "--context", "nowhere"], "nowhere")):
        failed = kube.run("queuescaler", "explain", *mistake, check=False)
        assert (failed.returncode, cause in failed.stderr, "Traceback" in failed.stderr) == (2, True, False)


def test_every_dashboard_query_has_data_in_a_real_prometheus(app, tmp_path):
    app.start_workers()
    app.start_load(2)
    app.apply_scaler()
    replicas.wait_for_both()
    dashboard, port = json.loads((FILES / "dashboard.json").read_text()), free_port()
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    queries += [re.match(r"label_values\((.*), ", each["query"])[1] for each in dashboard["templating"]["list"][1:]]
    queries += re.findall(r"queuescaler_\w+", (FILES / "alerts.yaml").read_text())

    with ExitStack() as stack:
        targets = [f"127.0.0.1:{stack.enter_context(replicas.port_of(name, 8080))}" for name in replicas.names()]
        job = {"job_name": "queuescaler", "scrape_interval": "2s", "static_configs": [{"targets": targets}]}
        (tmp_path / "prometheus.yml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
        command = [
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address=127.0.0.1:{port}",
        ]
        stack.callback(stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)).kill)

        def has_data(query):
            query = re.sub(r"\$__\w+", "1m", query.replace("$namespace", app.namespace).replace("$name", "emails"))
            with contextlib.suppress(requests.ConnectionError, requests.JSONDecodeError):  # it is starting
                answer = requests.get(f"http://127.0.0.1:{port}/api/v1/query", {"query": query}, timeout=30).json()
                assert answer["status"] == "success", answer
                return answer["data"]["result"]

        for query in queries:
            wait_for(lambda query=query: has_data(query), query)
