"""`make demo-local`: the demo with `queuescaler run`, on a throwaway Redis. Arguments are passed to `run`."""

import asyncio
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from urllib.request import ProxyHandler, build_opener

from demo.show import GROUP, STREAM, Phase, Workers, play

DRAIN_TIME = 15  # as in local.yaml
LOAD = [Phase(3, 9), Phase(40, 24), Phase(3, 24)]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def start(stack: ExitStack, command: list[str], ready: str, **environment: str) -> None:
    process = stack.enter_context(
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment)
    )
    stack.callback(process.communicate)
    stack.callback(process.send_signal, signal.SIGTERM)
    assert process.stdout
    if not any(ready in line for line in process.stdout):
        sys.exit(f"{command[0]} did not start")


async def look(port: int) -> Workers:
    with await asyncio.to_thread(build_opener(ProxyHandler({})).open, f"http://127.0.0.1:{port}/metrics") as response:
        text = response.read().decode()
    values = {name: float(value) for name, value in re.findall(r"^queuescaler_(\w+)\{.*\} (\S+)", text, re.MULTILINE)}
    reason = re.findall(r'queuescaler_reason\{.*reason="(\w+)"', text)[0]
    return Workers(int(values["ready_replicas"]), int(values["desired_replicas"]), values.get("service_rate"), reason)


def main() -> None:
    redis_port, port = free_port(), free_port()
    url = f"redis://127.0.0.1:{redis_port}"
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        redis = ["redis-server", "--bind", "127.0.0.1", "--port", str(redis_port), "--save", "", "--dir", directory]
        start(stack, redis, "Ready to accept")
        worker = [sys.executable, "demo/worker.py", url, STREAM, GROUP]
        scaler = ["queuescaler", "run", "-f", "demo/local.yaml", f"--port={port}", *sys.argv[1:], "--", *worker]
        start(stack, scaler, "  Learning", QUEUESCALER_REDIS_URL=url)
        asyncio.run(play(url, LOAD, DRAIN_TIME, partial(look, port)))


if __name__ == "__main__":
    main()
