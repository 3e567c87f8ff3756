"""Five workloads with a different fault of configuration each, and a healthy one. Is the report's advice right?

It plays the traffic, prints the report, follows the advice, and plays the same traffic again.

Usage, under e2e/cluster/with-cluster: python -m benchmarks.report_on_cluster
With no cluster, in the simulator:     python -m benchmarks.report_on_cluster --simulated
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

from e2e.harness import kube, release
from e2e.harness.app import GROUP, STREAM, App, manifests, scaler_manifest
from queuescaler.resource.durations import parse
from queuescaler.simulation.traffic import Message
from tests.support.reviewed import Reviewed
from tests.support.waiting import wait_for

BEFORE, AFTER = 160, 100  # seconds of traffic. Advice on waste takes 120 s, and a status may be 30 s old
SETTLING = 75  # at most, between the two
JOB = 0.5
MAX_LATE, MIN_SAVING = 0.01, 1.0  # a share, and pods

WORKER = """
import json, signal, socket, sys, time
import redis

stream, count, stopping = sys.argv[1], int(sys.argv[2]), []
signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
client = redis.Redis(host="redis", decode_responses=True)
while not stopping:
    try:
        for _, entries in client.xreadgroup("workers", socket.gethostname(), {stream: ">"}, count, 1000) or ():
            for entry_id, body in entries:
                waited = time.time() - int(entry_id.split("-")[0]) / 1000
                time.sleep(float(body["seconds"]))
                client.pipeline().xack(stream, "workers", entry_id).hset(f"{stream}:waits", entry_id, waited).execute()
    except redis.RedisError as error:
        print(error, file=sys.stderr)
        time.sleep(1)
