"""Checks the referee against reality: the same messages, on a real cluster and in the simulator.

Usage, under e2e/cluster/with-cluster: python -m benchmarks.step_on_cluster REFEREE_DIRECTORY
"""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from statistics import fmean

from e2e.harness import kube, release
from e2e.harness.app import STREAM, WORKER, App

sys.path.insert(0, sys.argv[1])
from scalers import queuescaler
from workload import Scenario, messages
from world import World

STEP = Scenario(
    "short-step",
    drain_time=30,
    max_replicas=100,
    initial_replicas=3,
    rate=[(0, 5), (60, 5), (60, 20), (180, 20), (180, 5), (260, 5)],
    work=[(0, 0.5)],
)
END = 290
SEEDS = (1, 101, 201)


def score(sent, waits, pod_seconds, starts):
    assert len(waits) == len(sent)
    late = 100 * fmean(wait > STEP.drain_time for wait in waits)
    return late, pod_seconds / sum(work for _, work in sent), starts, fmean(waits), max(waits)


def on_cluster(scenario):
    sent = messages(scenario)
    with closing(App()) as app:
        app.start_redis()
        app.start_workers(scenario.initial_replicas)
        app.apply_scaler(drainTime=f"{scenario.drain_time}s", maxReplicas=scenario.max_replicas)
        app.wait_for_condition("Ready", "True")
        started = time.monotonic()

        def send():
            for arrival, work in sent:
                time.sleep(max(0, started + arrival - time.monotonic()))
                app.redis.xadd(STREAM, {"seconds": work})

        threading.Thread(target=send).start()
        names, pod_seconds, before = set(), 0, started
        while before < started + END:
            time.sleep(1)
            pods = kube.items("Pod", app.namespace, labelSelector=f"app={WORKER}")
            names |= {pod["metadata"]["name"] for pod in pods}
            pod_seconds, before = pod_seconds + len(pods) * (time.monotonic() - before), time.monotonic()
        waits = [note["waited"] for note in app.done()]
        return score(sent, waits, pod_seconds, len(names) - scenario.initial_replicas), app.status()["startupSeconds"]


def simulated(scenario, *, keep_initial):
    sent = messages(scenario)
    world = World(scenario, sent)
    with queuescaler([sys.executable, "-m", "queuescaler", "replay"], scenario) as scaler:
        if keep_initial:  # the referee starts from 0, and so drops to minReplicas before the first sample
            scaler.wanted = scenario.initial_replicas
        while world.now < END:
            world.run_until(world.now + 1)
            world.scale(max(1, scaler.replicas(world)))
    return score(sent, world.waits, world.pod_seconds + sum(END - pod.created for pod in world.pods), world.starts)


def main():
    release.install()
    release.wait_until_available()
    scenarios = [replace(STEP, seed=seed) for seed in SEEDS]
    with ThreadPoolExecutor(len(SEEDS)) as pool:
        real, startups = zip(*pool.map(on_cluster, scenarios), strict=True)
    startup = fmean(startups)
    model, corrected = (
        [simulated(replace(scenario, startup=startup), keep_initial=keep) for scenario in scenarios]
        for keep in (False, True)
    )
    print(f"Mean of {len(SEEDS)} seeds. Pods took {startup:.1f} s to start, which the simulator was told.")
    print(f"{'':10}" + "".join(f"{title:>10}" for title in ("late %", "cost", "starts", "mean wait", "longest")))
    for title, scores in (("cluster", real), ("simulated", model), ("corrected", corrected)):
        print(f"{title:10}" + "".join(f"{fmean(column):10.2f}" for column in zip(*scores, strict=True)))


if __name__ == "__main__":
    main()
