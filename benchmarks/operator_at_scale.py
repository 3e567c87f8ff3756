"""The operator's reaction time, and its cost at 100 and 1,000 QueueScalers.

Usage, under e2e/cluster/with-cluster: python -m benchmarks.operator_at_scale [MINUTES]
It calls the leader by its pod address, which only local-cluster allows.
"""

import http.client
import json
import os
import random
import ssl
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median, quantiles
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

from e2e.harness import kube, release, replicas
from e2e.harness.app import GROUP, WORKER, App, manifests, scaler_manifest
from tests.support.waiting import wait_for

TRIALS = 20

# Each second, every stream gains 3 entries and a worker takes 3. Half of the streams have 150 waiting throughout.
TICK = """
for n = 0, ARGV[1] - 1 do
  local stream = 'load-' .. n
  if redis.call('EXISTS', stream) == 0 then
    redis.call('XGROUP', 'CREATE', stream, 'workers', 0, 'MKSTREAM')
    for _ = 1, 150 * (n % 2) do redis.call('XADD', stream, '*', 'body', ARGV[2]) end
  end
  for _, held in ipairs(redis.call('XPENDING', stream, 'workers', '-', '+', 9)) do
    redis.call('XACK', stream, 'workers', held[1])
  end
  for _ = 1, 3 do redis.call('XADD', stream, 'MAXLEN', '~', 400, '*', 'body', ARGV[2]) end
  redis.call('XREADGROUP', 'GROUP', 'workers', 'worker', 'COUNT', 3, 'STREAMS', stream, '>')
end
"""


def add_scaler(app, name, target, **spec):
    redis = {"url": "redis://redis", "streams": [{"name": name}], "group": GROUP}
    app.create(scaler_manifest(scaleTargetRef={"name": target}, redis=redis, **spec) | {"metadata": {"name": name}})


def add_deployment(app, name, count):
    """Its pods are never scheduled, and so cost the node nothing."""
    (deployment,) = manifests("demo/worker.yaml")
    spec, labels = deployment["spec"], {"app": name}
    spec |= {"replicas": count, "selector": {"matchLabels": labels}}
    spec["template"]["metadata"]["labels"], spec["template"]["spec"]["schedulerName"] = labels, "none"
    app.create(deployment | {"metadata": {"name": name}})


def add_users_hpa(app, name):
    metric = {"name": "queuescaler-desired-replicas", "selector": {"matchLabels": {"queuescaler.io/name": name}}}
    external = {"metric": metric, "target": {"type": "AverageValue", "averageValue": 1}}
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    spec = {"scaleTargetRef": target, "maxReplicas": 2, "metrics": [{"type": "External", "external": external}]}
    app.create({"kind": "HorizontalPodAutoscaler", "metadata": {"name": name}, "spec": spec})


def reaction(app):
    modes = {"running": (1, "Auto"), "from-zero": (0, "Auto"), "hpa-alone": (1, "Advise")}
    before = {f"{mode}-{trial}": count for mode, (count, _) in modes.items() for trial in range(TRIALS)}
    for name, count in before.items():
        mode = modes[name.rpartition("-")[0]][1]
        app.redis.xgroup_create(name, GROUP, mkstream=True)
        add_deployment(app, name, count)
        known = {"serviceRate": 1, "workers": {"startupTime": "3m"}}  # so that the pods are not overdue meanwhile
        add_scaler(app, name, name, mode=mode, minReplicas=count, maxReplicas=count + 1, **known)
        if mode == "Advise":
            add_users_hpa(app, name)
    wait_for(lambda: ready_count(app) == len(before), "all to be ready", every=2)
    sent, written = {}, {}

    def watch():
        with kube.call("GET", kube.path("Deployment", app.namespace), params={"watch": 1}, stream=True) as events:
            for line in events.iter_lines(chunk_size=None):
                found = json.loads(line)["object"]
                if found["spec"]["replicas"] > before.get(found["metadata"]["name"], 1):
                    written.setdefault(found["metadata"]["name"], time.monotonic())
                if len(written) == len(before):
                    return

    threading.Thread(target=watch, daemon=True).start()
    for name in random.sample(list(before), len(before)):
        time.sleep(random.uniform(0.5, 1.5))
        sent[name] = time.monotonic()
        app.redis.eval("for _ = 1, 500 do redis.call('XADD', KEYS[1], '*', 'n', 1) end", 1, name)
    wait_for(lambda: len(written) == len(before), "every write")
    for mode in modes:
        times = [written[name] - sent[name] for name in before if name.startswith(mode)]
        p95 = quantiles(times, n=20, method="inclusive")[-1]
        print(f"burst to replica write, {mode}: median {median(times):.2f} s, p95 {p95:.2f} s", flush=True)


