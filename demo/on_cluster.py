"""`make demo`: what a user would type, on the cluster that e2e/cluster/with-cluster provides."""

import asyncio
import json
import os
import subprocess
from pathlib import Path
from string import Template

from demo.show import Phase, Workers, play

NODE_PORT = 30380
DRAIN_TIME = 60  # as in the manifest
LOAD = [Phase(3, 24), Phase(40, 66), Phase(3, 66)]


def run(*command: str, stdin: str | None = None) -> str:
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def apply(path: str) -> None:
    run(
        "kubectl",
        "apply",
        "-f",
        "-",
        stdin=Template(Path(path).read_text()).substitute(os.environ, NODE_PORT=NODE_PORT),
    )


def set_up() -> None:
    repository, tag = os.environ["IMAGE"].split(":")
    print("       Installing the chart", flush=True)
    image = f"--set=image.repository={repository},image.tag={tag}"
    run(
        "helm",
        "upgrade",
        "--install",
        "queuescaler",
        "charts/queuescaler",
        "-nqueuescaler",
        "--create-namespace",
        image,
    )
    print("       Starting Redis and one worker", flush=True)
    code = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "worker"}}
    run(
        "kubectl",
        "apply",
        "-f",
        "-",
        stdin=json.dumps(code | {"data": {"worker.py": Path("demo/worker.py").read_text()}}),
    )
    apply("demo/redis.yaml")
    apply("demo/worker.yaml")
    print("       Applying deploy/examples/minimal.yaml", flush=True)
    apply("deploy/examples/minimal.yaml")
    run("kubectl", "wait", "--for=condition=Ready", "queuescaler/emails", "--timeout=3m")


async def look() -> Workers:
    both = await asyncio.to_thread(run, "kubectl", "get", "queuescaler/emails", "deployment/email-worker", "-ojson")
    scaler, deployment = (found["status"] for found in json.loads(both)["items"])
    return Workers(
        deployment.get("readyReplicas", 0), scaler["desiredReplicas"], scaler.get("serviceRate"), scaler["reason"]
    )


if __name__ == "__main__":
    set_up()
    asyncio.run(play(f"redis://{os.environ['NODE_ADDRESS']}:{NODE_PORT}", LOAD, DRAIN_TIME, look))
    print("\n" + run("kubectl", "get", "queuescaler"))
