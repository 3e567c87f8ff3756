"""The second tier: evidence that more pods can't help, or that pods must stay. `running_jobs.py` is part of it."""

import math

from queuescaler.scaling.decision import Cap, Floor, Reason, figure, several
from queuescaler.scaling.estimate.jobs import LONG
from queuescaler.scaling.estimate.limit import TRIAL_SIZE
from queuescaler.scaling.estimate.startup import MIN_STUCK_SECONDS
from queuescaler.scaling.inputs import Inputs
from queuescaler.scaling.sample import Effect
from queuescaler.scaling.settings import MIN_WINDOW_SECONDS

STEP = 1.25  # the growth that is tried where more would probably not help


def while_nothing_finishes(inputs: Inputs) -> Cap | None:
    """They may be hung, or in long jobs. A few more are tried, or a slot for each message if maxReplicas has room."""
    state, stall = inputs.state, inputs.state.stall
    if state.outage:
        return Cap(inputs.current, Reason.WORKERS_STALLED, "The workers have paused, since nearly every message fails")
    messages = inputs.queue.waiting + 2 * inputs.arrival_rate * inputs.settings.drain_time
    a_slot_each = inputs.queue.in_flight + messages <= inputs.settings.max_replicas * state.concurrency.slots
    doubtful = stall.unusual or (stall.pods and (state.occupancy.caught or not inputs.rate_is_learned))
    if not doubtful or (inputs.queue.in_flight and a_slot_each):
        return None
    reason, most = Reason.WORKERS_STALLED if stall.unusual else Reason.LEARNING, math.ceil(STEP * (stall.pods + 1))
    return Cap(max(state.last_desired, most), reason, "The ready pods are finishing nothing")


def while_pods_dont_start(inputs: Inputs) -> Cap | None:
    """New pods would queue up behind them. A little room is left, so that one bad pod can't block the rest."""
    startup = inputs.state.startup
    if not (overdue := startup.overdue(inputs.time)):
        return None
    maybe_only_slow = inputs.time - startup.starts[0].asked_at < MIN_STUCK_SECONDS  # so the arrivals get their pods
    for_arrivals = math.ceil(STEP * inputs.load) + inputs.state.occupancy.caught if maybe_only_slow else 0
    most = max(inputs.state.last_desired, math.ceil(STEP * inputs.fleet.ready) + 1, for_arrivals)
    return Cap(most, Reason.PODS_NOT_READY, f"Still waiting for {several(overdue, 'pod')} to start")


def for_a_limit_downstream(inputs: Inputs) -> Cap | None:
    experiment = inputs.state.experiment
    if limit := experiment.limit:
        because = f"{limit.tried} pods did only {figure(limit.throughput)}/s"
        if experiment.confirmed:
            return Cap(limit.replicas, Reason.SCALING_INEFFECTIVE, f"{because}, which {limit.replicas} can do")
        return Cap(limit.replicas, Reason.LEARNING, f"{because}. Trying whether fewer do as much")
    # At maxReplicas, that is the reason to give. With long jobs, a trial would outlast the messages' patience.
    suspected, too_slow = experiment.suspected, LONG * inputs.state.jobs.holding_time > inputs.settings.tolerated_wait
    if suspected is None or too_slow or inputs.current >= inputs.settings.max_replicas:
        return None
    size = round((experiment.latest if experiment.latest.seconds > 2 * MIN_WINDOW_SECONDS else suspected).pods)
    because = f"There may be a limit downstream. Trying whether more than {size} pods get more done"
    return Cap(max(inputs.current, math.ceil(TRIAL_SIZE * size)), Reason.LEARNING, because)


def for_what_is_unseen(inputs: Inputs) -> Floor | None:
    floors = {Effect.HOLDS: inputs.state.last_desired, Effect.KEEPS_ONE_POD: 1}
    least = max((floors.get(remark.effect, 0) for remark in inputs.queue.remarks), default=0)
    return Floor(least, Reason.UNSEEN_WORK, "There may be work that can't be seen") if least else None
