"""Jobs that are cut short by scale-downs on a real cluster, with and without waitForIdle."""

import json
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, nullcontext
from random import Random
from typing import NamedTuple

from celery import Celery

from e2e.harness import kube, release
from e2e.harness.app import PLAIN_WORKER, STREAM, WORKER, App
from e2e.test_celery import packages

GRACE, SHORT, LONG, LONG_SHARE = 5, 0.5, 60, 0.02
LOADS, PHASE = (
    (5.0, 0.6),
    45,
)  # jobs a second (twice that for Celery's pods of two slots), and the seconds for which each lasts
REMOVALS, MOST_SECONDS = 30, 1800


class Case(NamedTuple):
    name: str
    kind: str = "Deployment"
    wait_for_idle: bool = True
    direct: bool = False


CASES = {
    "pod": Case("pod names"),
    "random": Case("random names"),
    "celery": Case("Celery"),
    "statefulset": Case("StatefulSet", "StatefulSet"),
}
CASES |= {f"{name}-direct": case._replace(direct=True) for name, case in CASES.items()}
CASES["baseline"] = Case("random names", wait_for_idle=False)


def run(case: Case) -> str:
    with closing(App()) as app:
        celery, removals = start(app, case), {}
        threading.Thread(target=watch_removals, args=(app, removals), daemon=True).start()
        chance, began, due, sent = Random(case.name), time.monotonic(), 0.0, 0
        with Celery(broker=app.url, set_as_current=False) if celery else nullcontext() as producer:
            while len(removals) < REMOVALS and (now := time.monotonic() - began) < MOST_SECONDS:
                due += chance.expovariate(LOADS[int(now / PHASE) % 2] * (1 + celery))
                time.sleep(max(0, due - now))
                seconds, sent = LONG if chance.random() < LONG_SHARE else SHORT, sent + 1
                producer.send_task("job", (seconds, time.time())) if producer else app.send(1, seconds)
        removed = len(removals)
        wait_until_quiet(app, sent)
        done = Counter(note["by"] for note in app.done())
        begun = Counter(json.loads(note)["by"] for note in app.redis.lrange(f"{STREAM}:begun", 0, -1))
        return "\n  ".join(
            [
                f"{case}: {removed} pods removed under load in {now:.0f}s, {(begun - done).total()} of {begun.total()} "
                f"jobs cut short, {sent - begun.total()} not begun, {kube.condition(app.scaler(), 'Scaling')[1]}",
                *(how for how in removals.values() if case.wait_for_idle and how.endswith(f" {GRACE}s")),
                *(f"{pod} began {begun[pod]} and finished {done[pod]}" for pod in begun - done),
            ]
        )


def watch_removals(app: App, removals: dict[str, str]) -> None:
    """Of pods that had a node, with what tells why a job was cut short."""
    path = kube.path("Pod", app.namespace)
    while kube.get("Namespace", None, app.namespace):  # a busy API server ends a watch
        for line in kube.call("GET", path, params={"watch": 1}, stream=True, timeout=None).iter_lines(chunk_size=None):
            pod = json.loads(line)["object"]
            if grace := (metadata := pod["metadata"]).get("deletionGracePeriodSeconds"):
                made, phase = metadata["creationTimestamp"], pod["status"]["phase"]
                how = f"{metadata['name']} was made at {made}, and {phase} at {time.strftime('%T')}, with {grace}s"
                removals.setdefault(metadata["uid"], how)  # a StatefulSet uses its names again


def wait_until_quiet(app: App, sent: int) -> None:
    """A job that was cut short never ends, and Celery can hold one back for an hour."""
    done, since = 0, time.monotonic()
    while done < sent and time.monotonic() < since + 1.5 * LONG:
        time.sleep(1)
        if app.done_count() > done:
            done, since = app.done_count(), time.monotonic()


def start(app: App, case: Case) -> bool:
    if case.direct:
        app.limit({"count/horizontalpodautoscalers.autoscaling": "0"})
    app.start_redis()
    app.redis.mset({"habit": case.name, **({"packages.zip": packages()} if case.name == "Celery" else {})})
    code = "e2e/celery_worker.py" if case.name == "Celery" else PLAIN_WORKER
    app.start_workers(2, kind=case.kind, code=code, terminationGracePeriodSeconds=GRACE)
    queues = {"celery": {"queues": [{"name": "celery"}]}} if case.name == "Celery" else None
    app.apply_scaler(
        scaleTargetRef={"kind": case.kind, "name": WORKER},
        drainTime="30s",
        maxReplicas=8,
        onTimeTarget=0,
        scaleDown={"delay": "0s", "waitForIdle": case.wait_for_idle},
        **({"redis": {"url": "redis://redis:6379"} | queues} if queues else {}),
    )
    return bool(queues)


if __name__ == "__main__":
    release.ensure_installed()
    with ThreadPoolExecutor(len(CASES)) as pool:
        cases = [CASES[name] for name in sys.argv[1:]] or CASES.values()
        for result in as_completed(pool.submit(run, case) for case in cases):
            print(result.result(), flush=True)
