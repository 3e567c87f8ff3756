"""The time and the peak memory of `queuescaler backtest`, on a day of traffic in a real Redis.

python -m benchmarks.backtest [MESSAGES ...]
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random

from tests.support.redis_server import RedisServer

DAY_MINUTES = 1440
FILL = """
local times = {}
for n = 1, ARGV[2] do times[n] = math.random(0, 59999) end
table.sort(times)
for _, ms in ipairs(times) do redis.call('XADD', KEYS[1], string.format('%.0f-*', ARGV[1] + ms), 'body', ARGV[3]) end
"""


def fill(client, messages):
    """At random moments. The rate at noon is four times that at midnight."""
    weights = [1 - 0.6 * math.cos(2 * math.pi * minute / DAY_MINUTES) for minute in range(DAY_MINUTES)]
    random, counts = Random(1), Counter()
    for done in range(0, messages, 100_000):
        counts.update(random.choices(range(DAY_MINUTES), weights, k=min(100_000, messages - done)))
    start = round(1000 * (time.time() - 60 * DAY_MINUTES))
    for minute in range(DAY_MINUTES):
        client.eval(FILL, 1, "jobs", start + 60_000 * minute, counts[minute], "x" * 20)


def write_manifests(path, url):
    redis = {"url": url, "streams": [{"name": "jobs"}], "group": "workers"}
    ours = {"scaleTargetRef": {"name": "worker"}, "redis": redis, "drainTime": "60s", "maxReplicas": 500}
    trigger = {"type": "redis-streams", "metadata": {"stream": "jobs", "consumerGroup": "workers", "lagCount": "50"}}
    items = [
        {"apiVersion": "queuescaler.io/v1alpha1", "kind": "QueueScaler", "metadata": {"name": "jobs"}, "spec": ours},
        {"kind": "ScaledObject", "spec": {"minReplicaCount": 1, "maxReplicaCount": 500, "triggers": [trigger]}},
    ]
    path.write_text(json.dumps({"items": items}))


def redis_cpu_seconds(client):
    info = client.info("cpu")
    return info["used_cpu_sys"] + info["used_cpu_user"]


def measure(messages):
    with RedisServer() as server, tempfile.TemporaryDirectory() as directory:
        fill(server.client, messages)
        manifests = Path(directory, "manifests.json")
        write_manifests(manifests, server.url)
        command = [sys.executable, "-m", "queuescaler", "backtest", "-f", manifests, "--against", manifests]
        command += ["--job-duration", "1s", "--startup-time", "15s", "--plot", Path(directory, "plot.png")]
        redis_before, began = redis_cpu_seconds(server.client), time.monotonic()
        process = subprocess.Popen(command, env=os.environ | {"QUEUESCALER_REDIS_URL": server.url})
        _, status, usage = os.wait4(process.pid, 0)
        seconds, redis_seconds = time.monotonic() - began, redis_cpu_seconds(server.client) - redis_before
    if status:
        sys.exit("The backtest failed.")
    mebibytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return f"| {messages:,} | {seconds:.1f} | {cpu_seconds:.1f} | {mebibytes:.0f} | {redis_seconds:.1f} |"


if __name__ == "__main__":
    rows = [measure(int(messages)) for messages in sys.argv[1:] or (1_000_000, 10_000_000)]
    print("\n| Messages | Seconds | CPU seconds | Peak MiB | Redis's CPU seconds |\n| --- | --- | --- | --- | --- |")
    print("\n".join(rows))
