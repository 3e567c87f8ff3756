"""The text of `queuescaler explain`."""

import math
import textwrap
from collections.abc import Iterator
from datetime import datetime

from queuescaler.kube.plugin.evidence import STATUS_DEAD_AFTER, Evidence
from queuescaler.resource.durations import show
from queuescaler.resource.spec import PAUSE_ANNOTATION
from queuescaler.resource.status import BEAT, IDLE_BEAT, Status, StreamStatus
from queuescaler.runtime.advice import MEANINGS, NEXT_STEPS
from queuescaler.runtime.hindsight import describe
from queuescaler.runtime.queueing import seconds_to_drain
from queuescaler.runtime.review import Advice, advice_for
from queuescaler.runtime.text import printable
from queuescaler.scaling.decision import figure, several
from queuescaler.scaling.estimate.reserve import MINUTE, MINUTES, Timetable

LEASE_DEAD_AFTER = 60.0  # seconds
WIDTH = 100


def explanation(evidence: Evidence, now: datetime) -> str:
    scaler, status = evidence.scaler, evidence.status
    target, drain_time = (
        scaler.spec.scale_target_ref,
        " or ".join(map(show, sorted(set(scaler.spec.drain_times().values())))),
    )
    title = f"{scaler.key} scales {target.kind} {target.name}, so that no message waits over {drain_time}."
    advice = advice_for(scaler.spec, status, now)
    rows = (
        *_operator(evidence, now),
        *_readings(status, now),
        *_on_time(status),
        *_hindsight(status),
        *_reserve(status, scaler.spec.on_time_target),
        *_decision(status),
        *_outlook(status, now),
        *_troubles(evidence, advice),
    )
    lines = (
        textwrap.fill(
            printable(text), WIDTH, initial_indent=f"{label:<12}", subsequent_indent=" " * 12, break_on_hyphens=False
        )
        for label, text in rows
    )
    return "\n".join((title, "", *lines))


def _operator(evidence: Evidence, now: datetime) -> Iterator[tuple[str, str]]:
    age, renewals = _age(evidence.status, now), evidence.renewals
    if renewals is not None and all((now - renewal).total_seconds() > LEASE_DEAD_AFTER for renewal in renewals):
        sign = "no replica holds its Lease"
    elif age > STATUS_DEAD_AFTER:
        sign = "the status is stale"
    elif evidence.status.observed_generation != evidence.scaler.generation:
        sign = "it has not answered the latest edit"
    else:
        if _is_stale(evidence.status, now):
            yield "Stale", f"The last sample that was written is {show(age)} old. What follows may be out of date."
        return
    yield "Operator", f"Seems to be down, or not to watch this namespace: {sign}. What follows may be out of date."
    yield "  Next", "kubectl get pods -A -l app.kubernetes.io/name=queuescaler, and check the chart's watchNamespaces."


def _age(status: Status, now: datetime) -> float:
    sampled = status.last_sample_time
    return max(0, round((now - datetime.fromisoformat(sampled)).total_seconds())) if sampled else 0


def _is_stale(status: Status, now: datetime) -> bool:
    return _age(status, now) > BEAT + (IDLE_BEAT if status.is_idle() else BEAT)


def _readings(status: Status, now: datetime) -> Iterator[tuple[str, str]]:
    if status.waiting is None or status.last_sample_time is None:
        yield "Queue", "Not measured."
        return
    ago = show(_age(status, now))
    oldest = f", the oldest for {status.oldest_age}" if status.oldest_age else ""
    abandoned = f", of which {status.abandoned} abandoned" if status.abandoned else ""
    prefetched = f" and {status.prefetched} more in workers' buffers" if status.prefetched else ""
    about = "About " if status.waiting_is_estimate else ""
    yield (
        "Queue",
        f"{about}{status.waiting} waiting{prefetched}{oldest}; {status.in_flight} in flight{abandoned} ({ago} ago).",
    )
    for stream in status.streams or ():
        yield "", f"{stream.name!r}: {stream.problem or _about(stream)}"
    arriving, per_pod = (
        "unknown" if rate is None else f"{figure(rate)}/s" for rate in (status.arrival_rate, status.service_rate)
    )
    start = show(status.startup_seconds) if status.startup_seconds else "unknown"
    yield "Rates", f"Arriving: {arriving}. One busy pod: {per_pod}. A pod's start: {start}."


def _about(stream: StreamStatus) -> str:
    oldest = f", the oldest for {show(stream.oldest_age_seconds)}" if stream.oldest_age_seconds else ""
    on_time = "" if stream.on_time_percent is None else f"; {stream.on_time_percent:g}% on time"
    return f"{stream.waiting} waiting{oldest}; {stream.in_flight} in flight{on_time}"


