"""`explain` and `report`, through a real kubectl."""

import json
from datetime import timedelta
from functools import cache
from types import SimpleNamespace

import pytest

from queuescaler.kube.client.resources import EVENTS, LEASES, QUEUESCALERS
from queuescaler.resource.spec import PAUSE_ANNOTATION
from queuescaler.runtime.reporting import timestamp
from tests.support.api_stand_in import ApiStandIn, merged
from tests.support.command import queuescaler
from tests.support.kubeconfig import kubeconfig_to_nowhere
from tests.support.kubectl import path_with_kubectl, serving
from tests.support.reviewed import START, Reviewed

pytestmark = pytest.mark.slow

NOW = START + timedelta(seconds=205)


@cache
def played(rate, **spec):
    world = Reviewed(1, spec.get("minReplicas", 1), **spec).set(startup=5)
    world.run(200, rate)
    return world.found


def failing(message):
    condition = {"status": "False", "reason": "AuthFailed", "message": message, "lastTransitionTime": "then"}
    return {"status": {"conditions": [condition | {"type": kind} for kind in ("Ready", "Measuring")]}}


@pytest.fixture
def stand_in():
    return ApiStandIn()


@pytest.fixture(autouse=True)
def queries(stand_in, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", path_with_kubectl())
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    with serving(stand_in, tmp_path / "config") as queries:
        yield queries


@pytest.fixture
def server(stand_in, monkeypatch):
    server, healthy = stand_in, played(2)
    monkeypatch.setattr("queuescaler.cli.commands.plugin.datetime", SimpleNamespace(now=lambda _: NOW))
    for name, found in {
        "a-healthy": healthy,
        "advising": merged(healthy, {"spec": {"mode": "Advise"}}),
        "paused": merged(healthy, {"metadata": {"annotations": {PAUSE_ANNOTATION: "3"}}}),
        "idle": played(0.3, minReplicas=5),
        "idler": played(0.3, minReplicas=9),
        "late": played(2.6, maxReplicas=2),
        "later": played(4, maxReplicas=1),
        "stale": merged(healthy, {"status": {"lastSampleTime": timestamp(NOW - timedelta(hours=1))}}),
        "locked-out": merged(healthy, failing("[red]\x1b[2J.")),
        "unreadable": merged(healthy, {"spec": {"drainTime": "soon"}}),
    }.items():
        server.put(QUEUESCALERS.path("shop", name), found)
    server.put(QUEUESCALERS.path("other", "n" * 63), {"spec": healthy["spec"]})
    return server


def test_the_worst_come_first_with_their_marks_and_advice(server):
    rows = json.loads(queuescaler("report", "-n", "shop", "--json").stdout)

    assert [(row["name"], row["state"], row["advice"] and row["advice"]["reason"]) for row in rows] == [
        ("locked-out", ["broken"], "AuthFailed"),
        ("stale", ["stale"], "Stale"),
        ("unreadable", ["broken"], "Unreadable"),
        ("later", ["late"], "AtMaxReplicas"),
        ("late", ["late"], "AtMaxReplicas"),
        ("idler", [], "AtMinReplicas"),
        ("idle", [], "AtMinReplicas"),
        ("a-healthy", [], None),
        ("advising", ["advising"], None),
        ("paused", ["paused"], None),
    ]
    assert (rows[1]["onTimePercent"], rows[1]["podUsePercent"]) == (None, None), "its last hour is not this one"
    assert rows[5]["advice"]["spec"] == {"minReplicas": 1}
    assert set(server.calls) == {("list", "queuescalers")}, "the view role allows that"


@pytest.mark.parametrize("reason", ["JobsFailing", "MessagesLost"])
def test_a_queue_that_is_on_time_and_loses_its_work_is_broken(server, reason):
    condition = {"type": "KeepingUp", "status": "False", "reason": reason, "message": ".", "lastTransitionTime": "then"}
    server.put(QUEUESCALERS.path("shop", "losing"), merged(played(2), {"status": {"conditions": [condition]}}))

    rows = json.loads(queuescaler("report", "-n", "shop", "--json").stdout)

    assert (rows[1]["name"], rows[1]["state"], rows[1]["advice"]["reason"]) == ("losing", ["broken"], reason)


@pytest.mark.parametrize("columns", [80, 120])
def test_the_table_fits_the_terminal_and_stays_plain_text(server, columns):
    lines = queuescaler("report", "-A", env={"COLUMNS": str(columns)}).stdout.splitlines()
    text = " ".join(" ".join(lines).split())

    assert max(map(len, lines)) <= columns
    assert all(line.isprintable() for line in lines)
    assert r"[red]\x1b[2J." in text
    assert f"other/{'n' * 63} stale ? 99% ? -" in text
    assert "5s ago, AtMaxReplicas Raise maxReplicas from 1 to " in text
    assert "shop/a-healthy ok 100% 99% " in text


def test_none_and_a_refusal_are_said_plainly(server):
    assert "No QueueScalers found" in queuescaler("report", "-n", "empty").stderr
    assert json.loads(queuescaler("report", "-n", "empty", "--json").stdout) == []
    server.faults["list", "queuescalers"] = 403

    refused = queuescaler("report", "-A")

    assert (refused.exit_code, "refused with 403" in refused.stderr) == (2, True)


def test_a_thousand_take_one_request(server):
    for number in range(1000):
        server.put(QUEUESCALERS.path("many", f"queue-{number}"), played(2))

    assert len(json.loads(queuescaler("report", "-n", "many", "--json").stdout)) == 1000
    assert server.calls.total() == 1


def test_explain_looks_in_the_contexts_namespace_and_does_without_the_leases(server, queries):
    server.faults["list", "leases"] = 403
    server.put(EVENTS.path("shop", "reset"), {"reason": "ScaledByHand"})

    text = queuescaler("explain", "late").stdout

    assert text.startswith("shop/late scales Deployment worker")
    assert ("GitOps" in text, "Seems to be down" in text) == (True, False)
    assert queries[LEASES.path()] == {"labelSelector": "app.kubernetes.io/name=queuescaler"}
    assert queries[EVENTS.path("shop")] == {"fieldSelector": "involvedObject.uid=1,type=Warning"}


def test_the_options_choose_the_kubeconfig_and_the_context(server, tmp_path):
    server.put(QUEUESCALERS.path("default", "here"), {"spec": played(2)["spec"]})
    kubeconfig = (tmp_path / "config").rename(tmp_path / "my $config; too")

    rows = json.loads(queuescaler("report", "--json", "--kubeconfig", kubeconfig, "--context", "bare").stdout)

    assert [(row["namespace"], row["name"]) for row in rows] == [("default", "here")]


@pytest.mark.parametrize("version", ["1.33", "1.34"])
def test_the_path_in_a_servers_url_is_kept_once(server, tmp_path, version):
    with serving(server, tmp_path / "config", prefix="/clusters/ours"):
        listed = queuescaler("report", env={"PATH": path_with_kubectl(version)})

    assert "a-healthy" in listed.stdout, listed.stderr


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (["nobody"], "not found"),
        (["unreadable"], "can't read the spec"),
        (["late", "--context=--help"], "context --help"),
        (["../queuescalers/late"], "is not a name"),
        (["late", "-n", "shop?\x1b[2J"], "is not a name"),
        ([""], "is not a name"),
    ],
)
def test_a_mistake_is_named(server, mistake, cause):
    failed = queuescaler("explain", *mistake)

    assert (failed.exit_code, failed.stdout, failed.stderr.strip().isprintable()) == (2, "", True)
    assert cause in failed.stderr


def test_no_kubectl_no_kubeconfig_and_no_server_are_told_apart(tmp_path):
    for environment, cause in (
        ({"PATH": str(tmp_path)}, "kubectl must be on PATH"),
        ({"KUBECONFIG": str(tmp_path / "missing")}, "no cluster to talk to"),
        ({"KUBECONFIG": kubeconfig_to_nowhere(tmp_path)}, "refused"),
    ):
        failed = queuescaler("report", env=environment)
        assert (failed.exit_code, cause in failed.stderr) == (2, True), failed.stderr


def test_a_kubectl_that_takes_too_long_is_given_up_on(monkeypatch):
    monkeypatch.setattr("queuescaler.kube.plugin.kubectl.LIST_TIMEOUT", 0.001)

    failed = queuescaler("report")

    assert (failed.exit_code, "no answer from kubectl" in failed.stderr) == (2, True)
