"""The forecast treats work as a fluid. Jobs that outlast a start have to be counted one by one."""

import math

from queuescaler.scaling.bounds import Cap, Floor
from queuescaler.scaling.decision import Reason, several
from queuescaler.scaling.formula import whole_pods
from queuescaler.scaling.inputs import Inputs
from queuescaler.scaling.settings import AIM

LAST_CALL = 1.5  # start-up times before a deadline


def no_more_pods_than_messages(inputs: Inputs) -> Cap | None:
    """A pod with no message to take does nothing, however late the others are."""
    if inputs.service_rate is None:
        return None
    occupancy, arriving = inputs.state.occupancy, inputs.arrival_rate.mean
    messages = inputs.queue.waiting + occupancy.in_progress + occupancy.caught
    for_arrivals = whole_pods(arriving / inputs.service_rate.mean) + occupancy.caught
    if not inputs.state.concurrency.several and _jobs_outlast(
        inputs, inputs.useful_seconds(inputs.settings.drain_time)
    ):
        # A pod can be started for each message as it comes, unless that would be too late.
        too_slow_by = max(0, inputs.startup - AIM * inputs.settings.drain_time)
        for_arrivals = min(for_arrivals, max(inputs.current, messages + round(arriving * too_slow_by)))
    because = f"There is work for only {messages}, and the arrivals need {for_arrivals}"
    return Cap(max(messages, for_arrivals), Reason.FEW_MESSAGES, because)


def room_for_each_message_that_is_due(inputs: Inputs) -> Floor | None:
    """With long jobs, no busy pod may come free before the deadline. A new pod takes a message at once."""
    state, due = inputs.state, messages_due(inputs)
    # Entries that a pod holds for long may also be short jobs, in a buffer.
    holding_time = state.jobs.holding_time or math.inf
    maybe_buffered = state.concurrency.several and state.service.measured and holding_time <= inputs.settings.drain_time
    long = _jobs_outlast(inputs, inputs.useful_seconds(inputs.settings.drain_time)) and not maybe_buffered
    if not due or not (a_pod_each_would_do(inputs) if state.silence.stalled else long):
        return None
    busy, added = min(inputs.busy_pods, state.occupancy.working), math.ceil(due / state.concurrency.slots)
    because = f"{several(due, 'message')} can't wait for long jobs: {busy} + {added} more"
    return Floor(busy + added, Reason.LONG_JOBS, because)


def one_more_if_nothing_moves(inputs: Inputs) -> Floor | None:
    """Whatever μ says: nothing has finished for longer than the oldest message can still wait."""
    state = inputs.state
    if not messages_due(inputs) or state.startup.on_their_way(inputs.time) or not state.occupancy.working:
        return None
    silence = state.silence.work.seconds
    if silence <= inputs.deadlines[0].seconds or inputs.most_urgent.age <= inputs.most_urgent.tolerated_wait:
        return None
    because = f"A message is nearly due and nothing moves: {inputs.fleet.replicas} + 1 more"
    return Floor(inputs.fleet.replicas + 1, Reason.DRAINING, because)


def keep_pods_in_long_jobs(inputs: Inputs) -> Floor | None:
    """Removing a pod saves nothing until its job ends."""
    state = inputs.state
    if not inputs.rate_is_learned and state.concurrency.several:
        return Floor(inputs.last_desired, Reason.LEARNING, "Too few jobs have finished to let a pod go")
    if state.silence.stalled:  # jobs that have gone silent may just be long ones
        busy = inputs.queue.in_flight
    elif not state.concurrency.several and (_jobs_outlast(inputs, 0) or not inputs.rate_is_learned):
        busy = inputs.busy_pods
    else:
        return None
    busy = min(busy, inputs.current)
    return Floor(busy, Reason.LONG_JOBS, f"Long jobs keep {busy} busy")


def messages_due(inputs: Inputs) -> int:
    """Those for which a pod has to be asked for now, or never."""
    return max((each.messages for each in inputs.deadlines if each.seconds <= LAST_CALL * inputs.startup), default=0)


def a_pod_each_would_do(inputs: Inputs) -> bool:
    """Stalled pods may be hung, or in long jobs. If maxReplicas has room for every message, the promise can be kept."""
    messages = inputs.queue.waiting + 2 * inputs.arrival_rate.mean * inputs.settings.drain_time
    needed = inputs.busy_pods + messages / inputs.state.concurrency.slots
    return inputs.queue.in_flight > 0 and needed <= inputs.settings.max_replicas


def _jobs_outlast(inputs: Inputs, seconds: float) -> bool:
    return inputs.job_seconds > max(seconds, inputs.startup)
