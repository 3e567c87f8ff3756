"""Faults in the operator and around it, under load. None may cost a message or cause a scale-down."""

import json
import re
import time

import pytest

from e2e.harness import kube, release, replicas
from e2e.harness.app import JOB, SCALER, App, scaler_manifest
from e2e.harness.release import NAMESPACE
from tests.support.waiting import wait_for

pytestmark = pytest.mark.disruptive

LOAD = 1.8 / JOB  # so far above one pod's worth that only a fault, and no run of luck, would remove the second


@pytest.fixture(scope="module")
def _running():
    """One workload for all these tests, since it takes a while to learn its rate."""
    release.ensure_installed()
    app = App()
    try:
        app.start_redis()
        app.start_workers(2)
        app.send(100)  # saturated pods give μ exactly, where half a minute of glimpses can be far out
        app.start_load(LOAD)
        app.apply_scaler()
        wait_for(lambda: app.status().get("serviceRate") == pytest.approx(1 / JOB, rel=0.1), "the rate to be learned")
        yield app
        app.finish()
    finally:
        app.close()


@pytest.fixture
def loaded(_running):
    replicas.wait_for_both()
    release.wait_until_available()
    yield _running
    print(_running.describe(), release.logs()[-6000:])
    assert not [event for event in _running.events("SuccessfulRescale") if "New size: 1;" in event]
    assert _running.replicas() >= 2


def wait_for_a_decision(app):
    """An edit has to be answered at once, by whoever leads."""
    generation = app.edit_scaler(maxReplicas=app.scaler()["spec"]["maxReplicas"] + 1)["metadata"]["generation"]
    began = time.monotonic()
    wait_for(lambda: app.status()["observedGeneration"] == generation, "a decision")
    print(f"decisions resumed after {time.monotonic() - began:.0f} s")
    return app.status()


def test_the_leader_is_killed(loaded):
    before = wait_for_a_decision(loaded)

    replicas.fault("signal", NAMESPACE, replicas.leader(), "SIGKILL")

    after = wait_for_a_decision(loaded)
    assert after["serviceRate"] == pytest.approx(before["serviceRate"], rel=0.2)
    assert after["lastHour"][0]["started"] >= before["lastHour"][0]["started"] > 0
    assert "onTimePercent" in after


def freeze_the_leader(app):
    """Gives its name and its count of writes. It can't be asked once frozen, so it must write nothing in between."""

    def traces():
        events = kube.items("Event", app.namespace, fieldSelector="involvedObject.kind=QueueScaler")
        return len(events), app.replicas(), app.scaler()["metadata"]["resourceVersion"]

    def frozen_between_writes():
        wait_for_a_decision(app)  # which puts off the next routine write
        name, before = replicas.leader(), traces()
        writes = replicas.writes_by(name)
        replicas.fault("signal", NAMESPACE, name, "SIGSTOP")
        if traces() == before:
            return name, writes
        replicas.fault("signal", NAMESPACE, name, "SIGCONT")

    return wait_for(frozen_between_writes, "a moment with no write")


def test_a_leader_that_was_frozen_writes_nothing_when_it_wakes(loaded):
    frozen, writes = freeze_the_leader(loaded)
    try:
        assert wait_for_a_decision(loaded)["serviceRate"]
        successor = replicas.leader()
    finally:
        replicas.fault("signal", NAMESPACE, frozen, "SIGCONT")

    wait_for(lambda: "queuescaler_leader 0.0" in replicas.series(frozen), "it to know that it no longer leads")
    wait_for(lambda: "queuescaler_desired_replicas{" not in replicas.series(frozen), "its loops to end")
    wait_for_a_decision(loaded)
    assert replicas.writes_by(frozen) == writes > 0
    assert replicas.leader() == successor != frozen


