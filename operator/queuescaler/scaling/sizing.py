"""The sum: how many pods the arrivals and the deadlines need."""

import math
from typing import NamedTuple

from queuescaler.resource.durations import show
from queuescaler.scaling.deadlines import Deadline
from queuescaler.scaling.decision import Choice, Reason, figure, several
from queuescaler.scaling.formula import pods_to_drain, whole_pods
from queuescaler.scaling.situation import Situation

# Times are in drain times.
AIM = 0.8  # plan to start every message by then; the rest is for error
TOLERATED = 0.35  # a shorter wait is not worth a new pod
PAYBACK = 4  # a backlog that is in no danger is worked off over this long
USEFUL = 0.25  # a new pod is given at least this long to help, even with a deadline that it can't make
ROUNDING = 0.1  # pods; a need this far above a whole number is left to the queue


class _Demand(NamedTuple):
    pods: float
    messages: float
    seconds: float


def size(now: Situation) -> Choice:
    if now.service_rate is None:
        return Choice(now.asked, Reason.LEARNING, f"A pod's rate is not known yet: keeping {now.asked}.")
    flow = _for_the_flow(now, now.service_rate)
    newcomers = Deadline(now.queue.waiting + round(now.arrival_rate * now.startup), -now.startup)
    deadlines = [*now.deadlines, newcomers]

    grow = max(_to_grow(now, now.service_rate, deadline) for deadline in deadlines)
    if grow.pods > now.fleet.replicas:
        return flow.at_least(
            whole_pods(grow.pods),
            Reason.DRAINING,
            f"{several(grow.messages, 'message')} must start within {show(grow.seconds)}, with "
            f"{several(now.fleet.ready, 'pod')} ready and {show(now.startup)} for a start",
        )
    if not _wait_will_matter(now, now.service_rate):
        flow = flow.at_most(now.current, Reason.STEADY, "The wait is too short to be worth a new pod")
    keep = max(_to_keep(now, now.service_rate, deadline) for deadline in deadlines)
    return flow.at_least(
        min(now.current, whole_pods(keep.pods)),
        Reason.DRAINING,
        f"{several(keep.messages, 'message')} must start within {show(keep.seconds)}",
    )


def _for_the_flow(now: Situation, service_rate: float) -> Choice:
    waiting, payback = now.queue.waiting, PAYBACK * now.settings.drain_time
    need = pods_to_drain(now.arrival_rate, service_rate, waiting, payback)
    replicas = math.ceil(need - ROUNDING)
    draining = replicas > whole_pods(now.arrival_rate / service_rate)
    demand = f"{figure(now.arrival_rate)}/s arriving"
    if waiting:
        demand = f"({demand} + {waiting} waiting / {show(payback)})"
    message = f"{demand} / {figure(service_rate)}/s a pod = {figure(need)} pods, so {replicas}."
    return Choice(replicas, Reason.DRAINING if draining else Reason.STEADY, message)


def _wait_will_matter(now: Situation, service_rate: float) -> bool:
    """Whether the wait will pass what is tolerated by the time a pod asked for now could help."""
    capacity = now.fleet.replicas * service_rate
    buffered = 0 if now.one_at_a_time else now.in_hand  # a pod that holds many may not have begun them
    waiting_then = now.queue.waiting + buffered + (now.latest_arrival_rate - capacity) * now.startup
    return now.overflowing or waiting_then > capacity * TOLERATED * now.settings.drain_time


def _time_left(now: Situation, deadline: Deadline) -> float:
    return AIM * now.settings.drain_time - deadline.age


def _to_keep(now: Situation, service_rate: float, deadline: Deadline) -> _Demand:
    """Running pods need no start, so they are judged against the true deadline."""
    seconds = max(_time_left(now, deadline), 1)
    return _Demand(deadline.messages / service_rate / seconds, deadline.messages, seconds)


def _to_grow(now: Situation, service_rate: float, deadline: Deadline) -> _Demand:
    """Credits the pods that are ready or on their way, and gives what is left over to new ones."""
    seconds = max(_time_left(now, deadline), now.startup + USEFUL * now.settings.drain_time)
    credit = now.fleet.replicas * seconds - now.seconds_lost_starting
    added = (deadline.messages / service_rate - credit) / (seconds - now.startup)
    return _Demand(now.fleet.replicas + added, deadline.messages, seconds)
