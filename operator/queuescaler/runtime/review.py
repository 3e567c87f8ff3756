"""The one change that would help a QueueScaler most, from its spec and its status. `report` and `explain` print it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from queuescaler.resource.durations import show
from queuescaler.resource.spec import PAUSE_ANNOTATION, Spec
from queuescaler.resource.status import LateEpisode, PodPeriod, Status
from queuescaler.runtime.advice import NEXT_STEPS
from queuescaler.runtime.hindsight import WEEK, Holdup, age, highest, target_of
from queuescaler.scaling.decision import Reason, Trouble, figure, several, whole_pods
from queuescaler.scaling.report.totals import HOUR
from queuescaler.scaling.settings import AIM

MARGIN = 1.15  # over what was needed, so that the next time like it does not call for one more
STARTS = 1.75  # a drain time of so many starts leaves a new pod time to help
UNSEEN_FIX_SECONDS = 24 * HOUR  # a change to the workers does not show in the spec, so its advice expires instead
MIN_WATCHED_SECONDS = 120.0
MIN_PROOF_SECONDS = 0.75 * HOUR  # measured in the last hour, whose oldest period has dropped out
MIN_SPARE_PODS, MIN_SPARE_SHARE = 1.5, 0.2  # less is not worth anyone's time, and two pods may be there for safety

_FAULTS = (
    Trouble.PODS_NOT_READY,
    Trouble.WORKERS_STALLED,
    Trouble.JOBS_FAILING,
    Trouble.NOT_CONSUMED,
    Trouble.MESSAGES_LOST,
)
_PREFETCH_LESS = "Set worker_prefetch_multiplier = 1, with task_acks_late"
_IN_THE_WORKERS: dict[str, str] = {
    Trouble.PREFETCHING: "Messages wait behind others in the workers' buffers. Give XREADGROUP a COUNT of 1, "
    "or of a pod's free slots",
    Holdup.TASKS_PREFETCHED: f"Tasks wait behind long ones in the workers' buffers. {_PREFETCH_LESS}",
    Holdup.TASKS_STRANDED: f"Tasks wait in the buffers of workers that were killed or are stopping. {_PREFETCH_LESS}",
}


class Advice(NamedTuple):
    reason: str
    message: str
    spec: Mapping[str, object] = {}  # the change as a merge patch, if it is one to the QueueScaler
    spare_pods: float = 0  # on average, if it is about waste
    is_fault: bool = False  # something is broken now


def advice_for(spec: Spec, status: Status, now: datetime) -> Advice | None:
    """What is broken comes first, then what made most messages late, and then what wastes most."""
    return (
        _for_a_fault(spec, status)
        or next(_for_lateness(spec, status, now), None)
        or max(_for_waste(spec, status, now), key=lambda advice: advice.spare_pods, default=None)
    )


def broken_promises(status: Status, now: datetime) -> list[LateEpisode]:
    return [each for each in status.late_episodes or () if each.missed_target and age(each.until, now) < WEEK]


def _for_a_fault(spec: Spec, status: Status) -> Advice | None:
    for kind, steps in NEXT_STEPS.items():
        found = status.condition(kind)
        if found and found.status == "False" and (kind != "KeepingUp" or found.reason in _FAULTS):
            trimmed = found.reason == Trouble.MESSAGES_LOST and "were trimmed" in found.message
            step = (trimmed and _longer_stream(spec, status)) or steps.get(found.reason, "")
            return Advice(found.reason, f"{found.message} {step}".strip(), is_fault=True)
    return None


def _longer_stream(spec: Spec, status: Status) -> str | None:
    """It must hold all that arrives, at the hour's peak, while a message may wait and pods start."""
    rate = highest([each.need for each in status.hindsight.periods]).rate if status.hindsight else 0
    length = math.ceil(MARGIN * rate * (max(spec.drain_times().values()) + (status.startup_seconds or 0)))
    return f"Raise the producers' MAXLEN to {length:,} or more." if length else None


