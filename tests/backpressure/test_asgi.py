"""demo/api.py behind real uvicorn, with the signal from a real `queuescaler run`."""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import limits
import pytest
import requests
from limits.aio.storage import MemoryStorage

from queuescaler.backpressure.asgi import LocalWindow, RateLimit
from tests.support.local_run import running
from tests.support.redis_server import free_port
from tests.support.streams import add, create
from tests.support.waiting import wait_for

NOBODY = f"http://127.0.0.1:{free_port()}"


@contextmanager
def serving(server, pressure_url=NOBODY, limit="1000/second"):
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        command = [
            sys.executable,
            "-m",
            "uvicorn",
            "demo.api:app",
            "--fd",
            str(listener.fileno()),
            "--log-level",
            "error",
        ]
        environment = os.environ | {"REDIS_URL": server.url, "PRESSURE_URL": pressure_url, "RATE_LIMIT": limit}
        options = {"env": environment, "pass_fds": [listener.fileno()], "cwd": Path(__file__).parents[2]}
        stack.callback(stack.enter_context(subprocess.Popen(command, **options)).terminate)
        session = stack.enter_context(requests.Session())
        session.trust_env = False
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        yield lambda method="POST", path="/emails?to=a", **options: session.request(
            method, url + path, timeout=60, **options
        )


def test_a_full_stream_gives_503_with_retry_after_and_a_missing_operator_does_not(server):
    with serving(server) as call:
        answers = [call() for _ in range(12)]

    assert [answer.status_code for answer in answers] == [202] * 10 + [503] * 2
    assert 1 <= int(answers[-1].headers["Retry-After"]) <= 60


def test_one_client_over_its_share_gets_429_and_no_one_else_does(server):
    with serving(server, limit="3/hour") as call:
        answers = [call() for _ in range(4)]
        other_client, reading = call(headers={"X-Forwarded-For": "192.0.2.1"}), call("GET", "/docs")

    assert [answer.status_code for answer in (*answers, other_client, reading)] == [202, 202, 202, 429, 202, 200]
    assert 3000 < int(answers[-1].headers["Retry-After"]) <= 3600


@pytest.mark.slow
def test_the_pressure_signal_sheds_before_the_handler_runs(server, tmp_path):
    create(server.client)
    add(server.client, 1000)

    with (
        running(tmp_path, server, "sleep", "600", serviceRate=1, maxReplicas=1) as run,
        serving(server, f"{run.url}/pressure/default/jobs") as call,
    ):
        answer = wait_for(lambda: [each for each in [call(path="/emails")] if each.status_code != 422], "shedding")[0]

    assert (answer.status_code, int(answer.headers["Retry-After"]) >= 60) == (503, True)


async def accept(scope, receive, send):
    await send({"status": 202})


async def post(app, client):
    events = asyncio.Queue()
    await app({"type": "http", "method": "POST", "client": (client, 1)}, None, events.put)
    return events.get_nowait()


async def test_a_request_is_the_same_work_however_many_clients_there_are():
    async def lines_run(clients):
        app, events, before = RateLimit(accept, "100/hour"), [], sys.gettrace()
        for client in range(clients):
            await post(app, client)

        def trace(frame, event, argument):
            events.append(event)
            return trace

        sys.settrace(trace)
        try:
            await post(app, 0)
        finally:
            sys.settrace(before)
        assert asyncio.all_tasks() == {asyncio.current_task()}, "no work is left for the background"
        return events.count("line")

    assert await lines_run(10) == await lines_run(600)


async def test_the_window_moves_and_refused_requests_do_not_count():
    window = LocalWindow(limits.parse("2/minute"), iter([0, 40, 50, 59, 60, 70, 100]).__next__)

    assert [await window.hit("a") for _ in range(7)] == [None, None, 10, 1, None, 30, None]


async def test_only_the_clients_of_the_last_window_are_remembered():
    now = 0
    window = LocalWindow(limits.parse("100/minute"), lambda: now)
    for now in range(1000):
        await window.hit("steady")
        await window.hit(f"once-{now}")

    assert len(window) == 1 + 60


async def test_a_limit_of_zero_refuses_everyone():
    assert (await post(RateLimit(accept, "0/minute"), "a"))["status"] == 429


async def test_a_storage_shares_the_count():
    storage = MemoryStorage()
    first, second = (RateLimit(accept, "1/hour", storage=storage) for _ in range(2))

    accepted, refused = await post(first, "a"), await post(second, "a")

    assert (accepted["status"], refused["status"]) == (202, 429)
    assert 3000 < int(dict(refused["headers"])[b"retry-after"]) <= 3600
