"""`queuescaler run` as a real process, on the stream "jobs"."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import requests


def default_signals():
    """For `preexec_fn`. The tests themselves may run under nohup or in the background, where these are ignored."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def write_manifest(directory, **spec):
    redis = {"urlFrom": {"name": "redis", "key": "url"}, "streams": [{"name": "jobs"}], "group": "workers"}
    spec = {
        "scaleTargetRef": {"name": "x"},
        "redis": redis,
        "drainTime": "60s",
        "maxReplicas": 5,
        "interval": "1s",
    } | spec
    manifest = {
        "apiVersion": "queuescaler.io/v1alpha1",
        "kind": "QueueScaler",
        "metadata": {"name": "jobs"},
        "spec": spec,
    }
    (directory / "scaler.yaml").write_text(json.dumps(manifest))
    return directory / "scaler.yaml"


@contextmanager
def running(
    directory, server, *command, program=(sys.executable, "-m", "queuescaler"), grace="30s", options=(), **spec
):
    write_manifest(directory, **spec)
    arguments = [
        *program,
        "run",
        "-f",
        "scaler.yaml",
        "--port=0",
        f"--grace-period={grace}",
        "--json-logs",
        *options,
        "--",
        *command,
    ]
    where = {"cwd": directory, "env": os.environ | {"QUEUESCALER_REDIS_URL": server.url}, "text": True}
    with (
        (directory / "log").open("w") as log,
        subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=log, preexec_fn=default_signals, **where) as process,
        requests.Session() as session,
    ):
        session.trust_env = False
        try:
            url = re.search(r"http://[\d.:]+", process.stdout.readline())[0]
            yield SimpleNamespace(process=process, url=url, get=lambda path: session.get(url + path, timeout=30))
        finally:
            process.terminate()
