"""The schedules give the floor that KEDA's cron trigger would."""

from datetime import UTC, datetime, timedelta

import pytest
from cronsim import CronSim

from queuescaler.resource.spec import parse_spec
from queuescaler.runtime.schedules import Schedules
from tests.keda.inputs import ADDRESS, convert, scaled_object, trigger


def with_cron(start, end, **metadata):
    metadata = {"start": start, "end": end, "timezone": "UTC", "desiredReplicas": "5"} | metadata
    return convert(scaled_object(trigger(address=ADDRESS), {"type": "cron", "metadata": metadata}))


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("0 8 * * *", "30 17 * * *"),
        ("0 22 * * *", "0 6 * * *"),
        ("0 6 * * mon", "0 20 * * fri"),
        ("30 * * * *", "45 * * * *"),
        ("0 18 * * 1-5", "0 8 * * 1-5"),
        ("0 8 * * 1-5", "0 18 * * *"),
        ("0 8 * * *", "0 18 * * 1-5"),
        ("0 8,14 * * *", "0 12,20 * * *"),
        ("0 0 1 * *", "0 0 3 * *"),
    ],
)
def test_the_floor_is_on_whenever_keda_is_active(start, end):
    schedules = Schedules(parse_spec(with_cron(start, end)[0]["spec"]).schedules)

    for step in range(400):
        now = datetime(2027, 2, 24, 0, 0, 30, tzinfo=UTC) + step * timedelta(minutes=37)
        active = next(CronSim(end, now)) <= next(CronSim(start, now))  # KEDA's own test
        assert schedules.floor(now) == (5 if active else 0), now


def test_kedas_own_syntax_is_translated():
    assert with_cron("0 8 ? * */2", "0 9 ? * */2")[0]["spec"]["schedules"][0]["cron"] == "0 8 * * 0-6/2"


@pytest.mark.parametrize(
    ("start", "end", "metadata", "reason"),
    [
        ("0 0 28 * *", "0 0 1 * *", {}, "differ in length"),
        ("0 0 1 11 *", "0 0 31 12 *", {}, "168h"),
        ("0 0 30 2 *", "0 1 * * *", {}, "ever fires"),
        ("@daily", "0 1 * * *", {}, "five-field"),
        ("0 1 * * *", "0 2 * * *", {"timezone": "Mars/Olympus"}, "IANA"),
    ],
)
def test_one_that_cannot_be_expressed_costs_only_itself(start, end, metadata, reason):
    manifest, notes = with_cron(start, end, **metadata)

    assert "schedules" not in manifest["spec"]
    assert "to do: triggers[1] (cron) is dropped" in notes
    assert reason in notes