def _for_lateness(spec: Spec, status: Status, now: datetime) -> Iterator[Advice]:
    by_cause, drain_times = defaultdict(list), {key[0]: seconds for key, seconds in spec.drain_times().items()}
    for episode in broken_promises(status, now):
        # Not if its queue has gone, or has since been given that long.
        if not 0 < episode.longest_wait_seconds <= drain_times.get(episode.queue, math.inf):
            by_cause[episode.reason].append(episode)
    for episodes in sorted(by_cause.values(), key=lambda group: -sum(each.late for each in group)):
        if advice := _for_want_of_pods(spec, status, episodes) or _for_other_causes(spec, status, episodes, now):
            yield advice


def _harm(episodes: list[LateEpisode]) -> str:
    if not (late := sum(each.late for each in episodes)):
        return f"a message waited {show(max(each.longest_wait_seconds for each in episodes))}"
    at_least = "at least " if any(each.uncounted for each in episodes) else ""
    return f"{at_least}{late:,} {'message was' if late == 1 else 'messages were'} late"


def _for_want_of_pods(spec: Spec, status: Status, episodes: list[LateEpisode]) -> Advice | None:
    """None once the spec has what was needed, so advice that was followed is not given again."""
    needs = [(each.need, rate) for each in episodes if (rate := each.service_rate or status.service_rate)]
    # The pods that it would have taken, had they been running already, and had they been started for it.
    if_running = max((need.rate / per_pod for need, per_pod in needs), default=0)
    if_started = max((need.rate_after_start / per_pod for need, per_pod in needs), default=0)
    reason, harm, step = episodes[0].reason, _harm(episodes), spec.scale_up.max_step
    limit = f"it was the limit for {show(sum(each.reason_seconds for each in episodes))}, and {harm}"
    most, least = whole_pods(MARGIN * if_started), max(1, whole_pods(MARGIN * if_running))
    if reason == Trouble.AT_MAX_REPLICAS and if_started > spec.max_replicas:
        return Advice(reason, f"Raise maxReplicas from {spec.max_replicas} to {most}: {limit}.", {"maxReplicas": most})
    if reason == Holdup.MAX_STEP and step and if_started > step:
        return Advice(reason, f"Raise scaleUp.maxStep from {step} to {most}: {limit}.", {"scaleUp": {"maxStep": most}})
    # Until pods have started, it is not known that they can.
    starting = episodes[-1].until == status.last_sample_time and (status.ready_replicas or 0) < (
        status.current_replicas or 0
    )
    too_few = if_running > spec.min_replicas or not spec.min_replicas
    if reason == Holdup.PODS_STARTING and too_few and status.startup_seconds and not starting:
        takes = f", which takes {show(status.startup_seconds)}"
        change = {"minReplicas": least} | ({"maxReplicas": least} if least > spec.max_replicas else {})
        also = ", and maxReplicas with it" if "maxReplicas" in change else ""
        message = f"Raise minReplicas from {spec.min_replicas} to {least}{also}: {harm} while pods started{takes}."
        return Advice(reason, message, change)
    return None


def _for_other_causes(spec: Spec, status: Status, episodes: list[LateEpisode], now: datetime) -> Advice | None:
    last, harm, scaling = episodes[-1], _harm(episodes), status.condition("Scaling")
    reason, rate = last.reason, figure(MARGIN * highest([each.need for each in episodes]).rate)
    if reason == Holdup.PAUSED and scaling and scaling.reason == reason:
        return Advice(reason, f"Remove the annotation {PAUSE_ANNOTATION}: {harm} while it held the count.")
    if reason == Holdup.ADVISING and spec.mode == "Advise":
        return Advice(reason, f"Set mode: Auto: {harm} while there were fewer pods than advised.", {"mode": "Auto"})
    if age(last.until, now) > UNSEEN_FIX_SECONDS or _seems_cured(spec, status, episodes, now):
        return None
    if reason in _IN_THE_WORKERS:
        return Advice(reason, f"{_IN_THE_WORKERS[reason]}: {harm}.")
    if reason == Trouble.SCALING_INEFFECTIVE:
        return Advice(reason, f"{last.message} Make the service downstream take {rate}/s: {harm}.")
    if reason == Trouble.RATE_LIMITED:
        return Advice(reason, f"Raise the library's own limit on {last.queue!r} to let {rate}/s through: {harm}.")
    if reason == Holdup.TASKS_HELD_BACK:  # that limit is each worker's own, and one worker may take them all
        return Advice(reason, f"Workers with room hold tasks back. Raise the tasks' rate_limit to {rate}/s: {harm}.")
    return None


