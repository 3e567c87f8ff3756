"""What a status remembers: when messages were late and why, and what the pods' time went on.

Each turn adds to the status before it, so all of this survives an edit and a change of leader. No decision reads it.
"""

import math
from datetime import datetime
from enum import StrEnum
from itertools import dropwhile

from queuescaler.resource.durations import show
from queuescaler.resource.spec import DEFAULT_ON_TIME_TARGET, Spec
from queuescaler.resource.status import Cause, Hindsight, LateEpisode, NeededRate, PodPeriod, Spare, Status
from queuescaler.runtime.loop import Report
from queuescaler.runtime.reporting import Latest, timestamp
from queuescaler.scaling.decision import Reason, Trouble
from queuescaler.scaling.estimate.interval import MAX_GAP_SECONDS
from queuescaler.scaling.report.totals import HOUR, PERIOD_SECONDS, Totals
from queuescaler.scaling.sample import QueueKey, Reading
from queuescaler.scaling.settings import AIM, USEFUL

QUIET_SECONDS = 300.0  # with nothing late, after which an episode has ended. So a queue that flaps makes one
MAX_EPISODES, WEEK = 5, 7 * 24 * HOUR
MAX_MESSAGE = 400  # characters; a pod's obstacle is in someone else's words


class Holdup(StrEnum):
    """Causes of lateness that are no reason of KeepingUp."""

    PODS_STARTING = "PodsStarting"
    MAX_STEP = "MaxStep"
    PAUSED = "Paused"
    ADVISING = "Advising"
    TASKS_PREFETCHED = "TasksPrefetched"
    TASKS_STRANDED = "TasksStranded"
    TASKS_HELD_BACK = "TasksHeldBack"
    UNKNOWN = "Unknown"


_FIELDS = "late_episodes", "pod_use_percent", "hindsight"
_NO_CAUSE = Trouble.BEHIND, Trouble.MESSAGES_LOST, Trouble.NOT_ACKNOWLEDGING, Trouble.AT_MAX_REPLICAS
_WHY_CLAIMED = Holdup.TASKS_PREFETCHED, Holdup.TASKS_STRANDED, Holdup.TASKS_HELD_BACK
_AT_FIRST_LOOKS_LIKE: dict[str, tuple[str, ...]] = {  # these take minutes to confirm, and then get the time before too
    Trouble.SCALING_INEFFECTIVE: (Holdup.PODS_STARTING, Holdup.MAX_STEP, Trouble.AT_MAX_REPLICAS, Holdup.UNKNOWN),
    Trouble.PODS_NOT_READY: (Holdup.PODS_STARTING,),
}
_OTHER = "Other"


class _Turn:
    """This turn, beside the one before it. That is the same one, if there was none."""

    def __init__(self, report: Report, earlier: Report, status: Status, now: datetime) -> None:
        self.report, self.earlier, self.status, self.now = report, earlier, status, now
        seconds = report.sample.time - earlier.sample.time
        self.seconds = seconds if seconds <= MAX_GAP_SECONDS else 0
        # The totals start again when an edit says that the workers are other ones.
        before, after = earlier.decision.account.totals, report.decision.account.totals
        restarted = after.started < before.started or after.pod_seconds < before.pod_seconds
        self.totals = Totals() if restarted else before, after
        self.drain_times = report.spec.drain_times()
        self.readings, self.earlier_readings = (_readings(each, self.drain_times) for each in (report, earlier))
        self.not_scaling = _not_scaling(status)


def with_hindsight(status: Status, report: Report, before: Latest, now: datetime) -> Status:
    """`before` is the last turn's, or what is stored. It may be this turn's, and then nothing counts twice."""
    if before.report and before.report.sample is report.sample:
        return status.model_copy(update={name: getattr(before.status, name) for name in _FIELDS})
    turn, known = _Turn(report, before.report or report, status, now), before.status.hindsight or Hindsight()
    needs = _needs(known.needs, turn)
    edited = before.status.observed_generation != status.observed_generation
    periods = _periods(
        [each.model_copy(update={"spare": []}) for each in known.periods] if edited else known.periods, needs, turn
    )
    episodes, causes = _episodes(before.status.late_episodes or [], known.causes, periods, turn)
    paid, busy = sum(each.paid_seconds for each in periods), sum(each.busy_seconds for each in periods)
    return status.model_copy(
        update={
            "late_episodes": episodes or None,
            "pod_use_percent": round(100 * busy / paid, 1) if paid else None,
            "hindsight": Hindsight(periods=periods, needs=needs, causes=causes),
        }
    )


