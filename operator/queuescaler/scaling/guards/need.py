"""The first tier: caps that doubt the forecast, and floors for what it does not see. The floors outrank the caps."""

import math

from queuescaler.resource.durations import show
from queuescaler.scaling.decision import Cap, Floor, Reason, figure, rounded, several, whole_pods
from queuescaler.scaling.estimate.jobs import MAX_FIRST_JOB_SECONDS
from queuescaler.scaling.forecast import to_meet, whole
from queuescaler.scaling.inputs import MIN_DELAY_SECONDS, Inputs
from queuescaler.scaling.settings import AIM, MIN_HISTORY_SECONDS, MIN_WINDOW_SECONDS

CHANCE = 2  # standard deviations of the arrivals, that spare pods allow for


def while_learning(inputs: Inputs) -> Cap | None:
    service = inputs.state.service
    if inputs.settings.service_rate or service.measured or not service.rate or inputs.state.transient.full:
        return None
    return Cap(inputs.current, Reason.LEARNING, "The pods have not been full yet, and may be faster than that")


def no_more_pods_than_messages(inputs: Inputs) -> Cap | None:
    """Where jobs outlast a start, a pod can be started for each message as it comes, unless that would be too late."""
    occupancy, startup = inputs.state.occupancy, inputs.startup
    messages = inputs.queue.waiting + occupancy.in_progress + occupancy.caught
    for_arrivals = whole_pods(inputs.load) + occupancy.caught
    if inputs.state.concurrency.one_at_a_time and inputs.job_seconds > max(startup, MIN_DELAY_SECONDS):
        for_arrivals = messages + round(inputs.arrival_rate * max(0, startup - AIM * inputs.settings.drain_time))
    because = f"There is work for only {messages}, and the arrivals need {for_arrivals}"
    return Cap(max(messages, for_arrivals), Reason.FEW_MESSAGES, because) if inputs.service_rate else None


def at_the_pace(inputs: Inputs) -> Floor | None:
    """Whatever μ says: the messages for which a pod must be asked for now, against how fast others have begun."""
    pace = inputs.state.pace
    if pace.seconds < MIN_WINDOW_SECONDS or not pace.exposure or not (inputs.queue.in_flight or pace.events):
        return None
    due, rate = [each for each in inputs.deadlines if each.seconds <= inputs.lead], (pace.events + 1) / pace.exposure
    return to_meet(inputs, due, rate, inputs.state.occupancy.working, "At the pace so far") if due else None


def for_long_jobs(inputs: Inputs) -> Floor | None:
    """Removing a pod saves nothing until its job ends. Jobs that go on and on are left to `running_jobs.py`."""
    state, queue = inputs.state, inputs.queue
    long = state.concurrency.one_at_a_time and inputs.job_seconds > inputs.startup
    busy = state.occupancy.in_progress + state.occupancy.caught if long else 0
    if state.stall.unusual or not inputs.rate_is_learned:  # jobs that have gone silent may just be long ones
        busy = queue.in_flight
    patience = max(MAX_FIRST_JOB_SECONDS, 2 * inputs.job_seconds * inputs.rate_is_learned)
    busy = min(busy, queue.in_flight - queue.held_longer_than(patience), inputs.current)
    return Floor(busy, Reason.LONG_JOBS, f"Long jobs keep {busy} busy")


def spare_pods(inputs: Inputs, reserve: int) -> Floor | None:
    load, rate, drain_time, floors = inputs.load, inputs.service_rate, inputs.settings.drain_time, []
    if percent := inputs.settings.target_utilization:
        because = f"targetUtilization is {percent}%"
        floors.append(Floor(whole_pods(100 * load / percent), Reason.TARGET_UTILIZATION, because))
    # Square-root staffing, unless the queue can absorb chance. A floor for μ has spare pods in it already.
    measured = inputs.state.service.measured or inputs.settings.service_rate
    if rate and measured and inputs.reaction_time > AIM * drain_time:
        absorbed = math.sqrt(inputs.arrival_rate * inputs.reaction_time) / (rate * drain_time / CHANCE)
        spare = rounded(CHANCE * min(math.sqrt(load / inputs.state.concurrency.slots), absorbed))
        because = f"A new pod helps after {show(inputs.reaction_time)}, which is longer than drainTime allows: "
        because += f"{figure(spare)} pods stay spare"
        floors.append(Floor(whole(load + spare), Reason.HEADROOM, because))
    if reserve:
        base = max(whole(load) + inputs.state.occupancy.caught, inputs.settings.min_replicas)
        because = f"Messages have been late, and onTimeTarget keeps {several(reserve, 'spare pod')} beside the {base}"
        floors.append(Floor(base + reserve, Reason.RESERVE, because))
    return max(floors, default=None)


