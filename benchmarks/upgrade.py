"""Upgrades an old release by Helm, under load. The replicas must never dip, and what was learned must be kept.

Usage: make upgrade, in a clone that has the history.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from e2e.harness import kube, release
from e2e.harness.app import JOB, App
from tests.support.waiting import wait_for

LOAD, LEAST_PODS = 3.5 / JOB, 4


def main(old_source):
    name, _, *options = release.chart_arguments("image.tag=old")
    kube.run("helm", "install", "--create-namespace", "--wait", name, f"{old_source}/charts/queuescaler", *options)
    release.wait_until_available()
    with closing(App()) as app, ThreadPoolExecutor() as pool:
        app.start_redis()
        app.start_workers(LEAST_PODS)
        app.send(200)
        app.start_load(LOAD)
        app.apply_scaler()
        app.wait_until_settled(LEAST_PODS, LEAST_PODS + 1, at_most=100)
        wait_for(lambda: "serviceRate" in app.status(), "the rate to be in the status")
        before, counts, during, begun = app.status(), [], [], []

        command = "helm", "upgrade", "--reset-then-reuse-values", "--wait", *release.chart_arguments()
        upgrade, rates = pool.submit(kube.run, *command), set()

        def has_decided_for_a_while():
            counts.append(app.replicas())
            during.extend(() if upgrade.done() else counts[-1:])
            status = app.status()
            rates.add(status.get("serviceRate"))
            if not (upgrade.done() and "podUsePercent" in status):  # which no old release writes
                begun[:] = [_begun(status)]
            return _begun(status) > begun[0] + 45 * LOAD

        wait_for(has_decided_for_a_while, "the new release to decide", timeout=600, every=0.2)
        upgrade.result()
        after = app.status()
        app.finish()

    print(f"Replicas: {before['currentReplicas']} before, from {min(counts)} to {max(counts)} in {len(counts)} looks.")
    print(f"One pod's rate: {before['serviceRate']} before, and {after['serviceRate']} after.")
    print("Conditions:", {each["type"]: each["reason"] for each in after["conditions"]})
    assert min(during) >= during[0] >= LEAST_PODS, "a dip while Helm was at work"
    assert min(counts) >= LEAST_PODS
    assert None not in rates, "the rate was forgotten"
    assert after["lastHour"][0]["since"] == before.get("lastHour", after["lastHour"])[0]["since"]


def _begun(status):
    return sum(each["started"] for each in status.get("lastHour", ()))


if __name__ == "__main__":
    main(sys.argv[1])