def _on_time(status: Status) -> Iterator[tuple[str, str]]:
    periods = status.last_hour or ()
    started, late = sum(each.started for each in periods), sum(each.late for each in periods)
    if status.on_time_percent is not None:
        yield (
            "On time",
            f"{status.on_time_percent:g}%: of {several(started, 'message')} begun in the last hour, {late} late.",
        )
    elif uncounted := sum(each.uncounted or 0 for each in periods):
        why = "since samples were missed, the stream's ids are not times, or jobs overtook others"
        yield (
            "On time",
            f"Unknown: {uncounted} waits of the last hour can't be told, {why}. Of {started} others, {late} late.",
        )
    elif status.waiting is not None:
        yield "On time", "No message has been seen to begin in the last hour."


def _hindsight(status: Status) -> Iterator[tuple[str, str]]:
    if status.pod_use_percent is not None:
        yield "Pod use", f"{status.pod_use_percent:g}% of the pods' time in the last hour."
    for place, episode in enumerate(reversed(status.late_episodes or ())):
        yield "" if place else "Late", describe(episode)


def _reserve(status: Status, target: float) -> Iterator[tuple[str, str]]:
    if not (plan := status.reserve_plan):
        return
    pods, when = several(math.ceil(plan.pods), "spare pod"), "while messages keep coming"
    if plan.by_the_clock:
        timetable = Timetable(tuple(plan.arrivals_by_minute))
        minutes = [minute for minute in range(MINUTES) if timetable.expects(minute * MINUTE, 0)]
        when = f"for the lumps at {', '.join(f':{minute:02}' for minute in minutes) or 'no time'} of each hour (UTC)"
    now = "" if status.reserve or status.reserve is None else " None is kept just now."
    yield (
        "Reserve",
        f"{pods} above the load, {when}, since messages were late for want of pods and onTimeTarget is {target:g}%."
        f"{now} It fades while messages are on time. onTimeTarget: 0 turns it off.",
    )


def _decision(status: Status) -> Iterator[tuple[str, str]]:
    if status.desired_replicas is None:
        return
    meaning = next((text for reason, text in MEANINGS.items() if reason == status.reason), "")
    yield "Sum", status.message or ""
    yield "Decision", f"{status.desired_replicas} (now {status.current_replicas}). {status.reason}: {meaning}"


def _outlook(status: Status, now: datetime) -> Iterator[tuple[str, str]]:
    if _is_stale(status, now):
        return
    if status.waiting:
        yield from (("Backlog", text) for text in _backlog(status, status.waiting))
    if status.pressure and status.pressure.state != "ok":
        yield (
            "Producers",
            f"Told to {status.pressure.state}, and to retry after {status.pressure.retry_after_seconds}s.",
        )


def _backlog(status: Status, waiting: int) -> Iterator[str]:
    """From the pods that work, unless nothing keeps those that were asked for from coming."""
    failing = {condition.reason for condition in status.conditions if condition.status == "False"}
    scaling = status.condition("Scaling")
    blocked = "PodsNotReady" in failing or (
        scaling is not None and (scaling.status != "True" or scaling.reason == "Advising")
    )
    pods = status.ready_replicas if blocked else status.desired_replicas
    if "WorkersStalled" in failing or pods == 0:
        yield "Not being worked on: no pod is finishing anything."
    elif pods and status.service_rate and status.arrival_rate is not None:
        seconds = seconds_to_drain(waiting, status.arrival_rate, pods * status.service_rate)
        outlook = f"Gone in about {show(seconds)}" if seconds else "Never gone"
        if blocked:
            yield f"{outlook}, with the {several(pods, 'ready pod')}."
        elif status.ready_replicas == 0:
            yield f"No pod is ready yet. From when {pods} can work: {outlook.lower()}."
        else:
            yield f"{outlook}, at these rates."


def _troubles(evidence: Evidence, advice: Advice | None) -> Iterator[tuple[str, str]]:
    for condition in evidence.status.conditions:
        if condition.reason == "Behind":  # which names no cause; the episode and the advice do
            yield condition.type, condition.message
        elif condition.status == "False" and condition.type in NEXT_STEPS:
            yield condition.type, f"{condition.reason}, since {condition.last_transition_time}: {condition.message}"
            step = NEXT_STEPS[condition.type].get(condition.reason, "See docs/reasons.md.")
            if advice and advice.reason == condition.reason:
                step, advice = advice.message.removeprefix(condition.message).strip() or step, None
            yield "  Next", step
        elif condition.reason in ("Advising", "Paused", "Direct") or condition.type == "Measuring" != condition.reason:
            yield condition.type, condition.message
    for reason, message in evidence.setbacks.items():
        yield "Warning", f"{reason}: {message}"
    if evidence.resets:
        how_often = "keeps resetting" if evidence.resets > 1 else "has lately reset"
        yield "Replicas", f"Something else {how_often} the target's replicas: a GitOps tool, or a person."
        yield "  Next", f"Remove `replicas` from the workload's manifest. To hold a count, set {PAUSE_ANNOTATION}."
    if advice:
        yield "Advice", advice.message
