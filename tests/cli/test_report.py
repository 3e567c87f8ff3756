import json
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import cache
from types import SimpleNamespace

import pytest

from queuescaler.kube.client.resources import QUEUESCALERS
from queuescaler.resource.spec import PAUSE_ANNOTATION
from queuescaler.runtime.reporting import timestamp
from tests.support.api_stand_in import ApiStandIn, merged
from tests.support.command import queuescaler
from tests.support.reviewed import START, Reviewed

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
def server(monkeypatch):
    @asynccontextmanager
    async def connect(context):
        yield server.api()

    server, healthy = ApiStandIn(), played(2)
    monkeypatch.setattr("queuescaler.kube.client.api.connect", connect)
    monkeypatch.setattr("queuescaler.cli.report.datetime", SimpleNamespace(now=lambda _: NOW))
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
