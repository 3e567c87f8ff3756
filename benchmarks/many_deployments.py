"""The operator's peak memory while it lists and watches many Deployments, beside its peak with none. Linux only.

Usage: python -m benchmarks.many_deployments [COUNT]
The operator is the real one. The API server is a stand-in that serves only lists and watches.
"""

import asyncio
import json
import os
import re
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.api_over_http import ApiOverHttp
from tests.support.waiting import eventually

VARIABLES = 40


def deployment(number):
    """With what makes real ones large: variables, the last applied copy, and managed fields."""
    name = f"service-{number}"
    variables = [{"name": f"SETTING_{each}", "value": f"{name}-value-{each}"} for each in range(VARIABLES)]
    container = {"name": "main", "image": f"example.com/{name}:1.2.3", "env": variables}
    spec = {"replicas": 2, "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}}
    fields = {f'k:{{"name":"{each["name"]}"}}': {".": {}, "f:name": {}, "f:value": {}} for each in variables}
    metadata = {
        "namespace": f"team-{number % 200}",
        "name": name,
        "uid": f"{number:036}",
        "resourceVersion": "1",
        "generation": 1,
        "creationTimestamp": "2027-01-01T00:00:00Z",
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(spec)},
        "managedFields": [{"manager": "kubectl", "fieldsV1": fields}],
    }
    return {"metadata": metadata, "spec": spec, "status": {"replicas": 2, "readyReplicas": 2}}


async def measure(count, kubeconfig):
    command = sys.executable, "-m", "queuescaler", "operator", "--host=127.0.0.1", "--http-port=0", "--https-port=0"
    async with ApiOverHttp(deployment, count).serving(kubeconfig) as server:
        began, environment = time.monotonic(), os.environ | {"KUBECONFIG": str(kubeconfig)}
        operator = await asyncio.create_subprocess_exec(*command, env=environment, stderr=asyncio.subprocess.DEVNULL)
        try:
            await eventually(lambda: server.watchers, "both lists to be done", timeout=600)
            seconds, (first,) = time.monotonic() - began, server.watchers
            await eventually(lambda: first not in server.watchers, "the first watch to be renewed")
            print(f"{count} Deployments: watching after {seconds:.0f} s, peak {peak_mebibytes(operator.pid):.0f} MiB")
        finally:
            operator.kill()
            await operator.wait()


def peak_mebibytes(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def main(count=20_000):
    print(f"Each is {len(json.dumps(deployment(0))) / 1024:.1f} KiB of JSON")
    with TemporaryDirectory() as directory:
        for each in (0, int(count)):
            asyncio.run(measure(each, Path(directory, "kubeconfig")))


if __name__ == "__main__":
    main(*sys.argv[1:])
