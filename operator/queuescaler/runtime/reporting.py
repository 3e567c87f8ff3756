"""From a turn of the loop to a status."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from queuescaler.resource.durations import show
from queuescaler.resource.spec import Spec
from queuescaler.resource.status import (
    Condition,
    DownstreamLimitStatus,
    PeriodStatus,
    PressureStatus,
    ReserveStatus,
    Status,
    StreamStatus,
)
from queuescaler.runtime.loop import Report
from queuescaler.scaling.decision import Decision, DownstreamLimit, Estimates, Pressure, rounded
from queuescaler.scaling.estimate.interval import MAX_GAP_SECONDS
from queuescaler.scaling.estimate.reserve import MINUTE, MINUTES, Reserve, Timetable
from queuescaler.scaling.report.totals import HOUR, Period, on_time_percent
from queuescaler.scaling.sample import Effect, Reading, Unknown

STALE_AFTER = 30.0  # seconds past the moment when the next sample was due


class Key(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Verdict(NamedTuple):
    holds: bool | None
    reason: str
    message: str


_ON_TIME = Verdict(True, "OnTime", "Messages start within drainTime.")
_READY = Verdict(True, "Ready", "The queue is measured and the target is found.")
_PARTLY_SEEN = Verdict(None, "PartlyMeasured", "Messages may be waiting unseen. The condition Measuring says why.")


class Latest(NamedTuple):
    """What the servers answer from."""

    report: Report | None  # None after a turn that failed
    status: Status

    def is_current(self) -> bool:
        report = self.report
        return report is not None and time.monotonic() - report.sample.time < report.spec.interval + STALE_AFTER


def timestamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC).isoformat()[:19]}Z"


def learned_from(status: Status, now: datetime) -> Estimates:
    found = status.downstream_limit
    limit = (
        DownstreamLimit(found.replicas, found.tried_replicas, found.throughput, found.uncrowded_rate) if found else None
    )
    rates = status.arrival_rate, status.service_rate, status.concurrency, status.startup_seconds
    hours = {(each.name, each.group): _last_hour(each.last_hour, status, now) for each in status.streams or ()}
    reserve, hour = _stored_reserve(status, now), _last_hour(status.last_hour, status, now)
    return Estimates(*rates, limit, reserve, hour, hours, status.longest_job_seconds)


def ages_from(status: Status, spec: Spec, now: datetime) -> dict[str, float]:
    """How long each queue's oldest message may have waited by now, for a library that does not say."""
    gap = (now - datetime.fromisoformat(status.last_sample_time)).total_seconds() if status.last_sample_time else None
    if gap is None or not spec.redis.library:
        return {}
    ages = {each.name: each.oldest_age_seconds for each in status.streams or () if each.waiting is not None}
    if status.waiting is not None and not status.streams:
        ages = {spec.redis.library.names[0]: status.oldest_age_seconds}
    return {name: 0 if age is None else age + gap for name, age in ages.items() if gap <= MAX_GAP_SECONDS}


