"""Real processes whose output nobody reads."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import pytest
import requests

from tests.support.kubeconfig import kubeconfig_to_nowhere
from tests.support.local_run import write_manifest
from tests.support.redis_server import free_port
from tests.support.streams import add, create
from tests.support.waiting import wait_for


@contextmanager
def pipe(state):
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as reader, os.fdopen(writing, "wb") as writer:
        if state == "closed":
            reader.close()
        else:
            os.set_blocking(writing, False)
            with suppress(BlockingIOError):
                while True:
                    os.write(writing, b"\n" * 512)
            os.set_blocking(writing, state != "full and non-blocking")
        yield reader, writer


@contextmanager
def python(*arguments, **options):
    with subprocess.Popen([sys.executable, *arguments], **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def start(server, tmp_path):
    create(server.client)
    manifest = write_manifest(tmp_path, serviceRate=1, maxReplicas=3)
    where = {"cwd": tmp_path, "env": os.environ | {"QUEUESCALER_REDIS_URL": server.url}}
    with ExitStack() as stack:
        yield lambda command, *arguments, **streams: stack.enter_context(
            python("-m", "queuescaler", command, "-f", manifest, *arguments, **where, **streams)
        )


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


@pytest.mark.parametrize("state", ["full", "closed"])
@pytest.mark.slow
def test_run_scales_serves_and_stops_whatever_becomes_of_its_output(start, server, tmp_path, state):
    def workers():
        return len(set(lines(tmp_path / "names")))

    port, crashing = free_port(), ("sh", "-c", "echo $POD_NAME >>names")  # so that there is something to log
    with pipe(state) as (_, writer), requests.Session() as session:
        process = start("run", f"--port={port}", "--", *crashing, stdout=writer, stderr=writer)
        wait_for(workers, "the first worker", timeout=30, every=0.05)
        add(server.client, 1000)
        wait_for(lambda: workers() >= 3, "more workers", timeout=30, every=0.05)

        session.trust_env = False
        assert session.get(f"http://127.0.0.1:{port}/metrics", timeout=30).ok
        process.terminate()
        assert process.wait(30) == 0


def test_watch_records_and_stops_with_a_full_pipe_and_counts_what_was_not_read(start, tmp_path):
    with pipe("full") as (_, writer):
        process = start("watch", "--record=samples", stdout=writer, stderr=subprocess.PIPE, text=True)
        wait_for(lambda: len(lines(tmp_path / "samples")) >= 2, "two samples", timeout=30, every=0.05)
        process.terminate()

        assert process.wait(30) == 0
    assert process.stderr.read().endswith(f"did not take them: {1 + len(lines(tmp_path / 'samples'))}\n")


@pytest.mark.slow
def test_the_operator_answers_and_stops_with_its_log_in_a_full_pipe(tmp_path):
    port, environment = free_port(), os.environ | {"KUBECONFIG": kubeconfig_to_nowhere(tmp_path)}
    command = "-m", "queuescaler", "operator", "--host=127.0.0.1", f"--http-port={port}", "--no-external-metrics"

    def has_failed_to_list():  # which it logs
        with suppress(requests.ConnectionError):
            return "queuescaler_watches_failing 4" in requests.get(f"http://127.0.0.1:{port}/metrics", timeout=30).text

    with pipe("full") as (_, writer), python(*command, env=environment, stderr=writer) as process:
        wait_for(has_failed_to_list, "its first failures")
        process.terminate()

        assert process.wait(30) == 0


def test_a_recording_into_a_full_pipe_stops_nothing(start):
    with pipe("full") as (_, writer):
        process = start("watch", "--record=/dev/stderr", stdout=subprocess.PIPE, stderr=writer)
        assert all(process.stdout.readline() for _ in range(2))
        process.terminate()

        assert process.wait(30) == 0


def test_watch_ends_quietly_when_its_reader_has_gone(start):
    process = start("watch", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.readline()
    process.stdout.close()

    assert (process.wait(30), process.stderr.read()) == (0, b"")


def test_run_says_that_its_reader_has_gone(start):
    with pipe("closed") as (_, writer):
        process = start("run", "--port=0", "--", "sleep", "600", stdout=writer, stderr=subprocess.PIPE)
        first = process.stderr.readline()
        process.terminate()

        assert process.wait(30) == 0
    assert first.endswith(b"Can't write to standard output: Broken pipe. Its lines are dropped.\n")


FLOOD = """
import logging, sys
from queuescaler.cli.common import log_to_stderr, run_until_signalled
from queuescaler.cli.output.nonblocking import unblocked_stdio

async def flood():
    for _ in range(3000):
        logging.warning("x" * 1000)
    print("done")
    sys.stdin.read()

log_to_stderr()
with unblocked_stdio():
    run_until_signalled(flood())
"""


@pytest.mark.parametrize("state", ["full", "full and non-blocking"])
def test_a_reader_that_comes_back_is_told_how_many_lines_it_missed(state):
    with (
        pipe(state) as (reader, writer),
        python("-c", FLOOD, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=writer) as process,
    ):
        writer.close()
        assert process.stdout.readline() == b"done\n"
        received = 0
        for line in reader:
            if note := re.search(rb"dropped because standard error did not take them: (\d+)", line):
                break
            received += line.endswith(b" " + b"x" * 1000 + b"\n")

    assert received + int(note[1]) == 3000