def age(stamp: str, now: datetime) -> float:
    return max(0, (now - datetime.fromisoformat(stamp)).total_seconds())


def target_of(spec: Spec) -> float:
    """0 only turns the reserve off, so lateness is then judged by the default, as the alert does."""
    return spec.on_time_target or DEFAULT_ON_TIME_TARGET


def highest(needs: list[NeededRate]) -> NeededRate:
    rates = (max((each.rate for each in needs), default=0), max((each.rate_after_start for each in needs), default=0))
    return NeededRate(rate=rates[0], rate_after_start=rates[1])


def describe(episode: LateEpisode) -> str:
    length = show(age(episode.since, datetime.fromisoformat(episode.until)))
    when = f"From {episode.since}, for {length}{' so far' if episode.ongoing else ''}"
    late = f"{'at least ' if episode.uncounted else ''}{episode.late:,} begun late"
    waited = f", and a wait of {show(episode.longest_wait_seconds)}" if episode.longest_wait_seconds else ""
    return f"{when}: {late}{waited} in {episode.queue!r}. {episode.reason}: {episode.message}"


def _readings(report: Report, drain_times: dict[QueueKey, float]) -> dict[QueueKey, Reading]:
    queue = report.sample.queue
    if not isinstance(queue, Reading):
        return {}
    return queue.by_queue() if len(queue.shares) > 1 else {next(iter(drain_times)): queue}


def _needs(needs: list[NeededRate], turn: _Turn) -> list[NeededRate]:
    """Pods that keep up with the arrivals' exponential average over T seconds begin every message within T.

    That holds for a burst as for a steady flow. The count that was asked for would not do: under a limit, it grows
    with the backlog that the limit itself caused.
    """
    spec, estimates, seconds = turn.report.spec, turn.report.decision.estimates, turn.seconds
    if not seconds or spec is not turn.earlier.spec:  # a new loop's totals may not continue the last one's
        return needs
    drain_times, earlier = turn.drain_times, turn.earlier_readings
    arrived = dict.fromkeys(sorted(drain_times.values()), 0)
    for key, reading in turn.readings.items():
        drain = drain_times.get(key, spec.drain_time)
        if drain in arrived and key in earlier and earlier[key].epoch == reading.epoch:
            arrived[drain] += max(0, reading.arrived - earlier[key].arrived)
    # However short the drain time, a slot for each message is enough.
    job = (estimates.concurrency or 1) / estimates.service_rate if estimates.service_rate else 0

    def average(rate: float, messages: int, over: float) -> float:
        return float(f"{rate + (messages / seconds - rate) * -math.expm1(-seconds / max(over, job)):.6g}")

    lead = (estimates.startup or 0) + spec.interval
    needs = needs if len(needs) == len(arrived) else [NeededRate()] * len(arrived)
    return [
        NeededRate(
            rate=average(need.rate, messages, AIM * drain),
            rate_after_start=average(need.rate_after_start, messages, max(USEFUL * drain, AIM * drain - lead)),
        )
        for (drain, messages), need in zip(arrived.items(), needs, strict=True)
    ]


def _periods(periods: list[PodPeriod], needs: list[NeededRate], turn: _Turn) -> list[PodPeriod]:
    periods = list(dropwhile(lambda each: age(each.since, turn.now) >= HOUR, periods))
    # While the queue can't be measured, nor can the pods' use.
    if not turn.seconds or not all(isinstance(each.sample.queue, Reading) for each in (turn.report, turn.earlier)):
        return periods
    is_open = periods and age(periods[-1].since, turn.now) < PERIOD_SECONDS
    last, (before, after) = periods.pop() if is_open else PodPeriod(since=timestamp(turn.now)), turn.totals
    need, rate, after_start = last.need, sum(each.rate for each in needs), sum(each.rate_after_start for each in needs)
    if rate > need.rate or after_start > need.rate_after_start:
        need = highest([need, NeededRate(rate=rate, rate_after_start=after_start)])
    period = PodPeriod(
        since=last.since,
        seconds=round(last.seconds + turn.seconds, 3),
        paid_seconds=round(last.paid_seconds + after.pod_seconds - before.pod_seconds, 3),
        busy_seconds=round(last.busy_seconds + after.busy_pod_seconds - before.busy_pod_seconds, 3),
        need=need,
        spare=_spare(last.spare, turn),
    )
    return [*periods, period]


