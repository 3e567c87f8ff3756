"""A user's namespace: Redis, workers, load, and the design's QueueScaler."""

import json
import os
import socket
import subprocess
import sys
from string import Template

import redis
import yaml

from e2e.harness import kube, release
from e2e.harness.release import ROOT
from tests.support.waiting import wait_for

NODE_PORTS = range(30380, 30396)  # as in kind.yaml
WORKER, SCALER, STREAM, GROUP = "email-worker", "emails", "emails", "workers"
PLAIN_WORKER = "e2e/plain_worker.py"  # on redis-py alone
HPA = f"queuescaler-{SCALER}"
JOB = 0.2  # seconds, so a pod does 5 a second
NEVER_SCHEDULED = {"schedulingGates": [{"name": "example.com/never"}]}  # for pods that cost next to nothing


def manifests(name, **values):
    return list(yaml.safe_load_all(Template((ROOT / name).read_text()).substitute(os.environ, **values)))


def scaler_manifest(**spec):
    (manifest,) = manifests("deploy/examples/minimal.yaml")
    manifest["spec"] |= spec
    return manifest


class App:
    def __init__(self):
        self.namespace = kube.create("Namespace", None, {"metadata": {"generateName": "test-"}})["metadata"]["name"]
        self.target_kind = "Deployment"
        self._load = None

    def close(self):
        self.stop_load()
        kube.delete("Service", self.namespace, "redis")  # frees its node port at once
        kube.delete("Namespace", None, self.namespace)

    def create(self, manifest):
        return kube.create(manifest["kind"], self.namespace, manifest)

    def start_redis(self):
        for port in NODE_PORTS:
            deployment, service = manifests("demo/redis.yaml", NODE_PORT=port)
            if kube.call("POST", kube.path("Service", self.namespace), json=service).ok:
                break
        deployment["spec"]["template"]["spec"]["containers"][0]["command"] += ["--dbfilename", self.namespace]
        self.create(deployment)
        self._redis_address = os.environ["NODE_ADDRESS"], port
        self.url = f"redis://{os.environ['NODE_ADDRESS']}:{port}"
        self.redis = redis.Redis.from_url(self.url, decode_responses=True, socket_connect_timeout=2)
        wait_for(self.redis_answers, "Redis")
        try:
            self.redis.xgroup_create(STREAM, GROUP, "0", mkstream=True)
        except redis.ResponseError as error:
            if "BUSYGROUP" not in str(error):  # workers that were waiting for Redis may be first
                raise

    def redis_answers(self):
        """Ours, that is: for a moment, a node port can still lead to the test that had it before."""
        self.redis.connection_pool.disconnect()
        try:
            return self.redis.config_get("dbfilename") == {"dbfilename": self.namespace}
        except redis.RedisError:
            return False

    def redis_takes_connections(self):
        """Those that are open are left as they are."""
        try:
            socket.create_connection(self._redis_address, timeout=5).close()
        except OSError:
            return False
        return True

    def start_workers(self, replicas=1, **options):
        self.create_workers(replicas, **options)
        wait_for(lambda: self.target()["status"].get("readyReplicas", 0) == replicas, "the workers")

    def create_workers(self, replicas=1, kind="Deployment", code="demo/worker.py", **pod):
        if not kube.get("ConfigMap", self.namespace, "worker"):
            files = {"worker.py": (ROOT / code).read_text()}
            self.create({"kind": "ConfigMap", "metadata": {"name": "worker"}, "data": files})
        (workers,) = manifests("demo/worker.yaml")
        workers["kind"] = self.target_kind = kind
        workers["spec"]["replicas"] = replicas
        workers["spec"]["template"]["spec"] |= pod
        self.create(workers)

    def limit(self, hard):
        self.create({"kind": "ResourceQuota", "metadata": {"name": "limits"}, "spec": {"hard": hard}})
        wait_for(lambda: kube.get("ResourceQuota", self.namespace, "limits")["status"].get("used"), "the quota")

    def apply_scaler(self, **spec):
        self.create(scaler_manifest(**spec))

    def edit_scaler(self, **spec):
        return kube.patch("QueueScaler", self.namespace, SCALER, {"spec": spec})

    def start_load(self, rate):
        command = [sys.executable, "-m", "demo.load", self.url, STREAM, str(JOB), f"{rate}:1800"]
        self._load = subprocess.Popen(command, cwd=ROOT)

    def stop_load(self):
        if self._load:
            self._load.kill()
            self._load.wait()

    def send(self, count, seconds=JOB):
        batch = self.redis.pipeline()
        for _ in range(count):
            batch.xadd(STREAM, {"seconds": seconds})
        return batch.execute()

    def done_count(self):
        return self.redis.llen(f"{STREAM}:done")

    def done(self):
        return [json.loads(note) for note in self.redis.lrange(f"{STREAM}:done", 0, -1)]

    def finish(self):
        """Stops the load, and checks that every message is processed."""
        self.stop_load()
        wait_for(lambda: self.done_count() >= self.redis.xlen(STREAM), "every message to be processed", timeout=300)
        assert {note["id"] for note in self.done()} == {entry_id for entry_id, _ in self.redis.xrange(STREAM)}

    def target(self):
        return kube.get(self.target_kind, self.namespace, WORKER)

    def replicas(self):
        return self.target()["spec"]["replicas"]

    def scaler(self):
        return kube.get("QueueScaler", self.namespace, SCALER)

    def status(self):
        return self.scaler().get("status", {})

    def hpa(self):
        return kube.get("HorizontalPodAutoscaler", self.namespace, HPA)

    def events(self, reason):
        return [event["message"] for event in kube.items("Event", self.namespace, fieldSelector=f"reason={reason}")]

    def metric_path(self, name="queuescaler-desired-replicas"):
        return f"{release.METRICS}/namespaces/{self.namespace}/{name}?labelSelector=queuescaler.io/name={SCALER}"

    def metric(self, name="queuescaler-desired-replicas"):
        response = kube.call("GET", self.metric_path(name))
        return response.json()["items"][0]["value"] if response.ok else None

    def wait_for_condition(self, kind, status, reason=None):
        def holds():
            found = kube.condition(self.scaler(), kind)
            return found == (status, reason or found[1])

        wait_for(holds, f"{kind}={status} {reason or ''}")

    def wait_for_replicas(self, *counts):
        wait_for(lambda: self.replicas() in counts, f"replicas to be one of {counts}")

    def wait_until_settled(self, *counts, messages=400, at_most=None):
        """Until that many messages in a row are processed with the replicas among `counts`.

        On the way, they may go no higher than `at_most`, which is one above `counts` unless given.
        """
        since, at_most = self.done_count(), at_most or max(counts) + 1

        def settled():
            nonlocal since
            replicas = self.replicas()
            assert replicas <= at_most, f"overshot to {replicas} on the way to {counts}"
            if replicas not in counts:
                since = self.done_count()
            return self.done_count() - since >= messages

        wait_for(settled, f"replicas to settle among {counts}", timeout=400, every=1)

    def explain(self):
        return kube.run("kubectl", "queuescaler", "explain", SCALER, "-n", self.namespace).stdout

    def describe(self):
        events = sorted(kube.items("Event", self.namespace), key=lambda event: event.get("lastTimestamp") or "")
        lines = [
            f"{event.get('lastTimestamp')} {event['reason']}: {event.get('message')}"
            for event in events
            if event["involvedObject"]["kind"] in ("QueueScaler", "HorizontalPodAutoscaler")
            or event["type"] != "Normal"
        ]
        return "\n".join([*lines, yaml.safe_dump((self.scaler() or {}).get("status"))])