def _stored_reserve(status: Status, now: datetime) -> Reserve:
    plan = status.reserve_plan
    if plan is None or len(plan.arrivals_by_minute) != MINUTES:
        return Reserve()
    sampled = datetime.fromisoformat(status.last_sample_time) if status.last_sample_time else now
    arrivals, minute = tuple(plan.arrivals_by_minute), int(sampled.timestamp() // MINUTE)
    return Reserve(plan.pods, Timetable(arrivals, plan.by_the_clock, minute, arrivals[minute % MINUTES]))


def _last_hour(stored: list[PeriodStatus] | None, status: Status, now: datetime) -> tuple[Period, ...]:
    def age(stamp: str) -> float:
        return max(0, (now - datetime.fromisoformat(stamp)).total_seconds())

    periods = [Period(age(each.since), each.started, each.late, each.uncounted or 0) for each in stored or ()]
    # A takeover leaves a short gap. What was begun in a longer one can only be guessed at.
    if periods and status.last_sample_time and (gap := age(status.last_sample_time)) > MAX_GAP_SECONDS:
        started, of_all = (sum(each.started for each in hour) for hour in (periods, status.last_hour or ()))
        rate = of_all / HOUR if status.arrival_rate is None else status.arrival_rate
        periods.append(Period(0, 0, 0, round(started / max(1, of_all) * rate * min(gap, HOUR))))
    return tuple(period for period in periods if period.age < HOUR)


def status_of(report: Report, scaling: Verdict, previous: Status, now: datetime, generation: int | None) -> Status:
    queue, decision, estimates = report.sample.queue, report.decision, report.decision.estimates
    stamp, before = timestamp(now), {each.type: each for each in previous.conditions}
    return Status(
        **(_figures(queue, report, now) if isinstance(queue, Reading) else {"streams": _accounts(estimates, now)}),
        desired_replicas=decision.replicas,
        current_replicas=report.sample.fleet.replicas,
        ready_replicas=report.sample.fleet.ready,
        arrival_rate=_rounded(estimates.arrival_rate),
        service_rate=_rounded(estimates.service_rate),
        concurrency=_rounded(estimates.concurrency),
        longest_job_seconds=_rounded(estimates.longest_job),
        startup_seconds=_rounded(estimates.startup),
        downstream_limit=_limit(estimates.limit) if estimates.limit else None,
        reserve=decision.reserve if isinstance(queue, Reading) else None,
        reserve_plan=_reserve_plan(estimates.reserve) if estimates.reserve.pods else None,
        pressure=_pressure(decision.pressure) if decision.pressure else None,
        on_time_percent=on_time_percent(estimates.last_hour),
        last_hour=[_period(period, now) for period in estimates.last_hour] or None,
        last_sample_time=stamp,
        reason=decision.reason,
        message=decision.message,
        observed_generation=generation,
        conditions=[
            _condition(kind, verdict, before.get(kind), stamp, generation)
            for kind, verdict in _verdicts(report, scaling)
        ],
    )


def _figures(queue: Reading, report: Report, now: datetime) -> dict[str, Any]:
    longest_wait = queue.longest_wait
    return {
        "waiting": queue.waiting,
        "waiting_is_estimate": queue.estimated or None,
        "in_flight": queue.in_flight,
        "abandoned": report.decision.abandoned,
        "oldest_age_seconds": _rounded(longest_wait),
        "oldest_age": None if longest_wait is None else show(longest_wait),
        "prefetched": queue.buffered + queue.claimed or None,
        "streams": list(_streams(queue, report.decision, now)) if _has_parts(queue, report.spec) else None,
    }


def _verdicts(report: Report, scaling: Verdict) -> Iterator[tuple[str, Verdict]]:
    queue, alarm = report.sample.queue, report.decision.alarm
    if isinstance(queue, Unknown):
        measuring = Verdict(False, queue.problem, queue.message)
        keeping_up = Verdict(None, "Unmeasured", "The queue can't be measured.")
    else:
        measuring = _measuring(queue)
        keeping_up = Verdict(False, *alarm) if alarm else _PARTLY_SEEN if queue.blind else _ON_TIME
    yield "Ready", measuring if not measuring.holds else scaling if not scaling.holds else _READY
    yield "Measuring", measuring
    yield "Scaling", scaling
    yield "KeepingUp", keeping_up


def _measuring(queue: Reading) -> Verdict:
    remarks = sorted(queue.remarks, key=lambda remark: remark.effect is not Effect.FAILS)
    left_out = (f"Left out: {share.stream!r} ({share.problem})." for share in queue.shares if share.problem)
    message = " ".join(("The queue is being sampled.", *(remark.message for remark in remarks), *left_out))
    if not remarks:
        return Verdict(True, "Measuring", message)
    return Verdict(remarks[0].effect is not Effect.FAILS, remarks[0].reason, message)


def _condition(kind: str, verdict: Verdict, before: Condition | None, stamp: str, generation: int | None) -> Condition:
    status = "Unknown" if verdict.holds is None else "True" if verdict.holds else "False"
    now = status, verdict.reason, verdict.message, generation
    if before and (before.status, before.reason, before.message, before.observed_generation) == now:
        return before
    return Condition(
        type=kind,
        status=status,
        reason=verdict.reason,
        message=verdict.message,
        last_transition_time=before.last_transition_time if before and before.status == status else stamp,
        observed_generation=generation,
    )


def _has_parts(queue: Reading, spec: Spec) -> bool:
    return len(queue.shares) > 1 or any(stream.pattern for stream in spec.redis.streams or ())


def _streams(queue: Reading, decision: Decision, now: datetime) -> Iterator[StreamStatus]:
    for name, group, reading, problem in queue.shares:
        hour, pressure = decision.estimates.last_hour, decision.pressure
        if len(queue.shares) > 1:
            hour = decision.estimates.hours_by_queue.get((name, group), ())
            pressure = decision.pressures.get((name, group))
        yield StreamStatus(
            name=name,
            group=group,
            waiting=reading.waiting if reading else None,
            in_flight=reading.in_flight if reading else None,
            oldest_age_seconds=_rounded(reading.longest_wait) if reading else None,
            matches=len(reading.shares) or None if reading else None,
            on_time_percent=on_time_percent(hour),
            last_hour=[_period(period, now) for period in hour] or None,
            pressure=_pressure(pressure) if pressure else None,
            problem=problem,
        )


def _accounts(estimates: Estimates, now: datetime) -> list[StreamStatus] | None:
    """With no reading, these must still outlive a failover."""
    return [
        StreamStatus(name=name, group=group, last_hour=[_period(period, now) for period in hour])
        for (name, group), hour in estimates.hours_by_queue.items()
        if hour
    ] or None


def _period(period: Period, now: datetime) -> PeriodStatus:
    since = timestamp(now - timedelta(seconds=period.age))
    return PeriodStatus(since=since, started=period.started, late=period.late, uncounted=period.uncounted or None)


def _limit(limit: DownstreamLimit) -> DownstreamLimitStatus:
    return DownstreamLimitStatus(
        replicas=limit.replicas,
        tried_replicas=limit.tried,
        throughput=rounded(limit.throughput),
        uncrowded_rate=rounded(limit.uncrowded_rate),
    )


def _reserve_plan(reserve: Reserve) -> ReserveStatus:
    arrivals, trusted, minute, arriving, _ = reserve.timetable
    counts = [max(count, arriving) if place == minute % MINUTES else count for place, count in enumerate(arrivals)]
    return ReserveStatus(pods=rounded(reserve.pods), by_the_clock=trusted, arrivals_by_minute=counts)


def _pressure(pressure: Pressure) -> PressureStatus:
    return PressureStatus(
        state=pressure.state,
        retry_after_seconds=pressure.retry_after,
        expected_wait_seconds=rounded(pressure.expected_wait),
    )


def _rounded(number: float | None) -> float | None:
    """kubectl prints a number as it is stored."""
    return None if number is None else rounded(number)


def out_of_action(verdict: Verdict, previous: Status, now: datetime, generation: int) -> Status:
    """For a QueueScaler that is not being sampled. What was learned stays, and no reading does."""
    unknown = Verdict(None, verdict.reason, "The queue is not being sampled.")
    verdicts = {"Ready": verdict, "Measuring": unknown, "Scaling": verdict, "KeepingUp": unknown}
    conditions = [
        _condition(kind, each, previous.condition(kind), timestamp(now), generation) for kind, each in verdicts.items()
    ]
    kept = (
        "desired_replicas",
        "current_replicas",
        "service_rate",
        "concurrency",
        "longest_job_seconds",
        "startup_seconds",
        "downstream_limit",
        "reserve_plan",
        "last_hour",
        "late_episodes",
        "hindsight",
    )
    accounts = [StreamStatus(name=s.name, group=s.group, last_hour=s.last_hour) for s in previous.streams or ()]
    return Status(
        streams=[account for account in accounts if account.last_hour] or None,
        **{name: getattr(previous, name) for name in (*kept, "last_sample_time")},
        reason=verdict.reason,
        message=verdict.message,
        observed_generation=generation,
        conditions=conditions,
    )