def for_jobs_falling_due(inputs: Inputs) -> Floor | None:
    """Pods are asked for one start ahead. Delayed jobs that fall due evenly are in the arrival rate already."""
    ahead = inputs.lead
    if not inputs.queue.upcoming or inputs.queue.upcoming[0].seconds > ahead:
        return None
    lumps = []
    for queue in inputs.queues:
        soon = sum(each.messages for each in queue.reading.upcoming if each.seconds <= ahead)
        lumps.append((max(0, round(soon - CHANCE * ahead * queue.arrival_rate)), queue.drain_time))
    messages = sum(count for count, _ in lumps)
    if not messages or inputs.service_rate is None:  # it takes a worker to move a delayed job to its queue
        return Floor(1, Reason.FALLING_DUE, "A delayed job will soon be due")
    seconds = rounded(AIM * messages / sum(count / drain_time for count, drain_time in lumps))
    need = rounded(inputs.load + messages / seconds / inputs.service_rate)
    most = math.ceil(inputs.load + messages / inputs.state.concurrency.slots)
    because = f"{several(messages, 'delayed job')} will soon be due, to begin within {figure(seconds)}s, "
    because += f"which takes {figure(need)} pods" if whole_pods(need) <= most else "and each gets a slot"
    return Floor(min(whole_pods(need), most), Reason.FALLING_DUE, because)


def awake_or_asleep(inputs: Inputs) -> Floor | Cap:
    state, queue = inputs.state, inputs.queue
    idle_for, watched_for = inputs.time - state.last_work_at, inputs.time - state.watched_since
    if queue.waiting or queue.claimed or queue.in_flight or (watched_for and not idle_for):
        return Floor(1, Reason.AWAKE, "There is work in the stream")
    idle_timeout = inputs.delay * (2 if inputs.settings.scale_down_delay is None else 1)
    if state.last_desired and (idle_for < idle_timeout or watched_for < MIN_HISTORY_SECONDS):
        return Floor(1, Reason.AWAKE, f"The stream has been idle for less than {show(idle_timeout)}")
    return Cap(0, Reason.ASLEEP, "Nothing is waiting or in flight")


def scale_down_delay(inputs: Inputs, replicas: int) -> tuple[Floor | None, tuple[tuple[float, int], ...]]:
    """A pod that goes too soon costs a start to get back. Also returns the needs that no later one has matched."""
    delay, replicas = inputs.delay, min(replicas, inputs.settings.max_replicas)
    higher = (each for each in inputs.state.recent_needs if each[1] > replicas > 0 and inputs.time - each[0] <= delay)
    needs = (*higher, (inputs.time, replicas))
    if all(queue.allowed for queue in inputs.queues):  # the library states what more pods would do: nothing
        return None, needs[-1:]
    if replicas and inputs.time - inputs.state.watched_since < max(MIN_HISTORY_SECONDS, delay):
        return Floor(inputs.state.last_desired, Reason.HOLDING, "There is too little history to scale down on"), needs
    if (inputs.queue.buffered_age or 0) > inputs.settings.tolerated_wait:  # a worker that is stopped may drop them
        return Floor(inputs.current, Reason.HOLDING, "Messages have long been waiting in the workers' buffers"), needs
    because = f"More were needed within the last {show(delay)}"
    return Floor(min(inputs.current, needs[0][1]), Reason.HOLDING, because), needs