def _kept_by(turn: _Turn, load: float, last: str | None) -> str | None:
    """The setting that keeps spare pods. The decision's reason is only the rule that had the last word."""
    spec, decision = turn.report.spec, turn.report.decision
    if turn.not_scaling or decision.reason in (Reason.SCHEDULED, Reason.RESERVE):
        return None
    if decision.reason is Reason.HEADROOM:
        return Reason.HEADROOM
    if decision.replicas == spec.min_replicas:
        return Reason.AT_MIN_REPLICAS
    if spec.target_utilization and math.ceil(100 * load / spec.target_utilization) >= decision.replicas:
        return Reason.TARGET_UTILIZATION
    if decision.reason is not Reason.HOLDING:
        return None
    # The default delay only draws out what the last rule asked for.
    return Reason.HOLDING if spec.scale_down.delay else last if last != Reason.AT_MIN_REPLICAS else None


def _spare(tallies: list[Spare], turn: _Turn) -> list[Spare]:
    decision, fleet, (before, after) = turn.report.decision, turn.report.sample.fleet, turn.totals
    arriving, per_pod = decision.estimates.arrival_rate or 0, decision.estimates.service_rate
    load, busy = arriving / per_pod if per_pod else 0, (after.busy_pod_seconds - before.busy_pod_seconds) / turn.seconds
    reason = _kept_by(turn, load, tallies[-1].reason if tallies else None) or _OTHER
    pods = 0 if reason == _OTHER else max(0, min(decision.replicas, fleet.replicas) - max(1, math.ceil(load), busy))
    by_reason = {each.reason: each for each in tallies}
    old = by_reason.pop(reason, None) or Spare(reason=reason, seconds=0, pod_seconds=0)
    seconds, pod_seconds = round(old.seconds + turn.seconds, 3), round(old.pod_seconds + pods * turn.seconds, 3)
    return [*by_reason.values(), Spare(reason=reason, seconds=seconds, pod_seconds=pod_seconds)]


def _not_scaling(status: Status) -> tuple[str, str] | None:
    scaling = status.condition("Scaling")
    if scaling and (scaling.status != "True" or scaling.reason in (Holdup.PAUSED, Holdup.ADVISING)):
        return scaling.reason, scaling.message
    return None


def _evidence(turn: _Turn) -> tuple[str, str] | None:
    """What holds messages up just now, whether or not they are late yet."""
    spec, decision = turn.report.spec, turn.report.decision
    queue, fleet = turn.report.sample.queue, turn.report.sample.fleet
    if not isinstance(queue, Reading):
        return queue.problem, queue.message
    if (alarm := decision.alarm) and alarm.trouble not in _NO_CAUSE:
        why = [each.reason for each in queue.remarks if each.reason in _WHY_CLAIMED]
        return why[0] if why and alarm.trouble is Trouble.PREFETCHING else alarm.trouble, alarm.message
    if queue.waiting <= queue.claimed:  # there is nothing for another pod to take
        return None
    if not_scaling := turn.not_scaling:
        return not_scaling if fleet.ready < decision.replicas or not_scaling[0] == Holdup.PAUSED else None
    if decision.reason is Reason.AT_MAX_REPLICAS and fleet.ready >= spec.max_replicas:
        return Trouble.AT_MAX_REPLICAS, f"The queue needed more than maxReplicas ({spec.max_replicas})."
    if decision.reason is Reason.MAX_STEP:
        return Holdup.MAX_STEP, f"scaleUp.maxStep let only {spec.scale_up.max_step} start at once."
    startup = decision.estimates.startup
    if fleet.ready < fleet.replicas and (startup is None or startup > USEFUL * min(turn.drain_times.values())):
        takes = f", which takes {show(startup)}" if startup else ""
        return Holdup.PODS_STARTING, f"Messages waited for pods to start{takes}."
    return None


def _late_queue(turn: _Turn) -> tuple[float, str] | None:
    """The longest wait among the queues that are late, and its queue. The wait is 0 if no sample saw it."""
    spec, (before, after) = turn.report.spec, turn.totals
    drain_times = turn.drain_times
    waits = {key: reading.longest_wait or 0 for key, reading in turn.readings.items()}
    if overdue := [(wait, key[0]) for key, wait in waits.items() if wait > drain_times.get(key, spec.drain_time)]:
        return max(overdue)
    if after.late == before.late:
        return None
    accounts, earlier = (each.decision.account.by_queue for each in (turn.report, turn.earlier))
    newly_late = {key: each.late - earlier.get(key, each).late for key, each in accounts.items()}
    return 0, max(newly_late or drain_times, key=lambda key: newly_late.get(key, 0))[0]


