import pytest

from e2e.harness import kube
from e2e.harness.app import JOB, SCALER
from tests.support.waiting import wait_for

DRAIN_TIME = 20


def counted(app):
    """An edit has the status written at once, and must keep the counts."""
    delay = f"{app.scaler()['metadata']['generation'] + 30}s"
    generation = app.edit_scaler(scaleDown={"delay": delay})["metadata"]["generation"]
    wait_for(lambda: app.status()["observedGeneration"] == generation, "the edit to be answered")
    periods = app.status().get("lastHour", ())
    return sum(each["started"] for each in periods), sum(each["late"] for each in periods)


def test_the_share_on_time_agrees_with_the_waits_that_workers_log(app):
    app.start_workers(2)
    app.apply_scaler(minReplicas=2, maxReplicas=2, drainTime=f"{DRAIN_TIME}s", serviceRate=1 / JOB)
    app.wait_for_condition("Ready", "True")

    sent = len(app.send(500))
    app.finish()

    wait_for(lambda: counted(app)[0] >= sent, "every message to be counted", every=2)
    (started, late), truly_late = counted(app), sum(note["waited"] > DRAIN_TIME for note in app.done())
    print(f"RESULT {truly_late} of {sent} were late, and {late} of {started} were counted")
    assert (started, truly_late > sent / 2) == (sent, True)
    assert late == pytest.approx(truly_late, rel=0.1)
    percent = app.status()["onTimePercent"]
    assert percent == pytest.approx(100 * (1 - late / sent), abs=0.01)
    header, row = kube.run("kubectl", "get", "qs", SCALER, "-n", app.namespace).stdout.splitlines()
    assert float(row[header.index("ON TIME") :].split()[0]) == percent
    assert f"{percent:g}%" in app.explain()
