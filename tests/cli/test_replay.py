import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from matplotlib.image import imread

from queuescaler.cli.inputs import recording
from queuescaler.cli.inputs.manifests import read_manifest
from queuescaler.scaling.sample import Fleet, Held, Problem, Reading, Sample, Share, Unknown
from tests.support.command import queuescaler

FORMAT_1 = Path(__file__).with_name("recording-format-1.jsonl")


def line(step, **changes):
    """200/s arrive, and four pods keep up."""
    sample = {"time": 2 * step, "waiting": 0, "inFlight": 4, "oldestAgeSeconds": None, "arrived": 400 * step + 4}
    return json.dumps(
        sample | {"completed": 400 * step, "busyConsumers": 4, "replicas": 4, "readyReplicas": 4} | changes
    )


def test_each_sample_gives_a_decision(manifest):
    result = queuescaler("replay", "-f", manifest, "-", stdin="\n".join(map(line, range(30))))

    decisions = [json.loads(each) for each in result.stdout.splitlines()]
    assert [each["replicas"] for each in decisions] == [4] * 30
    assert (decisions[-1]["arrivalRate"], decisions[-1]["serviceRate"]) == (200, pytest.approx(50))


def test_running_totals_and_a_summary(manifest):
    stuck = [
        line(step, waiting=400 * step + 1, oldestAgeSeconds=2 * step, inFlight=3, completed=0) for step in range(600)
    ]
    unmeasured = json.dumps({"time": 1202, "replicas": 4, "readyReplicas": 4, "problem": "RedisUnreachable"})

    result = queuescaler("replay", "-f", manifest, "-", stdin="\n".join([*stuck, line(600), unmeasured]))

    *_, before, after, last = (json.loads(each) for each in result.stdout.splitlines())
    assert (before["started"], before["late"], after["started"], last["started"]) == (0, 0, 240_001, None)
    drain_time = read_manifest(manifest, None).spec.drain_time
    assert after["late"] == pytest.approx(240_001 * (1 - drain_time / 1200), abs=1000)
    assert f"Of 240001 messages begun, {after['late']} waited over" in result.stderr


def test_each_streams_reading_is_recorded():
    urgent, bulk = Reading(1, 0, 0.5, 9, 8), Reading(50, 0, 100, 50, 0)
    both = Reading(51, 0, 100, 59, 8, shares=(Share("urgent", "g", urgent), Share("bulk", "g", bulk)))

    assert recording.from_line(recording.to_line(Sample(0, both, Fleet(1, 1)), 0)).queue == both


