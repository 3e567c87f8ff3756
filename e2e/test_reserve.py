"""Pods that start too slowly to save a burst."""

import os

import pytest

from e2e.harness import kube, replicas
from e2e.harness.release import NAMESPACE
from tests.support.waiting import wait_for

pytestmark = pytest.mark.disruptive

DRAIN_TIME, START, BURST = 10, 15, 26  # one pod begins 10 of these one-second jobs in time, and three begin all
SLOW_START = {"name": "slow-start", "imagePullPolicy": "Never", "command": ["sleep", str(START)]}


def late_in_a_burst(app):
    ids = set(app.send(BURST, seconds=1))
    app.finish()
    return sum(note["waited"] > DRAIN_TIME for note in app.done() if note["id"] in ids)


def test_a_late_burst_leaves_a_reserve_that_outlives_the_leader_and_saves_the_next_ones(app):
    app.start_workers(1, initContainers=[SLOW_START | {"image": os.environ["IMAGE"]}])
    app.apply_scaler(drainTime=f"{DRAIN_TIME}s", maxReplicas=4, workers={"startupTime": f"{START}s"})
    app.wait_for_condition("Ready", "True")

    first = late_in_a_burst(app)
    reserve = wait_for(lambda: app.status().get("reserve"), "a reserve")
    leader = replicas.leader()
    kube.delete("Pod", NAMESPACE, leader)
    wait_for(lambda: replicas.leader() not in (None, "", leader), "another leader")
    generation = app.edit_scaler(maxReplicas=5)["metadata"]["generation"]
    wait_for(lambda: app.status()["observedGeneration"] == generation, "its first decision")
    wait_for(lambda: app.status()["reason"] == "Reserve", "only the reserve to keep pods")
    wait_for(lambda: app.replicas() == app.target()["status"].get("readyReplicas") == 1 + reserve, "those pods")
    explained = " ".join(app.explain().split())
    later = [late_in_a_burst(app) for _ in range(2)]

    print(f"RESULT {first} of {BURST} were late, then {later} with {reserve} spare pods")
    assert (first > BURST / 3, later) == (True, [0, 0])
    assert f"{reserve} spare pods above the load" in explained
    replicas.wait_for_both()
