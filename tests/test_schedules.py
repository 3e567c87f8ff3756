from datetime import UTC, datetime, timedelta

import pytest

from queuescaler.resource.spec import Schedule
from queuescaler.runtime.schedules import Schedules, problems_with


def schedule(cron, duration="1h", least=5):
    return Schedule.model_validate(
        {"cron": cron, "timeZone": "Europe/Paris", "duration": duration, "minReplicas": least}
    )


def raised_minutes(schedules, start, hours):
    """The first and last minute, in UTC, of each stretch with a floor."""
    floors, begin = Schedules(schedules), datetime.fromisoformat(start).replace(tzinfo=UTC)
    minutes = {now for step in range(60 * hours) if floors.floor(now := begin + timedelta(minutes=step))}
    edges = [now for now in sorted(minutes) if {now - timedelta(minutes=1), now + timedelta(minutes=1)} - minutes]
    return [now.strftime("%d %H:%M") for now in edges]


def test_local_time_is_kept_across_a_daylight_saving_change():
    assert raised_minutes([schedule("0 8 * * *")], "2027-03-27", 48) == ["27 07:00", "27 07:59", "28 06:00", "28 06:59"]


def test_a_start_in_the_hour_that_is_skipped_comes_right_after_it():
    assert raised_minutes([schedule("30 2 * * *")], "2027-03-28", 12) == ["28 01:00", "28 01:59"]


def test_a_start_in_the_hour_that_comes_twice_comes_once():
    assert raised_minutes([schedule("30 2 * * *", "10m")], "2027-10-31", 12) == ["31 00:30", "31 00:39"]


def test_a_duration_is_elapsed_time():
    assert raised_minutes([schedule("0 1 * * *", "3h")], "2027-10-30T12:00", 24) == ["30 23:00", "31 01:59"]


def test_the_highest_floor_wins_also_when_the_operator_starts_in_the_middle():
    floors = Schedules([schedule("0 8 * * MON-FRI", "8h", 3), schedule("0 9 * * *", "1h", 7)])

    assert [floors.floor(datetime(2027, 1, 4, hour, 30, tzinfo=UTC)) for hour in (8, 9, 15)] == [7, 3, 0]


@pytest.mark.parametrize("cron", ["0 0 30 2 *", "0 17-9 * * *"])
def test_one_that_never_fires_is_named_and_does_not_spoil_the_others(cron):
    schedules = [schedule("* * * * *"), schedule(cron, least=9)]

    assert [problem[:23] for problem in problems_with(schedules)] == ["schedules[1] is ignored"]
    assert Schedules(schedules).floor(datetime.now(UTC)) == 5