def ready_count(app):
    return replicas.series(replicas.leader()).count(f'namespace="{app.namespace}",reason="Ready"')


def leader_address():
    return kube.get("Pod", release.NAMESPACE, replicas.leader())["status"]["podIP"]


def exposition():
    with urlopen(f"http://{leader_address()}:8080/metrics") as response:
        return response.read().decode()


def scrape():
    families = text_string_to_metric_families(exposition())
    return {f"{sample.name}{sample.labels or ''}": sample.value for family in families for sample in family.samples}


def answer_times(app, count, seconds):
    context = ssl._create_unverified_context()
    context.load_cert_chain(*(f"{os.environ['CLUSTER_PKI']}/front-proxy-client.{kind}" for kind in ("crt", "key")))
    times, end = [], time.monotonic() + seconds
    with closing(http.client.HTTPSConnection(leader_address(), replicas.HTTPS_PORT, context=context)) as connection:
        while time.monotonic() < end:
            path = app.metric_path().replace("emails", f"load-{random.randrange(count)}")
            began = time.perf_counter()
            connection.request("GET", path, headers=replicas.AS_ADMIN)
            response = connection.getresponse()
            assert response.read()
            assert response.status == 200
            times.append(1000 * (time.perf_counter() - began))
            time.sleep(random.expovariate(20))
    return times[1:]


def cost(app, count, minutes):
    leader = replicas.leader()
    first, began, times, memory = scrape(), time.monotonic(), [], []
    for _ in range(minutes):
        for delay in (15, 45):  # as Prometheus would, while the answers are timed
            threading.Timer(delay, exposition).start()
        times += answer_times(app, count, 60)
        last = scrape()
        memory.append(round(last["process_resident_memory_bytes"] / 2**20))
        print(f"  {len(memory)} min: {memory[-1]} MiB", file=sys.stderr, flush=True)
    seconds = time.monotonic() - began
    assert replicas.leader() == leader, "the figures would be of two processes"
    rise = {name: value - first.get(name, 0) for name, value in last.items()}
    punctual = (
        rise["queuescaler_sample_lateness_seconds_bucket{'le': '1.0'}"]
        / rise["queuescaler_sample_lateness_seconds_count"]
    )
    print(
        f"{count} QueueScalers for {minutes} min: {rise['process_cpu_seconds_total'] / seconds:.2f} cores; MiB {memory}"
    )
    print(
        f"  {rise['queuescaler_sample_lateness_seconds_count'] / seconds:.0f} samples/s, {punctual:.2%} under 1 s late"
    )
    p99 = quantiles(times, n=100)[-1]
    print(f"  {len(times)} external metrics: median {median(times):.1f} ms, p99 {p99:.1f}, longest {max(times):.0f}")
    for name, calls in rise.items():
        if "api_requests" in name and calls:
            print(f"  {calls / seconds:.3f}/s {name.partition('total')[2]}", flush=True)


def under_load(app, minutes):
    app.start_workers()
    stop, streams = threading.Event(), 1000

    def tick():
        while not stop.wait(1 - time.monotonic() % 1):
            app.redis.eval(TICK, 0, streams, "x" * 100)

    app.redis.config_set("appendonly", "no")
    app.redis.eval(TICK, 0, streams, "x" * 100)
    threading.Thread(target=tick, daemon=True).start()
    for first, count, duration in ((0, 100, 2), (100, 1000, minutes)):
        with ThreadPoolExecutor(4) as pool:
            spec = {"mode": "Advise", "serviceRate": 10, "drainTime": "10m"}
            list(
                pool.map(
                    lambda number, spec=spec: add_scaler(app, f"load-{number}", WORKER, **spec), range(first, count)
                )
            )
        wait_for(lambda count=count: ready_count(app) == count, "all to be ready", timeout=900, every=10)
        cost(app, count, duration)
    stop.set()


def main(minutes=20):
    release.ensure_installed()
    replicas.wait_for_both()
    with closing(App()) as app:
        app.start_redis()
        reaction(app)
    wait_for(lambda: not kube.get("Namespace", None, app.namespace), "the namespace to go", timeout=600)
    with closing(App()) as app:
        app.start_redis()
        under_load(app, int(minutes))


if __name__ == "__main__":
    main(*sys.argv[1:])
