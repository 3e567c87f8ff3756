import json
import re

import pytest

from queuescaler.backtest.sources.recording import read_recording
from queuescaler.cli.inputs.recording import from_line, to_line
from queuescaler.scaling.settings import Settings
from queuescaler.simulation.autoscalers.queue_scaler import QueueScaler
from queuescaler.simulation.behaviour import Behaviour
from queuescaler.simulation.scenario import Scenario, play
from queuescaler.simulation.traffic import Traffic

PODS = {"replicas": 2, "readyReplicas": 2}


def line(time, arrived=None, **keys):
    counts = {"waiting": 0, "inFlight": 0, "arrived": arrived, "completed": arrived}
    return json.dumps({"time": time} | PODS | ({"problem": "RedisUnreachable"} if arrived is None else counts) | keys)


@pytest.fixture
def recording(tmp_path):
    def write(lines):
        (tmp_path / "recording.jsonl").write_text("\n".join(lines) + "\n")
        return tmp_path / "recording.jsonl"

    return write


def test_a_short_outage_is_bridged_and_unknown_time_is_left_out():
    lines = [line(0, 100), line(2, 110), line(4), line(6, 130)]  # the counter runs on through a failure
    lines += [line(8, 9000, epoch=1), line(10, 9010, epoch=1)]  # another stream
    lines += [line(5000, 99_000, epoch=1), line(5002, 99_010, epoch=1)]  # the recorder was stopped
    lines += [line(5004, 0, epoch=1), line(5006, 10, epoch=1)]  # the counter went back

    history = read_recording(map(from_line, lines), seconds=1000)

    times = [time for time, _ in history.messages()]
    assert (len(times), times) == (60, sorted(times))
    assert 10 < history.seconds < 12
    assert 5004 < history.source_time(history.seconds) < 5006
    assert re.search("3 gaps.*1h23m", history.source.warnings[0])


def test_the_span_is_the_end_of_the_recording_with_the_pods_that_it_had_then():
    lines = [line(time, 5 * time, readyReplicas=1 + (time > 20), replicas=2) for time in range(0, 101, 2)]

    history = read_recording(map(from_line, lines), seconds=20)

    assert (history.count, history.source.replicas) == (pytest.approx(100, abs=10), 2)


@pytest.mark.parametrize("slots", [1, 4])
def test_the_workers_are_learned_and_the_recorded_run_comes_out_again(backtest, recording, slots):
    lines, traffic = [], Traffic(rate=((0, 2), (150, 2), (151, 8), (400, 8)))
    scenario = Scenario(settings=Settings(30, 50), behaviour=Behaviour(job=2, slots=slots, startup=10), traffic=traffic)
    paid = []

    def record(sample, _):
        if sample.time <= 404:
            lines.append(to_line(sample, sample.time))
            paid.append(2 * len(sample.fleet.pods))

    play(scenario, QueueScaler(on_decision=record))

    result = backtest("--recording", recording(lines), "--json", workers={})

    job, at_once, startup = re.search(r"takes ([\d.]+)s.*runs (\d+) job.*starts in (\d+)s", result.notes).groups()
    assert (float(job), int(at_once), int(startup)) == (pytest.approx(2, rel=0.1), slots, pytest.approx(10, abs=2))
    assert result.json["results"][0]["podHours"] == pytest.approx(sum(paid) / 3600, rel=0.15)


def test_consumers_that_appear_are_no_measure_of_a_start(backtest, recording):
    lines = [line(2 * n, 10 * n, replicas=1 + n, readyReplicas=1 + n) for n in range(9)]

    result = backtest("--recording", recording(lines), workers={"jobDuration": "1s"})

    assert result.exit_code == 2
    assert "Give --startup-time" in result.stderr


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([line(0), line(2)], "No message arrives"),
        ([line(0, 5), line(2, 5)], "No message arrives"),
        ([line(2, 5), line(0, 6)], "line 2: time goes back"),
        ([line(0, 5), "time,arrived"], "line 2: not one JSON object"),
        ([line(0, 5), line(2, 2**60)], "leaps"),
    ],
)
def test_a_recording_that_cannot_be_played(backtest, recording, lines, message):
    result = backtest("--recording", recording(lines))

    assert result.exit_code == 2
    assert message in result.stderr
