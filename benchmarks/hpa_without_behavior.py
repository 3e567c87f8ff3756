"""Checks the model of the HPA against the real controller, with no `behavior` and with one.

Both HPAs see a backlog that is gone after their first step. By the model, the one with no `behavior` goes on doubling
to what the backlog called for, and the other stays. Our operator serves the metric, and no pod is ever scheduled.
It ends before the 300 s window does, so it does not check the way down.

Usage, under e2e/cluster/with-cluster: python -m benchmarks.hpa_without_behavior
"""

import sys
import time
from contextlib import closing

from e2e.harness import kube, release
from e2e.harness.app import GROUP, NEVER_SCHEDULED, SCALER, STREAM, App, manifests
from queuescaler.simulation.autoscalers.hpa import SYNC_SECONDS, Behavior, Hpa
from tests.support.waiting import wait_for

METRIC = "queuescaler-waiting"
BACKLOG, THRESHOLD, MOST = 100, 5, 30
SYNCS = 5  # the last shows that the count has stopped
CASES = {  # the HPA's fields, and the model's
    "no-behavior": ({}, None),
    "with-behavior": ({"behavior": {"scaleDown": {"stabilizationWindowSeconds": 300}}}, Behavior()),
}


def create_workers(app, name):
    (workers,) = manifests("demo/worker.yaml")
    spec, labels = workers["spec"], {"app": name}  # of its own, since HPAs that share pods stop scaling
    workers["metadata"]["name"], spec["replicas"], spec["selector"]["matchLabels"] = name, 1, labels
    spec["template"]["metadata"]["labels"] = labels
    spec["template"]["spec"] |= NEVER_SCHEDULED
    app.create(workers)


def create_hpa(app, name, fields):
    metric = {"name": METRIC, "selector": {"matchLabels": {"queuescaler.io/name": SCALER}}}
    target = {"type": "AverageValue", "averageValue": str(THRESHOLD)}
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "maxReplicas": MOST,
        "metrics": [{"type": "External", "external": {"metric": metric, "target": target}}],
    }
    stored = app.create({"kind": "HorizontalPodAutoscaler", "metadata": {"name": name}, "spec": spec | fields})
    assert ("behavior" in stored["spec"]) == bool(fields), "the API server has defaulted the behavior"


def on_cluster(app):
    """The counts that each Deployment went through, and those that it had when the metric was seen to be 0."""
    counts = {name: [1] for name in CASES}

    def look():
        for each in kube.items("Deployment", app.namespace):
            seen = counts.get(each["metadata"]["name"])
            if seen and seen[-1] != each["spec"]["replicas"]:
                seen.append(each["spec"]["replicas"])
        return all(len(seen) > 1 for seen in counts.values())

    app.start_redis()
    app.create_workers(1, **NEVER_SCHEDULED)  # the QueueScaler's own target
    for name in CASES:
        create_workers(app, name)
    app.send(BACKLOG)
    app.apply_scaler(mode="Advise")
    wait_for(lambda: app.metric(METRIC) == str(BACKLOG), "the backlog to show", timeout=60)
    for name, (fields, _) in CASES.items():
        create_hpa(app, name, fields)
    wait_for(look, "each HPA's first step", timeout=60)
    end = time.monotonic() + (SYNCS - 0.5) * SYNC_SECONDS

    app.redis.xreadgroup(GROUP, "benchmark", {STREAM: ">"}, noack=True)
    wait_for(lambda: look() and app.metric(METRIC) == "0", "the backlog to go", timeout=30)
    look()
    with_backlog = {name: list(seen) for name, seen in counts.items()}
    while time.monotonic() < end:  # that a count stays can be seen only by watching it for a while
        look()
        time.sleep(1)
    return counts, with_backlog


def modelled(behavior, syncs_with_backlog):
    hpa, counts = Hpa(behavior, 1, MOST), [1]
    for number in range(SYNCS):
        wanted = BACKLOG / THRESHOLD if number < syncs_with_backlog else 0
        counts.append(hpa.sync(number * SYNC_SECONDS, counts[-1], wanted))
    return list(dict.fromkeys(counts))


def main():
    release.ensure_installed()
    with closing(App()) as app:
        try:
            counts, with_backlog = on_cluster(app)
        finally:
            print(app.describe(), file=sys.stderr)
    models = {name: modelled(behavior, len(with_backlog[name]) - 1) for name, (_, behavior) in CASES.items()}
    print("| HPA | Pods when the backlog went | Real counts | The model's |\n| --- | --- | --- | --- |")
    for name in CASES:
        print(f"| {name} | {with_backlog[name][-1]} | {counts[name]} | {models[name]} |")
    if counts != models:
        sys.exit("The model differs from the real HPA.")
    if any(seen[-1] >= BACKLOG / THRESHOLD for seen in with_backlog.values()):
        sys.exit("The backlog went too late to tell the two rules apart. Run it again.")


if __name__ == "__main__":
    main()
