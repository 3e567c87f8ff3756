"""When more pods would be a guess, or would do no better than those that are there."""

import math

from queuescaler.scaling.bounds import Cap
from queuescaler.scaling.decision import Reason, several
from queuescaler.scaling.guards.long_jobs import a_pod_each_would_do, messages_due
from queuescaler.scaling.inputs import Inputs

UNPROVEN_GROWTH = 4  # pods to ask for, for each that works or each round of jobs that has finished
STEP = 1.25  # the growth that is tried where more would probably not help


def while_the_rate_is_unproven(inputs: Inputs) -> Cap | None:
    """A μ from a handful of jobs may be far out, and so may a floor, until a backlog has measured it."""
    state, service = inputs.state, inputs.state.service
    if inputs.settings.service_rate or (service.rate and not service.average.total.seconds):  # the user's, or a hint
        return None
    if service.rate and not service.measured and inputs.most_urgent.age < inputs.most_urgent.tolerated_wait:
        return Cap(inputs.current, Reason.LEARNING, "The pods have not been full yet, and may be faster than that")
    rounds = round(service.average.total.events / state.concurrency.slots)
    most = UNPROVEN_GROWTH * max(1, state.occupancy.working, rounds)
    return Cap(max(inputs.current, most), Reason.LEARNING, "Too few jobs have finished to be sure")


def while_workers_are_stalled(inputs: Inputs) -> Cap | None:
    """A few more are tried, in case those that are there are only caught in long jobs."""
    silence = inputs.state.silence
    if not (silence.stalled or (silence.pods and inputs.state.occupancy.caught)):
        return None
    if messages_due(inputs) and a_pod_each_would_do(inputs):
        return None
    most = max(inputs.last_desired, math.ceil(STEP * silence.pods), silence.pods + 2)
    return Cap(most, Reason.WORKERS_STALLED, "The ready pods are finishing nothing")


def during_an_outage(inputs: Inputs) -> Cap | None:
    """New pods would fail too. The workers find out by themselves when it is over."""
    if not inputs.state.outage:
        return None
    because = "The workers have paused, since nearly every message fails"
    return Cap(inputs.current, Reason.WORKERS_STALLED, because, names_the_reason=True)


def while_no_job_has_finished(inputs: Inputs) -> Cap | None:
    """If the first jobs are so long that not even maxReplicas could keep up with the arrivals, they are likely hung."""
    rate = inputs.service_rate
    if inputs.rate_is_learned or rate is None or inputs.arrival_rate.mean <= inputs.settings.max_replicas * rate.mean:
        return None
    because = "Jobs that long would be more than maxReplicas can do, and may be hung"
    return Cap(max(inputs.current, UNPROVEN_GROWTH), Reason.LEARNING, because)  # a few are tried, in case only one is


def while_pods_are_overdue(inputs: Inputs) -> Cap | None:
    """New pods would queue up behind them. A little room is left, so that one bad pod can't block the rest."""
    overdue = inputs.state.startup.overdue(inputs.time)
    if not overdue:
        return None
    most = max(inputs.last_desired, math.ceil(STEP * inputs.fleet.ready) + 1)
    return Cap(most, Reason.PODS_NOT_READY, f"Still waiting for {several(overdue, 'pod')} to start")


def max_step(inputs: Inputs) -> Cap | None:
    step, fleet = inputs.settings.max_step, inputs.fleet
    if step is None:
        return None
    return Cap(max(fleet.replicas, fleet.ready + step), Reason.MAX_STEP, f"scaleUp.maxStep lets {step} start at once")
