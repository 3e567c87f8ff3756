"""Untidy streams, through `queuescaler inspect --json`."""

import json
import re
from pathlib import Path

import pytest

from tests.support.command import queuescaler

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(any_server, case):
    client, expected = any_server.client, case["expect"]
    needed = tuple(map(int, case.get("min_version", "7").split(".")))
    if tuple(map(int, client.info()["redis_version"].split("."))) < needed:
        pytest.skip("this server lacks the case's commands")
    now = client.time()[0] * 1000
    for command in case["commands"]:
        client.execute_command(
            *(re.sub(r"\{now-(\d+)\}", lambda age: str(now - int(age[1])), part) for part in command)
        )

    result = queuescaler("inspect", any_server.url, "jobs", "workers", "--json")

    reading = json.loads(result.stdout)
    if "condition" in expected:
        assert (result.exit_code, reading["problem"]) == (1, expected["condition"])
        return
    assert (reading["waiting"], reading["inFlight"]) == (expected["waiting"], expected["in_flight"])
    assert (result.exit_code, reading["estimated"]) == (0, False)
    age = expected["oldest_waiting_age_seconds"]
    if age is None:
        assert reading["oldestAgeSeconds"] is None
    else:
        assert age <= reading["oldestAgeSeconds"] <= age + client.time()[0] + 1 - now / 1000
