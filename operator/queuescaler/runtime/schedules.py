"""Floors on the replica count that come and go with the clock."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from queuescaler.resource.spec import Schedule

NEVER = datetime.max.replace(tzinfo=UTC)


def problems_with(schedules: Sequence[Schedule]) -> list[str]:
    """What a schema can't see, such as the 30th of February."""
    return [
        f"schedules[{number}] is ignored: {problem}"
        for number, schedule in enumerate(schedules)
        if (problem := _problem_with(schedule))
    ]


def _problem_with(schedule: Schedule) -> str | None:
    try:
        CronSim(schedule.cron, datetime.now(ZoneInfo(schedule.time_zone)))
    except CronSimError as error:
        return f"its cron never fires ({error})"
    except (LookupError, ValueError, OSError):
        return "its timeZone is not known"
    return None


class Schedules:
    def __init__(self, schedules: Sequence[Schedule]) -> None:
        self._starts: dict[Schedule, datetime | None] = {each: None for each in schedules if not _problem_with(each)}

    def floor(self, now: datetime) -> int:
        """A duration is elapsed time, also across a change of the clocks."""
        floor = 0
        for schedule, start in self._starts.items():
            earliest = now.astimezone(UTC) - timedelta(seconds=schedule.duration)
            if start is None or start <= earliest:
                start = self._starts[schedule] = _first_after(schedule, earliest)
            if start <= now:
                floor = max(floor, schedule.min_replicas)
        return floor


def _first_after(schedule: Schedule, moment: datetime) -> datetime:
    # In an hour that comes twice, the next start by the wall clock may already be past.
    starts = (
        start.astimezone(UTC) for start in CronSim(schedule.cron, moment.astimezone(ZoneInfo(schedule.time_zone)))
    )
    return next((start for start in starts if start > moment), NEVER)