def _episodes(
    episodes: list[LateEpisode], causes: list[Cause], periods: list[PodPeriod], turn: _Turn
) -> tuple[list[LateEpisode], list[Cause]]:
    evidence, late = _evidence(turn), _late_queue(turn)
    if not (episodes or causes or evidence or late):
        return [], []
    episodes = [each for each in episodes if age(each.until, turn.now) < WEEK]
    if episodes and episodes[-1].ongoing and age(episodes[-1].until, turn.now) >= QUIET_SECONDS:
        episodes[-1] = episodes[-1].model_copy(update={"ongoing": None})
        causes = [each.model_copy(update={"seconds": 0}) for each in causes]
    # A cause explains a late message only if it was seen while that message waited.
    waits = [each.longest_wait or 0 for each in (*turn.earlier_readings.values(), *turn.readings.values())]
    waited = max(waits, default=0) + turn.seconds + turn.report.spec.interval
    causes = [each for each in causes if each.seconds or age(each.last_seen, turn.now) <= waited]
    if evidence:
        causes = _seen(causes, *evidence, turn.now)
    if not late:
        return episodes, causes

    causes, stamp = _blame(causes, waited, turn), timestamp(turn.now)
    fresh = LateEpisode(since=stamp, until=stamp, ongoing=True, queue=late[1], late=0, reason="", message="")
    episode = episodes.pop() if episodes and episodes[-1].ongoing else fresh
    need = highest(
        [episode.need, *(each.need for each in periods if age(each.since, turn.now) < waited + PERIOD_SECONDS)]
    )
    return [*episodes, _extended(episode, late, causes, need, turn)][-MAX_EPISODES:], causes


def _seen(causes: list[Cause], reason: str, message: str, now: datetime) -> list[Cause]:
    same = reason, *_AT_FIRST_LOOKS_LIKE.get(reason, ())
    seconds = sum(each.seconds for each in causes if each.reason in same)
    cause = Cause(reason=reason, message=message[:MAX_MESSAGE], last_seen=timestamp(now), seconds=seconds)
    return [*(each for each in causes if each.reason not in same), cause]


def _blame(causes: list[Cause], waited: float, turn: _Turn) -> list[Cause]:
    """Lateness starts pods whatever its cause, so their start is blamed only if nothing else was seen."""
    seen = [each for each in causes if age(each.last_seen, turn.now) <= waited and each.reason != Holdup.UNKNOWN]
    if not seen:
        causes = _seen(causes, Holdup.UNKNOWN, "Nothing that was seen explains it.", turn.now)
    blamed = ([each for each in seen if each.reason != Holdup.PODS_STARTING] or seen or causes)[-1]
    seconds = turn.seconds or turn.report.spec.interval  # a new leader's first sample counts too
    longer = blamed.model_copy(update={"seconds": round(blamed.seconds + seconds, 3)})
    return [longer if each is blamed else each for each in causes]


def _extended(
    episode: LateEpisode, late: tuple[float, str], causes: list[Cause], need: NeededRate, turn: _Turn
) -> LateEpisode:
    (before, after), status, spec = turn.totals, turn.status, turn.report.spec
    new, cause, hour = after.since(before), max(causes, key=lambda each: each.seconds), status.last_hour or ()
    wait, queue = late if late[0] > episode.longest_wait_seconds else (episode.longest_wait_seconds, episode.queue)
    allowed = (1 - target_of(spec) / 100) * sum(each.started + (each.uncounted or 0) for each in hour)
    # Messages count only once they are begun, so a queue that has stopped keeps its percentage.
    drain_time = max((each for key, each in turn.drain_times.items() if key[0] == late[1]), default=spec.drain_time)
    stopped = late[0] > 2 * drain_time and not episode.late + new.late
    return episode.model_copy(
        update={
            "until": timestamp(turn.now),
            "queue": queue,
            "late": episode.late + new.late,
            "uncounted": (episode.uncounted or 0) + new.uncounted or None,
            "reason": cause.reason,
            "message": cause.message,
            "reason_seconds": round(cause.seconds),
            "longest_wait_seconds": round(wait, 1),
            "missed_target": episode.missed_target or sum(each.late for each in hour) > allowed or stopped or None,
            "need": need,
            "service_rate": status.service_rate,
        }
    )
