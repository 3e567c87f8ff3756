"""Handlers as people write them, and signals."""

import asyncio
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import pytest

from queuescaler.backpressure import Retries
from tests.backpressure.conftest import DEAD, pending, working
from tests.support.local_run import default_signals
from tests.support.streams import add
from tests.support.waiting import eventually, wait_for


async def test_plain_functions_run_once_each_side_by_side_in_threads(server, redis):
    all_there, done = threading.Barrier(50, timeout=60), []
    add(server.client, 50)

    def handle(message):
        all_there.wait()
        done.append(message.id)

    async with working(redis, handle, concurrency=50):
        await eventually(lambda: len(done) == 50, "all of them")

    assert (len(set(done)), pending(server.client), server.client.exists(DEAD)) == (50, 0, 0)


async def test_a_lambda_before_a_coroutine_function_is_awaited(server, redis):
    done = asyncio.Queue()
    (sent,) = add(server.client, 1)

    async with working(redis, lambda message: done.put(message.id)):
        assert await asyncio.wait_for(done.get(), 60) == sent


async def fails_in_a_task_group(message):
    async def child():
        raise ValueError

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(child())


async def cancels_itself(message):
    asyncio.current_task().cancel()
    await asyncio.sleep(1)


@pytest.mark.parametrize("handler", [fails_in_a_task_group, cancels_itself])
async def test_a_cancellation_within_a_handler_is_an_ordinary_failure(server, redis, handler):
    add(server.client, 1)

    async with working(redis, handler, retries=Retries(attempts=2, first_delay=0.01)):
        ((_, letter),) = await eventually(lambda: server.client.xrange(DEAD), "the dead letter")

    assert letter[b"_attempts"] == b"2"


def wait_for_renewals(client, stream="jobs"):
    """Blocks until the only pending entry has been renewed twice."""
    idles = []

    def renewed():
        idles.extend(row["time_since_delivered"] for row in client.xpending_range(stream, "workers", "-", "+", 1))
        return sum(later < earlier for earlier, later in pairwise(idles)) >= 2

    wait_for(renewed, "the renewals", timeout=60, every=0.01)


async def test_a_handler_that_blocks_the_loop_keeps_its_message(server, redis):
    done = []
    add(server.client, 1)

    async def handle(message):
        wait_for_renewals(server.client)
        done.append(message.attempt)

    async with working(redis, handle, claim_after=1, retries=Retries(attempts=1)):
        await eventually(lambda: done or server.client.exists(DEAD), "its end")

    assert done == [1]


@pytest.mark.parametrize("kind", ["async", "plain"])
async def test_a_timeout_is_a_failure(server, redis, kind):
    released = threading.Event()
    add(server.client, 1)

    async def hang(message):
        await asyncio.sleep(3600)

    handler = hang if kind == "async" else lambda message: released.wait()
    async with working(redis, handler, timeout=0.05, retries=Retries(attempts=2, first_delay=0.01)):
        ((_, letter),) = await eventually(lambda: server.client.xrange(DEAD), "the dead letter")
    released.set()

    assert letter[b"_error"] == b"TimeoutError('the handler took over 0.05s')"


@contextmanager
def at_work(server, *arguments):
    add(server.client, 1)
    command = [sys.executable, Path(__file__).with_name("signalled_worker.py"), server.url, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=default_signals) as process:
        try:
            assert process.stdout.readline() == "began\n"
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("handler", "number"), [("awaits", signal.SIGINT), ("blocks_the_loop", signal.SIGTERM), ("plain", signal.SIGTERM)]
)
def test_another_signal_ends_a_hung_handler_and_gives_its_message_back(server, handler, number):
    def signal_until_it_says_so():
        process.send_signal(number)
        return [row["consumer"] for row in server.client.xpending_range("jobs", "workers", "-", "+", 1)] == [
            b"#returned"
        ]

    with at_work(server, handler) as process:
        wait_for(signal_until_it_says_so, "the message to be given back", every=0.3)
        process.wait(60)

    (row,) = server.client.xpending_range("jobs", "workers", "-", "+", 1)
    assert row["times_delivered"] == 0
    assert row["time_since_delivered"] >= 30_000, "so that it is claimed at once"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_one_signal_is_a_clean_stop_and_the_former_handlers_are_put_back(server, number):
    with at_work(server, "quick") as process:
        process.send_signal(number)

        assert (process.communicate(timeout=60)[0], process.returncode) == ("restored\n", 0)


def test_sigterm_reaches_uvicorn_too(server):
    with at_work(server, "quick", "uvicorn") as process:
        process.terminate()

        assert process.communicate(timeout=60)[0] == "restored\nthe host has stopped\n"