def test_the_metrics_api_answers_throughout_a_helm_upgrade(loaded):
    before = set(replicas.names())

    with replicas.polling(loaded.metric) as answers:
        release.install(f"podAnnotations.replacing={min(before)}")
        wait_for(lambda: not before & set(replicas.restarts()), "the old pods to go")
        wait_for_a_decision(loaded)

    print(len(answers), "answers")
    assert len(answers) > 10
    assert None not in answers


def test_both_certificates_rotate_with_no_restart(loaded):
    restarts, bundle = replicas.restarts(), release.apiservice()["spec"]["caBundle"]

    kube.patch("Secret", NAMESPACE, "queuescaler-tls", {"data": None})
    replicas.fault("rotate-front-proxy")

    def retired():
        kube.delete("ConfigMap", "kube-system", "extension-apiserver-authentication")  # it comes back with one CA
        return all(
            replicas.call(name, release.METRICS)[0] == 200
            and replicas.call(name, release.METRICS, "old-front-proxy-client")[0] in (None, 401)
            for name in restarts
        )

    wait_for(retired, "the old front proxy CA to be refused", every=10)
    wait_for(lambda: release.apiservice()["spec"]["caBundle"] != bundle, "a new serving CA")
    wait_for(lambda: all(map(replicas.serves_the_secrets_certificate, restarts)), "the new serving certificate")
    wait_for(loaded.metric, "the metric")
    assert replicas.restarts() == restarts


def test_fifty_queuescalers_on_a_silent_redis_hold_up_no_other(loaded, bare_app):
    bare_app.start_redis()
    bare_app.redis.client_pause(3_600_000)
    for number in range(50):
        bare_app.create(scaler_manifest(mode="Advise") | {"metadata": {"name": f"silent-{number}"}})

    def all_timed_out():
        return (
            replicas.series(replicas.leader()).count('reason="RedisUnreachable",status="False",type="Measuring"') == 50
        )

    wait_for(all_timed_out, "all fifty to time out")

    def samples():
        """How many were complete within a second of being due, and how many only after the timeout."""
        counts = re.findall(
            r'lateness_seconds_bucket\{le="(?:1.0|5.0|\+Inf)"\} (\S+)', replicas.series(replicas.leader())
        )
        punctual, answered, everything = map(float, counts)
        return punctual, everything - answered

    # Three rounds of theirs take 15 s, in which seven of ours fall due.
    punctual, timed_out = samples()
    wait_for(lambda: samples()[1] >= timed_out + 200, "more rounds of timeouts")
    assert samples()[0] - punctual >= 5


def delete_with_no_event(app):
    """In etcd itself, and with its history, so that a watch that resumes gets 410 and has to list again.

    The API server must be stopped, or its watch cache would hear of the deletion and pass it on.
    """
    key = f"/registry/queuescaler.io/queuescalers/{app.namespace}/{SCALER}"
    assert replicas.fault("etcdctl", "del", key).strip() == "1"
    later = json.loads(replicas.fault("etcdctl", "put", "/past-the-deletion", "1", "--write-out=json"))
    replicas.fault("etcdctl", "compact", later["header"]["revision"])


def test_the_api_server_stops_for_a_minute_in_which_a_queuescaler_is_deleted(loaded, bare_app):
    bare_app.start_redis()
    bare_app.apply_scaler(mode="Advise")  # idle, so that no status write finds it gone for five minutes
    bare_app.wait_for_condition("Measuring", "True")
    wait_for(lambda: bare_app.namespace in replicas.series(replicas.leader()), "its series")
    restarts = replicas.restarts()

    replicas.fault("stop-api")
    try:
        before = loaded.done_count()
        delete_with_no_event(bare_app)
        wait_for(lambda: loaded.done_count() > before + 60 * LOAD, "a minute of work")
    finally:
        replicas.fault("start-api")

    wait_for_a_decision(loaded)
    wait_for(loaded.metric, "the metric")

    def gone():
        codes = {replicas.call(name, bare_app.metric_path())[0] for name in restarts}
        return codes == {404} and bare_app.namespace not in release.series()

    wait_for(gone, "its metric and its series to go")
    assert replicas.restarts() == restarts
