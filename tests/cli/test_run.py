import json
import signal
import socket
import sys
from pathlib import Path

import pytest

from tests.support.command import queuescaler
from tests.support.local_run import running
from tests.support.streams import create
from tests.support.waiting import wait_for

WORKER = Path(__file__).parents[2] / "demo/worker.py"


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def logged(directory):
    return [json.loads(line)["message"] for line in lines(directory / "log")]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
@pytest.mark.slow
def test_the_signal_that_ends_it_is_named(server, tmp_path, number):
    with running(tmp_path, server, "sleep", "600") as run:
        run.process.send_signal(number)

        assert run.process.wait(30) == 0
    assert logged(tmp_path) == [f"Stopping on {number.name}"]


def test_under_nohup_a_hangup_changes_nothing(server, tmp_path):
    create(server.client)
    with running(tmp_path, server, "sleep", "600", program=("nohup", sys.executable, "-m", "queuescaler")) as run:
        run.process.send_signal(signal.SIGHUP)

        server.client.xadd("jobs", {"n": 1})
        series = 'queuescaler_waiting_messages{name="jobs",namespace="default"} 1'
        wait_for(lambda: series in run.get("/metrics").text, "a new sample", every=0.1)

    assert lines(tmp_path / "log")[-1].endswith('"Stopping on SIGTERM"}')


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_it_leaves_no_process_behind_not_even_a_child_that_ignores_sigterm(server, tmp_path, number):
    script = "trap '' TERM; sleep 600 & echo $! >>pids; echo $$ >>pids; wait"
    with running(tmp_path, server, "sh", "-c", script, grace="1s", minReplicas=2) as run:
        wait_for(lambda: len(lines(tmp_path / "pids")) == 4, "two workers and their children", every=0.05)

        run.process.send_signal(number)

        assert run.process.wait() == 0
    wait_for(lambda: not any(map(is_alive, lines(tmp_path / "pids"))), "all four to be gone", timeout=30)


def test_a_workers_children_are_left_to_it_until_it_has_ended(server, tmp_path):
    script = "sleep 600 & child=$!; trap 'sleep 0.2; kill -USR1 $child; wait $child; echo $? >status; exit' TERM"
    with running(tmp_path, server, "sh", "-c", f"{script}; echo >ready; wait") as run:
        wait_for(lambda: lines(tmp_path / "ready"), "the worker", every=0.05)

        run.process.terminate()

        assert run.process.wait() == 0
    assert lines(tmp_path / "status") == [str(128 + signal.SIGUSR1)]


def test_a_worker_that_crashes_is_started_again_with_backoff(server, tmp_path):
    with running(tmp_path, server, "sh", "-c", "exit 3"):
        wait_for(lambda: len(lines(tmp_path / "log")) >= 2, "two crashes", every=0.05)

    first, second = (json.loads(line)["message"] for line in lines(tmp_path / "log")[:2])
    assert first.endswith("ended with status 3; starting it again in 1s")
    assert second.endswith("again in 2s")


def test_it_serves_metrics_and_pressure_on_loopback(server, tmp_path):
    with running(tmp_path, server, "sleep", "600") as run:
        assert run.get("/pressure/default/jobs").status_code == 503, "the stream is not there to be measured"
        create(server.client)
        wait_for(lambda: run.get("/pressure/default/jobs").ok, "an answer", every=0.1)

        expected = {"state": "ok", "retryAfterSeconds": 0, "expectedWaitSeconds": 0, "desiredReplicas": 1}
        assert run.get("/pressure/default/jobs").json() == expected
        assert run.get("/pressure/default/other").status_code == 404
        assert 'queuescaler_waiting_messages{name="jobs",namespace="default"} 0.0' in run.get("/metrics").text
        assert run.url.startswith("http://127.0.0.1:")


@pytest.mark.realtime(seconds=80)
def test_idle_workers_are_stopped_first_and_a_long_job_finishes_once(server, tmp_path):
    def ready():
        return int(float(run.get("/metrics").text.rpartition("queuescaler_ready_replicas{")[2].split()[1]))

    create(server.client)
    command = sys.executable, WORKER, server.url, "jobs", "workers"
    spec = {"drainTime": "10s", "workers": {"jobDuration": "1s"}, "scaleDown": {"delay": "1s"}, "maxReplicas": 3}
    for seconds in (*[1] * 30, 65):
        server.client.xadd("jobs", {"seconds": seconds})

    with running(tmp_path, server, *command, grace="1s", **spec) as run:
        wait_for(lambda: server.client.xinfo_groups("jobs")[0]["consumers"] == 3, "three workers to have read")
        wait_for(lambda: server.client.llen("jobs:done") == 30, "the short jobs")
        wait_for(lambda: ready() == 1, "the idle workers to stop")
        (long_job,) = server.client.xpending_range("jobs", "workers", "-", "+", 9)
        assert is_alive(long_job["consumer"].decode().rpartition("#")[2])
        wait_for(lambda: server.client.llen("jobs:done") == 31, "the long job")

    assert long_job["times_delivered"] == 1


def test_a_full_disk_ends_the_recording_and_nothing_else(server, tmp_path):
    create(server.client)
    with running(tmp_path, server, "sleep", "600", options=["--record=/dev/full"]) as run:
        for waiting in (1, 2):
            server.client.xadd("jobs", {"n": waiting})
            series = f'queuescaler_waiting_messages{{name="jobs",namespace="default"}} {waiting}'
            wait_for(lambda series=series: series in run.get("/metrics").text, "a new sample", every=0.1)

    assert logged(tmp_path) == ["/dev/full: No space left on device. The recording ends here.", "Stopping on SIGTERM"]
    assert run.process.returncode == 0


def test_a_port_that_is_taken_is_named(manifest):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = queuescaler("run", "-f", manifest, f"--port={port}", "--", "true")

    assert (result.exit_code, f"can't listen on port {port}" in result.stderr) == (2, True)


def test_a_command_that_does_not_exist_is_named(manifest):
    result = queuescaler("run", "-f", manifest, "--", "no-such-worker")

    assert (result.exit_code, "'no-such-worker' is not a program" in result.stderr) == (2, True)
