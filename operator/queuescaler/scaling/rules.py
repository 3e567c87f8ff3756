"""What may overrule the sum. Each rule says why; `scaler.py` has their order."""

import math

from queuescaler.resource.durations import show
from queuescaler.scaling.decision import Choice, Reason, figure, several
from queuescaler.scaling.formula import pods_at_utilization, whole_pods
from queuescaler.scaling.sample import Problem
from queuescaler.scaling.settings import Settings
from queuescaler.scaling.situation import Situation
from queuescaler.scaling.sizing import AIM, ROUNDING, USEFUL

LAST_CALL = 1.5  # start-up times before a deadline
HEADROOM = 0.05  # share of the load held spare for each drain time by which a start is too slow
MOST_HEADROOM = 0.3
BEYOND_READY = 1.25  # how far the count may run ahead of the ready pods while some are overdue


def no_more_pods_than_messages(now: Situation, choice: Choice) -> Choice:
    """A pod with no message to take does nothing, however late the others are."""
    if now.service_rate is None:
        return choice
    messages = now.queue.waiting + now.in_hand
    for_arrivals = whole_pods(now.arrival_rate / now.service_rate)
    if now.jobs_outlast(USEFUL * now.settings.drain_time):
        # A pod can be started for each message as it comes, unless that would be too late.
        too_slow_by = max(0, now.startup - AIM * now.settings.drain_time)
        for_arrivals = min(for_arrivals, max(now.current, messages + round(now.arrival_rate * too_slow_by)))
    most = max(messages, for_arrivals)
    return choice.at_most(most, Reason.FEW_MESSAGES, f"The stream holds only {several(messages, 'message')} to work on")


def a_pod_for_each_message_that_is_due(now: Situation, choice: Choice) -> Choice:
    """The sum takes busy pods to come free evenly. With long jobs, none may do so before the deadline."""
    if not now.jobs_outlast(USEFUL * now.settings.drain_time):
        return choice
    last_call = now.settings.drain_time - LAST_CALL * now.startup
    due = max((deadline.messages for deadline in now.deadlines if deadline.age >= last_call), default=0)
    because = f"{several(due, 'message')} can't wait for the end of {several(now.in_hand, 'long job')}"
    return choice.at_least(now.in_hand + due, Reason.LONG_JOBS, because) if due else choice


def grow_slowly_on_a_guess(now: Situation, choice: Choice) -> Choice:
    """A μ from a handful of jobs may be far out, and one from none can't tell long jobs from hung ones."""
    if now.unproven_limit is None:
        return choice
    return choice.at_most(
        max(now.current, now.unproven_limit), Reason.LEARNING, "Too few jobs have finished to be sure"
    )


def shrink_only_beyond_doubt(now: Situation, choice: Choice) -> Choice:
    """A pod that goes because of noise in λ or μ has to be started again."""
    if now.service_rate is None:
        return choice
    least = min(now.current, math.ceil((1 + now.doubt) * now.arrival_rate / now.service_rate - ROUNDING))
    return choice.at_least(least, Reason.STEADY, f"The rates may be out by {now.doubt:.0%}")


def keep_target_utilization(now: Situation, choice: Choice) -> Choice:
    percent = now.settings.target_utilization
    if percent is None or now.service_rate is None:
        return choice
    least = whole_pods(pods_at_utilization(now.arrival_rate, now.service_rate, percent))
    return choice.at_least(least, Reason.TARGET_UTILIZATION, f"targetUtilization is {percent}%")


def keep_headroom_for_slow_starts(now: Situation, choice: Choice) -> Choice:
    """A pod that takes longer to start than a message may wait comes too late: it has to be there already."""
    slowness = now.startup / now.settings.drain_time
    if slowness <= 1 or now.service_rate is None:
        return choice
    spare = min(HEADROOM * slowness, MOST_HEADROOM)
    least = whole_pods((1 + spare) * now.arrival_rate / now.service_rate)
    because = f"A start takes {show(now.startup)}, longer than drainTime, and needs {spare:.0%} of headroom"
    return choice.at_least(least, Reason.HEADROOM, because)


def keep_pods_in_long_jobs(now: Situation, choice: Choice) -> Choice:
    """Removing a pod saves nothing until its job ends. Jobs that have gone silent may just be long ones."""
    if not now.jobs_outlast(now.startup) and not (now.one_at_a_time and now.stalled_for):
        return choice
    return choice.at_least(min(now.current, now.in_hand), Reason.LONG_JOBS, f"Long jobs keep {now.in_hand} busy")


def stop_growing_while_stalled(now: Situation, choice: Choice) -> Choice:
    """One more pod is tried, in case those that are there are only caught in unusually long jobs."""
    if now.stalled_for is None:
        return choice
    most = max(now.asked, now.pods_when_stalled + 1)
    return choice.at_most(most, Reason.WORKERS_STALLED, "The ready pods are finishing nothing")


def stop_growing_while_pods_are_overdue(now: Situation, choice: Choice) -> Choice:
    """New pods would queue up behind them. A little room is left, so that one bad pod can't block the rest."""
    if not now.overdue_pods:
        return choice
    most = max(now.asked, math.ceil(BEYOND_READY * now.fleet.ready) + 1)
    return choice.at_most(most, Reason.PODS_NOT_READY, f"Still waiting for {several(now.overdue_pods, 'pod')} to start")


def limit_pods_starting(now: Situation, choice: Choice) -> Choice:
    step = now.settings.max_step
    if step is None:
        return choice
    most = max(now.fleet.replicas, now.fleet.ready + step)
    return choice.at_most(most, Reason.MAX_STEP, f"scaleUp.maxStep lets {step} start at once")


def stay_under_the_ceiling(now: Situation, choice: Choice) -> Choice:
    if now.ceiling is None:
        return choice
    because = f"{now.ceiling.tried} pods did only {figure(now.ceiling.throughput)}/s, no more than fewer can"
    return choice.at_most(now.ceiling.pods, Reason.SCALING_INEFFECTIVE, because)


def wait_for_idle(now: Situation, choice: Choice) -> Choice:
    if not now.settings.wait_for_idle or not now.exposure.least:
        return choice
    because = (
        f"A pod that would go may be in a job longer than its grace period of {show(now.exposure.grace)} (to lift "
        "this wait, put the pod's name in its consumer's, raise terminationGracePeriodSeconds, or set "
        "scaleDown.waitForIdle to false)"
    )
    return choice.at_least(min(now.fleet.replicas, now.exposure.least), Reason.WAITING_FOR_IDLE, because)


def let_workers_create_a_missing_group(now: Situation, choice: Choice) -> Choice:
    """One stream of several has no group yet, so what waits in it is unknown."""
    if all(share.problem is not Problem.GROUP_MISSING for share in now.queue.shares):
        return choice
    because = "A stream has no group yet, and fallbackReplicas applies"
    return choice.at_least(now.settings.fallback_replicas, Reason.FALLBACK, because)


def within_bounds(settings: Settings, choice: Choice) -> Choice:
    if settings.paused_at is not None:
        return Choice(settings.paused_at, Reason.PAUSED, f"Paused at {settings.paused_at}.")
    choice = choice.at_least(settings.min_replicas, Reason.AT_MIN_REPLICAS, "minReplicas is higher")
    if settings.scheduled >= max(choice.replicas, 1):  # also when it only agrees, since it is why those pods are there
        choice = choice.overruled(settings.scheduled, Reason.SCHEDULED, "A schedule sets the floor")
    return choice.at_most(settings.max_replicas, Reason.AT_MAX_REPLICAS, "maxReplicas is lower")