def _seems_cured(spec: Spec, status: Status, episodes: list[LateEpisode], now: datetime) -> bool:
    """The last hour was on time, without that cause, under a load like the one that was late."""
    reason, hindsight = episodes[-1].reason, status.hindsight
    if reason == Holdup.TASKS_STRANDED or not hindsight:  # it takes a kill to strand tasks, and no load shows that
        return False
    periods = _last_hour(status, now)
    seen = [each.reason for each in status.late_episodes or () if age(each.until, now) < HOUR]
    seen += [each.reason for each in hindsight.causes if age(each.last_seen, now) < HOUR]
    seen += [each.reason for each in status.conditions]
    return (
        reason not in seen
        and (status.on_time_percent or 0) >= target_of(spec)
        and sum(each.seconds for each in periods) >= MIN_PROOF_SECONDS
        and MARGIN * highest([each.need for each in periods]).rate >= highest([each.need for each in episodes]).rate
    )


def _last_hour(status: Status, now: datetime) -> list[PodPeriod]:
    return [each for each in status.hindsight.periods if age(each.since, now) < HOUR] if status.hindsight else []


def _for_waste(spec: Spec, status: Status, now: datetime) -> Iterator[Advice]:
    periods = _last_hour(status, now)
    tallies = [spare for each in periods for spare in each.spare]
    watched, seconds = sum(each.seconds for each in tallies), sum(each.seconds for each in periods)
    # Spare pods are no waste where messages have been late.
    late = any(
        age(each.until, now) < HOUR or each.reason == Holdup.PODS_STARTING for each in broken_promises(status, now)
    )
    if watched < MIN_WATCHED_SECONDS or late or status.pod_use_percent is None:
        return
    worthwhile = max(MIN_SPARE_PODS, MIN_SPARE_SHARE * sum(each.paid_seconds for each in periods) / seconds)
    used = f"the pods were {status.pod_use_percent:.0f}% used in the last {show(seconds)}"
    rate = highest([each.need for each in periods]).rate
    enough = max(1, whole_pods(rate / status.service_rate)) if status.service_rate else None if rate else 1
    for reason in dict.fromkeys(each.reason for each in tallies):
        spare = sum(each.pod_seconds for each in tallies if each.reason == reason) / watched
        if spare >= worthwhile and (
            change := _cheaper(reason, spec, status, enough, used, several(spare, "spare pod"))
        ):
            yield Advice(reason, *change, spare)


def _cheaper(
    reason: str, spec: Spec, status: Status, enough: int | None, used: str, spare: str
) -> tuple[str, Mapping[str, object]] | None:
    """`enough` pods would have begun the hour's messages in time, with no others."""
    startup, drain_times, delay = status.startup_seconds or 0, set(spec.drain_times().values()), spec.scale_down.delay
    slow = startup > AIM * min(drain_times)  # then the floor may be all that keeps the next rise on time
    if reason == Reason.AT_MIN_REPLICAS and not slow and enough and spec.min_replicas - enough >= MIN_SPARE_PODS:
        return f"Lower minReplicas from {spec.min_replicas} to {enough}: {used}.", {"minReplicas": enough}
    if reason == Reason.HEADROOM and slow:
        step = 60 if startup > 60 else 5
        longer = show(step * math.ceil(STARTS * startup / step))
        message = f"Pods take {show(startup)} to start, and drainTime is {show(min(drain_times))}. "
        message += f"That keeps {spare}, which a drainTime of {longer} would not need."
        return message, {"drainTime": longer} if drain_times == {spec.drain_time} else {}
    if reason == Reason.TARGET_UTILIZATION and spec.target_utilization:
        return f"Remove targetUtilization: it keeps {spare}, and {used}.", {"targetUtilization": None}
    # With slow starts, the delay may be what keeps the next burst on time.
    if reason == Reason.HOLDING and delay and 0 < STARTS * startup < min(delay, *drain_times):
        return f"Remove scaleDown.delay: it keeps {spare}, and {used}.", {"scaleDown": {"delay": None}}
    return None