def test_each_answer_comes_before_the_next_sample_is_sent(manifest):
    command = [sys.executable, "-m", "queuescaler", "replay", "-f", manifest, "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for step in range(3):
            print(line(step), file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["time"] == 2 * step


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (line(2)[:-9], "not one JSON object"),
        ("[1, 2]", "must be an object"),
        ('{"time": 4}', "waiting: required"),
        (line(2, waiting=-1), "waiting: Input should be greater than or equal to 0"),
        (line(2, inFlight="many"), "inFlight: Input should be a valid integer"),
        (line(2, time=float("nan")), "time: Input should be a finite number"),
        (line(2, renewedSeconds=[1]), "one item for each row of held"),
        (line(0), "time goes back"),
        ("[" * 100_000, "recursion"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_line_is_reported_by_its_number(manifest, bad, cause):
    result = queuescaler("replay", "-f", manifest, "-", stdin=f"{line(0)}\n\n{line(1)}\n{bad}\n")

    assert result.exit_code == 2
    assert "line 4: " in result.stderr
    assert cause in result.stderr
    assert len(result.stdout.splitlines()) == 2


def test_a_byte_order_mark_and_crlf_change_nothing(manifest, tmp_path):
    saved = tmp_path / "saved.jsonl"
    saved.write_bytes(b"\xef\xbb\xbf" + FORMAT_1.read_bytes().replace(b"\n", b"\r\n"))

    assert queuescaler("replay", "-f", manifest, saved).stdout == queuescaler("replay", "-f", manifest, FORMAT_1).stdout


def test_a_recording_in_format_1_opens_whole():
    held = (Held("worker-a", 0.25, 1), Held("dead", 900, 2))
    assert list(map(recording.from_line, FORMAT_1.read_text().splitlines())) == [
        Sample(62, Reading(40, 6, 1.8, 900, 854), Fleet(8, 6)),
        Sample(
            64,
            Reading(38, 3, 1.5, 930, 882, lost=7, epoch=2, held=held, estimated=True, overrun=True),
            Fleet(8, 7, 300),
        ),
        Sample(66, Unknown(Problem.REDIS_UNREACHABLE, "Redis did not answer in time."), Fleet(8, 8)),
    ]


def test_what_is_written_is_read_back_the_same():
    for sample in map(recording.from_line, FORMAT_1.read_text().splitlines()):
        assert recording.from_line(recording.to_line(sample, sample.time)) == sample


@pytest.mark.parametrize(
    "queue",
    [
        Reading(0, 7, None, 9, 2, held=(Held("a", 3, 6), Held("b", 600, 1, renewed=0)), buffered=5, buffered_age=31.5),
        Unknown(Problem.GROUP_MISSING, "The stream 'jobs' has no group 'workers'.", entries=12),
    ],
    ids=["buffers and renewals", "entries with no group"],
)
def test_optional_keys_are_read_back_the_same(queue):
    sample = Sample(62, queue, Fleet(2, 2))
    written = recording.to_line(sample, sample.time)

    assert recording.from_line(written) == sample
    assert all(len(row) == 3 for row in json.loads(written).get("held", []))


def test_plot(manifest, tmp_path):
    for name in ("plot.png", "plot.svg"):
        assert queuescaler("replay", "-f", manifest, FORMAT_1, "--plot", tmp_path / name).exit_code == 0

    assert imread(tmp_path / "plot.png").shape[:2] == (600, 900)
    assert all(
        label in (tmp_path / "plot.svg").read_text() for label in ("arrivals per second", "drainTime", "replicas")
    )


def times(result):
    return [json.loads(each)["time"] for each in result.stdout.splitlines()]


@pytest.mark.parametrize("between", ["\n", ""], ids=["on a line of its own", "joined to the next"])
def test_a_line_cut_at_any_place_costs_only_itself(manifest, between):
    odd = Reading(1, 1, 1e-07, 9, -2, held=(Held('é{"time": ', 0.5, 1),), estimated=True)
    whole = recording.to_line(Sample(0, odd, Fleet(2, 2)), 0)
    ends = range(1, len(whole))

    text = "".join(f"{whole[:end]}{between}{line(end)}\n" for end in ends)
    result = queuescaler("replay", "-f", manifest, "-", stdin=text + whole[:30])

    assert (result.exit_code, times(result)) == (0, [2 * end for end in ends])
    assert result.stderr.count("cut short") == len(ends) + 1


def test_a_line_that_lost_only_its_newline_is_kept(manifest):
    result = queuescaler("replay", "-f", manifest, "-", stdin=f"{line(0)}{line(1)}\n")

    assert (times(result), "note:" in result.stderr) == ([0, 2], False)


@pytest.mark.parametrize("bad", [line(1)[9:], line(1).replace(",", "", 1), f"junk{line(1)}", f"{line(1)}junk"])
def test_other_damage_in_the_middle_is_an_error(manifest, bad):
    result = queuescaler("replay", "-f", manifest, "-", stdin=f"{line(0)}\n{bad}\n{line(2)}\n")

    assert (result.exit_code, "line 2: not one JSON object" in result.stderr) == (2, True)


def test_recording_after_a_cut_line_begins_a_new_one(manifest, tmp_path):
    path, sample = tmp_path / "samples.jsonl", recording.from_line(line(0))
    path.write_text(f"{line(0)}\n{line(1)[:40]}")

    for step in (1, 2):
        with recording.recorder(path) as keep:
            keep(replace(sample, time=step))
    result = queuescaler("replay", "-f", manifest, path)

    assert path.read_text().splitlines()[1] == line(1)[:40]
    assert (len(path.read_text().splitlines()), len(times(result))) == (4, 3)
    assert result.stderr.splitlines()[:-1] == ["note: samples, line 2: skipped a sample that was cut short"]
