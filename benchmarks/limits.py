"""The real operator at its limits, as a new leader finds them, beside one idle pattern. Linux only.

Usage: python -m benchmarks.limits [SECONDS] [CASE ...]
Redis is real, and the libraries fill it. The API server is a stand-in.
A case runs for that long, and until there have been two samples for each QueueScaler that is served.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

import rq
from aiohttp import ClientSession, web
from celery import Celery

from benchmarks.many_deployments import peak_mebibytes
from queuescaler.kube.client import resources as kinds
from queuescaler.kube.install.installation import Installation
from tests.libraries.with_bullmq.library import HERE, prepare
from tests.support.api_over_http import ApiOverHttp, _discovery
from tests.support.api_stand_in import ApiStandIn
from tests.support.redis_server import RedisServer, free_port
from tests.support.streams import add, create, take

SCRAPE_EVERY = 15  # seconds


class Api(ApiOverHttp):
    """It takes writes too. Its watches stay silent, since only the operator changes anything."""

    def __init__(self):
        super().__init__(None, 0)
        self.store, self.reasons = ApiStandIn(), {}
        role = kinds.CLUSTERROLES.path(name=Installation("queuescaler", "queuescaler").cluster_role)
        self.store.put(unquote(role), {"apiVersion": kinds.CLUSTERROLES.api_version, "kind": "ClusterRole"})

    @property
    def served(self):
        return sum(reason != "TooManyQueueScalers" for reason in self.reasons.values())

    def add(self, name, redis, queues):
        """Its status has an hour of history for each queue."""
        stamps = [f"{datetime.now(UTC) - timedelta(minutes=age):%FT%TZ}" for age in (55, 45, 35, 25, 15, 5, 0)]
        hour = [{"since": since, "started": 1000, "late": 3} for since in stamps[:-1]]
        pressure = {"state": "ok", "retryAfterSeconds": 0, "expectedWaitSeconds": 0.0}
        figures = {"waiting": 0, "inFlight": 0, "onTimePercent": 99.7, "lastHour": hour, "pressure": pressure}
        streams = [{"name": queue, "group": "", **figures} for queue in queues] if len(queues) > 1 else None
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
        spec = {"scaleTargetRef": target, "redis": redis, "drainTime": "1m", "maxReplicas": 1}
        status = figures | {"lastSampleTime": stamps[-1], "streams": streams}
        self.store.put(kinds.QUEUESCALERS.path("shop", name), {"spec": spec, "status": status})
        ready = {"replicas": 1, "readyReplicas": 1}
        self.store.put(kinds.DEPLOYMENTS.path("shop", name), {"spec": {"replicas": 1}, "status": ready})

    async def _answer(self, request):
        path, query = request.path, request.query
        if query.get("watch") or _discovery(path):
            return await super()._answer(request)
        if path.endswith("/pods"):
            return web.json_response({"metadata": {}, "items": []})
        listing = request.method == "GET" and path.rpartition("/")[2] == kinds.resource_in(path)
        verb = "list" if listing else "apply" if "apply" in request.content_type else request.method.lower()
        body = json.loads(await request.read() or "null")
        code, answer = self.store._answer(verb, path, body)
        if listing:
            first, items = int(query.get("continue") or 0), answer["items"]
            end = first + int(query.get("limit", len(items)))
            answer["items"], answer["metadata"]["continue"] = items[first:end], str(end) if end < len(items) else ""
        elif path.endswith("/status"):
            verdicts = {each["type"]: each["reason"] for each in body["status"]["conditions"]}
            refused = verdicts["Scaling"].startswith("TooMany")
            if self.reasons.get(path) != "RedisUnreachable":  # which must not be forgotten
                self.reasons[path] = verdicts["Scaling" if refused else "Measuring"]
        return web.json_response(answer, status=code)


def names(queues):
    return [f"queue-{number}" for number in range(queues)]


def library(kind, queues, **options):
    return {kind: {"queues": [{"name": name} for name in names(queues)], **options}}, names(queues)


def bullmq(server, queues, jobs):
    prepare()
    code = f"await queue.addBulk(Array({jobs}).fill({{name: 'job', data: {{}}}}));"
    lines = (json.dumps({"code": code, "name": name, "prefix": "bull", "port": server.port}) for name in names(queues))
    subprocess.run(
        ["node", HERE / "driver.js", "bullmq6"], input="\n".join(lines), text=True, check=True, stdout=subprocess.PIPE
    )
    return library("bullmq", queues)


def with_rq(server, queues, jobs):
    for name in names(queues):
        rq.Queue(name, connection=server.client).enqueue_many([rq.Queue.prepare_data("os.getpid")] * jobs)
    return library("rq", queues)


def celery(server, queues, prefetched):
    with Celery(broker=server.url, set_as_current=False) as app:
        for number in range(prefetched + 10 * queues):
            app.send_task("job", queue=f"queue-{number % queues}")
        channel = app.connection_for_read().default_channel
        for number in range(prefetched):
            channel.basic_get(f"queue-{number % queues}")
        channel.qos.restore_at_shutdown = False
    return library("celery", queues)


def pending(server, streams, entries):
    for name in names(streams):
        create(server.client, name)
        add(server.client, entries, name)
        for number in range(entries):
            take(server.client, 1, f"worker-{number}", name)
    return {"streams": [{"name": name} for name in names(streams)], "group": "workers"}, names(streams)


def pattern(server, streams, other_keys):
    server.client.execute_command("DEBUG", "POPULATE", other_keys)
    for number in range(streams):
        server.client.xgroup_create(f"orders:{number}", "workers", "0", mkstream=True)
    return {"streams": [{"pattern": "orders:*"}], "group": "workers"}, []


# How many QueueScalers there are, and how to fill the queues. They all read the same ones, to keep Redis small.
CASES = {
    "one-pattern": (1, pattern, 1, 200_000),
    "patterns": (20, pattern, 1, 200_000),
    "bullmq-wide": (1000, bullmq, 32, 0),
    "bullmq-deep": (1000, bullmq, 3, 5000),
    "rq-wide": (1000, with_rq, 32, 500),
    "rq-deep": (1000, with_rq, 3, 1000),
    "celery-wide": (1000, celery, 32, 4096),
    "celery-deep": (1000, celery, 3, 4096),
    "pending": (1000, pending, 3, 1000),
    "matches": (1000, pattern, 1000, 200_000),
}


def redis_seconds(server):
    used = server.client.info("cpu")
    return used["used_cpu_sys"] + used["used_cpu_user"]


def figure(text, name):
    return float(re.search(rf"^{name} (.*)", text, re.MULTILINE)[1])


async def measure(case, seconds, server, kubeconfig):
    (scalers, fill, *sizes), api, port = CASES[case], Api(), free_port()
    redis, queues = fill(server, *sizes)
    for number in range(scalers):
        own = {"streams": [*redis["streams"], {"pattern": f"{number}:*"}]} if fill is pattern else {}
        api.add(f"worker-{number:04}", redis | own | {"url": server.url}, queues)
    command = "-m", "queuescaler", "operator", "--host=127.0.0.1", f"--http-port={port}", "--no-external-metrics"
    # On a shared machine, it is the operator that must go short of CPU, and not Redis.
    async with api.serving(kubeconfig), ClientSession() as session:
        environment = os.environ | {"KUBECONFIG": str(kubeconfig)}
        operator = await asyncio.create_subprocess_exec(
            "nice", "-n19", sys.executable, *command, env=environment, stderr=subprocess.DEVNULL
        )
        try:
            while not api.reasons:
                assert operator.returncode is None
                await asyncio.sleep(0.1)
            began, before = time.monotonic(), redis_seconds(server)
            samples = 0
            while time.monotonic() - began < seconds or len(api.reasons) < scalers or samples < 2 * api.served:
                await asyncio.sleep(SCRAPE_EVERY)
                text = await (await session.get(f"http://127.0.0.1:{port}/metrics")).text()
                samples = figure(text, "queuescaler_sample_lateness_seconds_count")
            share = (redis_seconds(server) - before) / (time.monotonic() - began)
            print(
                f"{case}: peak {peak_mebibytes(operator.pid):.0f} MiB, {text.count(chr(10) + 'queuescaler_')} series, "
                f"{samples:.0f} samples in {figure(text, 'process_cpu_seconds_total'):.0f} s of CPU, "
                f"{share:.1%} of Redis's core, {dict(Counter(api.reasons.values()))}",
                flush=True,
            )
        finally:
            operator.kill()
            await operator.wait()


def main(seconds=30, *cases):
    for case in cases or CASES:
        with TemporaryDirectory() as directory, RedisServer("enable-debug-command yes") as server:
            asyncio.run(measure(case, int(seconds), server, Path(directory, "kubeconfig")))


if __name__ == "__main__":
    main(*sys.argv[1:])
