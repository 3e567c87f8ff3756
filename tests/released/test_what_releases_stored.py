"""Each release wrote its two files here, from two real streams that had fallen behind. Never edit them."""

import json
from datetime import datetime
from pathlib import Path

import pytest
import yaml

from queuescaler.cli.recording import from_line, to_line
from queuescaler.resource.spec import parse_spec
from queuescaler.resource.status import Status
from queuescaler.runtime.reporting import learned_from

pytestmark = pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
HERE = Path(__file__).parent


def part_of(new, old):
    """What `new` has in the places that `old` has."""
    if isinstance(old, dict):
        return {key: part_of(new[key], value) for key, value in old.items()}
    return [part_of(*pair) for pair in zip(new, old, strict=True)] if isinstance(old, list) else new


def test_a_queuescaler_opens_whole_and_what_it_had_learned_is_kept(release):
    stored = yaml.safe_load((HERE / f"{release}.yaml").read_text())

    spec, status = parse_spec(stored["spec"]), Status.model_validate(stored["status"])
    learned = learned_from(status, datetime.fromisoformat(status.last_sample_time))

    assert (spec.drain_time, [stream.name for stream in spec.redis.streams]) == (10, ["emails", "texts"])
    assert part_of(status.model_dump(by_alias=True), stored["status"]) == stored["status"]
    assert (learned.arrival_rate, learned.service_rate) == (status.arrival_rate, status.service_rate)
    assert [each.late for each in learned.last_hour] == [each["late"] for each in stored["status"].get("lastHour", ())]


def test_a_recording_opens_whole(release):
    lines = (HERE / f"{release}.jsonl").read_text().splitlines()

    written = [json.loads(to_line(sample, sample.time)) for sample in map(from_line, lines)]

    stored = list(map(json.loads, lines))
    assert part_of(written, stored) == stored != []
