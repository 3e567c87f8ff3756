"""The floors and the cap: minReplicas, maxReplicas, fallbackReplicas, and the schedules that cron triggers become."""

import re
from bisect import bisect_left
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise, takewhile
from typing import Any

from cronsim import CronSim, CronSimError
from pydantic import ValidationError

from queuescaler.keda.inputs.objects import ScaledObjectSpec, Trigger
from queuescaler.keda.notes import NotConvertibleError, Notes, causes
from queuescaler.resource.durations import show
from queuescaler.resource.spec import Schedule

MAX_SCHEDULES = 16
_CRON_KEYS = ("start", "end", "timezone", "desiredReplicas")

MONDAY = datetime(2024, 1, 1, tzinfo=UTC)  # in UTC, so that lengths are by the wall clock
WEEK = timedelta(weeks=1)
LEAP_CYCLES = timedelta(days=8 * 366)
MAX_TIMES = 3 * 7 * 24 * 60  # three weeks of every minute

Windows = dict[datetime, timedelta]  # the length of each, by its beginning


def replica_fields(spec: ScaledObjectSpec, triggers: dict[str, Trigger], notes: Notes) -> dict[str, Any]:
    lowest = spec.min_replica_count
    if spec.idle_replica_count is not None and spec.idle_replica_count < lowest:
        lowest = spec.idle_replica_count
        notes.dropped(
            "minReplicaCount", f"There is one floor, idle or not, so minReplicas is the idleReplicaCount of {lowest}."
        )
    elif spec.idle_replica_count is not None:
        notes.dropped("idleReplicaCount", "It is not below minReplicaCount.")
    if "max_replica_count" not in spec.model_fields_set:
        notes.changed(f"maxReplicas is {spec.max_replica_count}, KEDA's default.")
    fields: dict[str, Any] = {"minReplicas": lowest, "maxReplicas": spec.max_replica_count}
    fields |= _fallback(spec, lowest, notes)
    if schedules := _schedules(spec, triggers, notes):
        fields["schedules"] = schedules
    return fields


def _fallback(spec: ScaledObjectSpec, lowest: int, notes: Notes) -> dict[str, int]:
    fallback = spec.fallback
    for setting in fallback.others if fallback else ():
        notes.dropped(f"fallback.{setting}", "The fallback begins once the queue has been unmeasurable for 30s.")
    if fallback and fallback.behavior in ("static", "currentReplicasIfHigher"):
        if fallback.behavior == "static":
            notes.changed("fallbackReplicas is a floor. Unlike fallback.replicas, it never lowers the count.")
        return {"fallbackReplicas": min(fallback.replicas, spec.max_replica_count)}
    if fallback:
        notes.dropped(f"fallback, with the behavior {fallback.behavior}", "The count is held during an outage.")
    if lowest == 0:
        # Ours is kept: KEDA wakes workers whose group does not exist yet, and this is how we do.
        notes.changed("One pod runs while the queue can't be measured. Set fallbackReplicas: 0 to stay at zero.")
    return {}


def _schedules(spec: ScaledObjectSpec, triggers: dict[str, Trigger], notes: Notes) -> list[dict[str, Any]]:
    schedules: list[dict[str, Any]] = []
    for label, trigger in triggers.items():
        if trigger.type != "cron":
            continue
        try:
            found = schedules_for(trigger, spec.min_replica_count, spec.max_replica_count)
            if len(schedules) + len(found) > MAX_SCHEDULES:
                raise NotConvertibleError(f"A QueueScaler has at most {MAX_SCHEDULES} schedules.")
        except NotConvertibleError as error:
            notes.to_do(f"{label} (cron) is dropped; write its schedules by hand. {error}")
            continue
        if len(found) > 1:
            notes.changed(f"{label} (cron) is {len(found)} schedules, since KEDA's windows for it are not all alike.")
        for key in trigger.metadata:
            if key not in _CRON_KEYS:
                notes.dropped(f"{label}.metadata.{key}", "KEDA does not use it here either.")
        schedules += found
    return schedules


def schedules_for(trigger: Trigger, lowest: int, highest: int) -> list[dict[str, Any]]:
    """Raises NotConvertibleError, which costs only this trigger."""
    desired, zone = trigger.text("desiredReplicas"), trigger.text("timezone") or "UTC"
    if not re.fullmatch("[0-9]{1,9}", desired):
        raise NotConvertibleError("Its desiredReplicas is not a whole number.")
    replicas = min(max(int(desired), lowest), highest)
    schedules = [
        {"cron": cron, "timeZone": zone, "duration": show(length.total_seconds()), "minReplicas": replicas}
        for cron, length in _starts_and_lengths(_expression(trigger, "start"), _expression(trigger, "end"))
    ]
    try:
        for schedule in schedules:
            Schedule.model_validate(schedule)
    except ValidationError as error:
        raise NotConvertibleError(f"It makes no valid schedule: {causes(error)}.") from None
    return schedules


def _expression(trigger: Trigger, key: str) -> str:
    fields = trigger.text(key).replace("?", "*").split()
    try:
        Schedule.model_validate({"cron": " ".join(fields), "duration": "1m", "minReplicas": 0})
        # For KEDA, */2 restricts the day as a list would. For Debian's cron, and ours, it counts as a star.
        fields[2], fields[4] = re.sub(r"^\*/", "1-31/", fields[2]), re.sub(r"^\*/", "0-6/", fields[4])
        next(CronSim(" ".join(fields), MONDAY))
    except (ValidationError, CronSimError, StopIteration):
        raise NotConvertibleError(f"Its {key} is not a five-field cron expression that ever fires.") from None
    return " ".join(fields)


def _starts_and_lengths(start: str, end: str) -> list[tuple[str, timedelta]]:
    if start == end:
        raise NotConvertibleError("Its start and end are the same, which KEDA refuses too.")
    weekly = all(expression.split()[2:4] == ["*", "*"] for expression in (start, end))
    horizon = MONDAY + (3 * WEEK if weekly else LEAP_CYCLES)
    starts, ends = _times(start, horizon), _times(end, horizon)
    windows = _windows(starts, ends)
    lengths = set(windows.values())
    if len(lengths) == 1 and list(windows) == [time for time in starts if ends[0] <= time < ends[-1]]:
        return [(start, lengths.pop())]
    if not weekly:
        raise NotConvertibleError("Its windows differ in length, and a schedule has one duration.")
    return _by_weekday({begin: length for begin, length in windows.items() if WEEK <= begin - MONDAY < 2 * WEEK})


def _times(expression: str, horizon: datetime) -> list[datetime]:
    times = CronSim(expression, MONDAY - timedelta(seconds=1))
    return list(islice(takewhile(lambda time: time <= horizon, times), MAX_TIMES))


def _windows(starts: list[datetime], ends: list[datetime]) -> Windows:
    """KEDA is active whenever no start comes before the next end: also between two ends with no start at all."""
    windows = {}
    for previous, end in pairwise(ends):
        earlier = bisect_left(starts, end)
        begin = max(previous, starts[earlier - 1]) if earlier else previous
        windows[begin] = end - begin
    return windows


def _by_weekday(windows: Windows) -> list[tuple[str, timedelta]]:
    days = defaultdict(list)
    for begin, length in windows.items():
        days[begin.minute, begin.hour, length].append(str(begin.isoweekday() % 7))
    return [(f"{minute} {hour} * * {','.join(each)}", length) for (minute, hour, length), each in days.items()]
