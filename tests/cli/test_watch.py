import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

from tests.support.command import queuescaler
from tests.support.local_run import default_signals
from tests.support.streams import add, create, take


@contextmanager
def watching(*arguments, **environment):
    command = [sys.executable, "-m", "queuescaler", "watch", *arguments]
    options = {"text": True, "env": os.environ | environment, "preexec_fn": default_signals}
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        try:
            assert process.stdout.readline().startswith("TIME")
            yield process.stdout
        finally:
            process.send_signal(signal.SIGINT)
            process.stdout.read()
    assert process.returncode == 0


def test_watch_shows_readings_and_appends_a_recording_that_replays(server, manifest, tmp_path):
    create(server.client, "emails")
    add(server.client, 9, "emails")
    for consumer in "ab":
        take(server.client, 1, consumer, "emails")
    record = tmp_path / "samples.jsonl"

    for _ in range(2):
        with watching("-f", manifest, "--record", record, QUEUESCALER_REDIS_URL=server.url) as rows:
            _, waiting, in_flight, *_, workers, desired, on_time, _ = rows.readline().split()
        assert (waiting, in_flight, workers, desired, on_time) == ("7", "2", "2", "2", "?")

    samples = [json.loads(line) for line in record.read_text().splitlines()]
    assert len(samples) >= 2
    assert {(sample["waiting"], sample["busyConsumers"]) for sample in samples} == {(7, 2)}
    assert len(queuescaler("replay", "-f", manifest, record).stdout.splitlines()) == len(samples)


def test_a_secret_is_looked_for_in_the_environment(manifest):
    with watching("-f", manifest.with_name("scale-to-zero.yaml")) as rows:
        assert "SecretMissing: With no cluster, set QUEUESCALER_SECRET_REDIS_PASSWORD" in rows.readline()