"""


class Workload(NamedTuple):
    fault: str | None  # the reason that the advice should have
    spec: dict[str, Any]
    replicas: int
    every: float  # seconds from one lump of messages to the next
    lump: int = 1
    count: int = 1  # of XREADGROUP
    slower_start: int = 0  # seconds
    at_random: bool = False

    def lumps(self, seconds: float) -> list[float]:
        if self.at_random:
            chance = Random(1)
            return sorted(chance.uniform(0, seconds) for _ in range(round(seconds / self.every)))
        return [5 + number * self.every for number in range(int((seconds - 5) / self.every) + 1)]


WORKLOADS = {
    "thumbnails": Workload("AtMaxReplicas", {"drainTime": "20s", "maxReplicas": 1}, 1, every=1 / 3),
    "exports": Workload(
        "Prefetching", {"drainTime": "20s", "minReplicas": 2, "maxReplicas": 2}, 2, every=60, lump=56, count=100
    ),
    # With a reserve, it would mend itself.
    "webhooks": Workload(
        "PodsStarting",
        {"drainTime": "10s", "minReplicas": 0, "maxReplicas": 2, "onTimeTarget": 0},
        0,
        every=BEFORE,
        lump=4,
        slower_start=10,
    ),
    "invoices": Workload(
        "AtMinReplicas", {"drainTime": "60s", "minReplicas": 4, "maxReplicas": 5}, 4, every=1.5, at_random=True
    ),
    "search": Workload(
        "TargetUtilization",
        {"drainTime": "60s", "targetUtilization": 15, "maxReplicas": 4, "workers": {"jobDuration": "500ms"}},
        4,
        every=0.8,
        at_random=True,
    ),
    "emails": Workload(None, {"drainTime": "60s", "maxReplicas": 3}, 1, every=1, at_random=True),
}


class Outcome(NamedTuple):
    late: float  # share
    pods: float  # mean


def late_share(workload: Workload, waits: list[float]) -> float:
    return fmean(wait > parse(workload.spec["drainTime"]) for wait in waits)


def problems_with(name: str, reason: str | None, before: Outcome, after: Outcome) -> list[str]:
    fault = WORKLOADS[name].fault
    checks = {
        f"the advice was for {reason}, not {fault}": reason == fault,
        "it is late afterwards": after.late <= MAX_LATE,
        "it was on time, and is no cheaper": not fault
        or before.late > MAX_LATE
        or before.pods - after.pods >= MIN_SAVING,
    }
    return [f"{name}: {problem}" for problem, holds in checks.items() if not holds]


def line(name: str, before: Outcome, after: Outcome) -> str:
    return f"{name:12}late {before.late:6.1%} -> {after.late:6.1%}    pods {before.pods:4.1f} -> {after.pods:4.1f}"


def deployment(name: str, workload: Workload) -> dict[str, Any]:
    (found,) = manifests("demo/worker.yaml")
    found["metadata"]["name"], found["spec"]["replicas"] = name, workload.replicas
    found["spec"]["selector"]["matchLabels"] = found["spec"]["template"]["metadata"]["labels"] = {"app": name}
    pod = found["spec"]["template"]["spec"]
    (worker,) = pod["containers"]
    worker["command"] = ["python", "/code/worker.py", name, str(workload.count)]
    if workload.slower_start:
        sleep = ["python", "-c", f"import time; time.sleep({workload.slower_start})"]
        pod["initContainers"] = [worker | {"name": "warm-up", "command": sleep}]
    return found


def rolled_out(app: App) -> bool:
    counts = "replicas", "updatedReplicas", "readyReplicas"
    return all(
        each["status"].get("observedGeneration") == each["metadata"]["generation"]
        and all(each["status"].get(count, 0) == each["spec"]["replicas"] for count in counts)
        for each in kube.items("Deployment", app.namespace)
    )


def set_up(app: App) -> None:
    app.start_redis()
    app.create({"kind": "ConfigMap", "metadata": {"name": "worker"}, "data": {"worker.py": WORKER}})
    for name, workload in WORKLOADS.items():
        if name != STREAM:  # which has its group already
            app.redis.xgroup_create(name, GROUP, "0", mkstream=True)
        app.create(deployment(name, workload))
    wait_for(lambda: rolled_out(app), "the workers", timeout=180, every=1)
    pods = sum(each.replicas for each in WORKLOADS.values())  # which are ready before Python has started
    wait_for(lambda: sum(each["cmd"] == "xreadgroup" for each in app.redis.client_list()) >= pods, "their first reads")


def add_scalers(app: App) -> None:
    for name, workload in WORKLOADS.items():
        scaler = scaler_manifest(scaleTargetRef={"name": name}, **workload.spec)
        scaler["metadata"]["name"], scaler["spec"]["redis"]["streams"] = name, [{"name": name}]
        app.create(scaler)
    wait_for(
        lambda: all(kube.condition(each, "Ready")[0] == "True" for each in kube.items("QueueScaler", app.namespace)),
        "the QueueScalers",
        every=1,
    )


def play(app: App, seconds: float) -> tuple[dict[str, list[str]], dict[str, float]]:
    """Returns the ids that each workload was sent, and its mean number of pods."""

    def send(name: str) -> list[str]:
        ids = []
        for at in WORKLOADS[name].lumps(seconds):
            time.sleep(max(0, started + at - time.monotonic()))
            lump = app.redis.pipeline()  # a transaction, so that one read can take it all
            for _ in range(WORKLOADS[name].lump):
                lump.xadd(name, {"seconds": JOB})
            ids += lump.execute()
        return ids

    started, counts = time.monotonic(), []
    with ThreadPoolExecutor(len(WORKLOADS)) as pool:
        sent = pool.map(send, WORKLOADS)
        while time.monotonic() < started + seconds:
            found = kube.items("Deployment", app.namespace)
            counts.append({each["metadata"]["name"]: each["spec"]["replicas"] for each in found})
            time.sleep(2)
    return dict(zip(WORKLOADS, sent, strict=True)), {name: fmean(each[name] for each in counts) for name in WORKLOADS}


def outcomes(app: App, sent: dict[str, list[str]], pods: dict[str, float], patience: float) -> dict[str, Outcome]:
    """A message that is not done by then counts as late."""

    def waits(name: str) -> list[float]:
        return [float(wait or "inf") for wait in app.redis.hmget(f"{name}:waits", sent[name])]

    end = time.monotonic() + patience
    while time.monotonic() < end and not (rolled_out(app) and all(max(waits(name)) < float("inf") for name in sent)):
        time.sleep(2)
    return {name: Outcome(late_share(workload, waits(name)), pods[name]) for name, workload in WORKLOADS.items()}


def report(app: App, *options: str) -> str:
    return kube.run("kubectl", "queuescaler", "report", "-n", app.namespace, *options).stdout


def follow(app: App, name: str, advice: dict[str, Any]) -> None:
    if advice["spec"]:
        kube.patch("QueueScaler", app.namespace, name, {"spec": advice["spec"]})
    elif advice["reason"] == "Prefetching":
        template = deployment(name, WORKLOADS[name]._replace(count=1))["spec"]["template"]
        kube.patch("Deployment", app.namespace, name, {"spec": {"template": template}})


def on_cluster() -> list[str]:
    with closing(App()) as app, ThreadPoolExecutor(1) as pool:
        installed = pool.submit(release.install)
        set_up(app)
        installed.result()
        release.wait_until_available()
        add_scalers(app)
        played = play(app, BEFORE)
        print(report(app), flush=True)
        rows = json.loads(report(app, "--json"))
        for row in rows:
            if row["advice"]:
                follow(app, row["name"], row["advice"])
        time.sleep(5)  # for the operator to act on the edits
        before = outcomes(app, *played, SETTLING)
        time.sleep(5)  # for Python to start in the last pod
        after = outcomes(app, *play(app, AFTER), 20)
        print(f"After the advice was followed:\n\n{report(app)}")
        problems = [] if rows[-1]["name"] == "emails" else ["the healthy one is not last"]
        for row in rows:
            name = row["name"]
            print(line(name, before[name], after[name]))
            problems += problems_with(name, row["advice"] and row["advice"]["reason"], before[name], after[name])
        if problems:
            print(
                json.dumps(
                    {each["metadata"]["name"]: each["status"] for each in kube.items("QueueScaler", app.namespace)}
                )
            )
        return problems


def simulated(name: str, seed: int, startup: float) -> list[str]:
    def play(seconds: int, then: int) -> Outcome:
        first, since, counts = len(world.waits), world.now, []
        world.feed(Message(since + at) for at in workload.lumps(seconds) for _ in range(workload.lump))
        for _ in range(seconds // 2):
            world.run_until(world.now + 2)
            counts.append(world.decide(world.reading()).replicas)
        advice.append(world.advice)
        if advice[0] and len(advice) == 1:
            world.patch(advice[0].spec)
            world.set(prefetch=1)
        world.run(then)
        return Outcome(late_share(workload, world.waits[first:]), fmean(counts))

    workload, advice = WORKLOADS[name], []
    world = Reviewed(seed, workload.replicas, **workload.spec)
    # Redis and a busy node add a little to each job.
    world.set(job=1.04 * JOB, prefetch=workload.count, startup=startup + workload.slower_start, read_delay=2)
    world.run(4 + 2 * seed)
    world.run_until(world.now + seed / 3)  # so that the samples fall at other moments
    before, after = play(BEFORE, SETTLING), play(AFTER, 20)
    print(f"{line(name, before, after)}    {advice[0].message if advice[0] else ''}")
    return problems_with(name, advice[0] and advice[0].reason, before, after)


def main() -> None:
    if "--simulated" in sys.argv:
        runs = ((name, seed, startup) for name in WORKLOADS for seed, startup in enumerate((3, 5, 10, 15, 20)))
        problems = [problem for run in runs for problem in simulated(*run)]
    else:
        problems = on_cluster()
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
