"""Checks the simulator against reality: the same messages, on a real cluster and in the simulator.

Each run's stream is then given to `queuescaler backtest`, whose pod-hours should be those that the cluster used.

Usage, under e2e/cluster/with-cluster: python -m benchmarks.step_on_cluster
"""

import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from statistics import fmean

from e2e.harness import kube, release
from e2e.harness.app import STREAM, WORKER, App
from queuescaler.scaling.settings import Settings
from queuescaler.simulation.autoscalers.queue_scaler import QueueScaler
from queuescaler.simulation.behaviour import Behaviour
from queuescaler.simulation.scenario import Scenario, prepare, score_of
from queuescaler.simulation.traffic import Traffic

SETTINGS = Settings(drain_time=30, max_replicas=100)
STEP = Scenario(
    settings=SETTINGS,
    initial_replicas=3,
    traffic=Traffic(rate=[(0, 5), (60, 5), (60, 20), (180, 20), (180, 5), (260, 5)], work=[(0, 0.5)]),
)
END = 290
SEEDS = (1, 101, 201)


def score(sent, waits, pod_seconds, starts):
    assert len(waits) == len(sent)
    late = 100 * fmean(wait > SETTINGS.drain_time for wait in waits)
    return late, pod_seconds / sum(work for _, work in sent), starts, fmean(waits), max(waits)


def on_cluster(scenario):
    sent = list(scenario.traffic.messages(scenario.seed))
    with closing(App()) as app:
        app.start_redis()
        app.start_workers(scenario.initial_replicas)
        app.apply_scaler(drainTime=f"{SETTINGS.drain_time}s", maxReplicas=SETTINGS.max_replicas)
        app.wait_for_condition("Ready", "True")
        started = time.monotonic()

        def send():
            for arrival, work in sent:
                time.sleep(max(0, started + arrival - time.monotonic()))
                app.redis.xadd(STREAM, {"seconds": work})

        threading.Thread(target=send).start()
        names, pod_seconds, before, until_done = set(), 0, started, 0
        while before < started + END:
            time.sleep(1)
            pods = kube.items("Pod", app.namespace, labelSelector=f"app={WORKER}")
            names |= {pod["metadata"]["name"] for pod in pods}
            pod_seconds, before = pod_seconds + len(pods) * (time.monotonic() - before), time.monotonic()
            until_done = until_done or (app.done_count() == len(sent) and pod_seconds)
        waits = [note["waited"] for note in app.done()]
        startup = app.status()["startupSeconds"]
        print(f"Pod-hours: {until_done / 3600:.3f} on the cluster, and {backtest(app, startup):.3f} in the backtest")
        return score(sent, waits, pod_seconds, len(names) - scenario.initial_replicas), startup


def backtest(app, startup):
    workers = "--job-duration=500ms", f"--startup-time={startup}s", f"--start-replicas={STEP.initial_replicas}"
    printed = subprocess.run(
        [sys.executable, "-m", "queuescaler", "backtest", "-f", "-", "--json", *workers],
        input=json.dumps(app.scaler()),
        env=os.environ | {"QUEUESCALER_REDIS_URL": app.url},
        capture_output=True,
        text=True,
        check=True,
    )
    return json.loads(printed.stdout)["results"][0]["podHours"]


def simulated(scenario):
    world = prepare(scenario, QueueScaler())
    world.run_until(END)
    result = score_of(world)
    return 100 * result.late, result.cost, result.starts, result.mean_wait, result.longest_wait


def main():
    release.install()
    release.wait_until_available()
    scenarios = [replace(STEP, seed=seed) for seed in SEEDS]
    with ThreadPoolExecutor(len(SEEDS)) as pool:
        real, startups = zip(*pool.map(on_cluster, scenarios), strict=True)
    startup = fmean(startups)
    model = [simulated(replace(scenario, behaviour=Behaviour(startup=startup))) for scenario in scenarios]
    print(f"Mean of {len(SEEDS)} seeds. Pods took {startup:.1f} s to start, which the simulator was told.")
    print(f"{'':10}" + "".join(f"{title:>10}" for title in ("late %", "cost", "starts", "mean wait", "longest")))
    for title, scores in (("cluster", real), ("simulated", model)):
        print(f"{title:10}" + "".join(f"{fmean(column):10.2f}" for column in zip(*scores, strict=True)))


if __name__ == "__main__":
    main()
