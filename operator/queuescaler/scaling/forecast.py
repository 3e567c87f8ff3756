"""The fewest pods that begin every message in time: enough for the flow, and enough for each deadline."""

import math
from collections import Counter, defaultdict

from queuescaler.resource.durations import show
from queuescaler.scaling.decision import Cap, Choice, Floor, Reason, figure, resolve, rounded, several, whole_pods
from queuescaler.scaling.inputs import Deadline, Inputs
from queuescaler.scaling.settings import USEFUL

PAYBACK = 4  # drain times over which a backlog that is in no danger is worked off
DOUBT_PERCENT = 60  # of a standard deviation. More would keep the fleet steadier, at a price
ROUNDING = 0.1  # pods; a need this far above a whole number is left to the queue


def forecast(inputs: Inputs) -> Choice:
    rate, kept = inputs.service_rate, inputs.state.last_desired
    if rate is None:
        return Choice(kept, Reason.LEARNING, f"A pod's rate is not known yet: keeping {kept}.")
    backlogs: dict[tuple[str, float], int] = defaultdict(int)
    for queue in inputs.queues:
        backlogs["waiting", rounded(PAYBACK * queue.drain_time * inputs.slack)] += queue.waiting
    # What sits in buffers counts for more, since a new pod can only keep it from growing.
    backlogs["prefetched", rounded(inputs.settings.drain_time)] = inputs.queue.buffered
    demand = inputs.arrival_rate + sum(count / seconds for (_, seconds), count in backlogs.items())
    long_jobs = inputs.state.occupancy.caught
    need = rounded(demand / rate + long_jobs)

    terms = "".join(f" + {count} {what} / {figure(seconds)}s" for (what, seconds), count in backlogs.items() if count)
    arriving = f"{figure(inputs.arrival_rate)}/s arriving"
    message = "" if inputs.rate_is_learned else "A pod's rate is not known yet, and is guessed from its jobs' ages. "
    message += f"{f'({arriving}{terms})' if terms else arriving} / {figure(rate)}/s a pod"
    message += f" + {figure(long_jobs)} for {'deaf pods' if inputs.queue.deaf else 'long jobs'}" if long_jobs else ""
    reason = Reason.DRAINING if whole(need) > whole_pods(inputs.load + long_jobs) else Reason.STEADY
    flow = Choice(whole(need), reason, f"{message} = {figure(need)} pods, so {whole(need)}.")
    deadlines = _for_deadlines(inputs, rate) if inputs.deadlines else None
    return resolve(flow, _worth_growing(inputs, rate, long_jobs), _within_doubt(inputs), deadlines)


def whole(need: float) -> int:
    return whole_pods(need - ROUNDING)


def _within_doubt(inputs: Inputs) -> Floor:
    """A pod that goes because of noise in λ or μ has to be started again."""
    evidence = inputs.state.arrivals.flow.total, inputs.state.service.average.total
    percent = round(sum(DOUBT_PERCENT / math.sqrt(max(1, each.events)) for each in evidence))
    need = whole(inputs.load * (1 + percent / 100) + inputs.state.occupancy.caught)
    return Floor(min(inputs.current, need), Reason.STEADY, f"The load may be {percent}% higher, and pods are there")


def _worth_growing(inputs: Inputs, rate: float, for_long_jobs: float) -> Cap | None:
    """The flow adds pods only if the wait will be past what is tolerated by the time that they could help."""
    if not inputs.rate_is_learned:
        return Cap(inputs.current, Reason.LEARNING, "A guess is no ground for growth")
    state, capacity = inputs.state, (inputs.fleet.replicas - for_long_jobs) * rate
    # What pods hold may not have been begun. Buffers count twice, since the last in one waits twice the mean.
    held = state.occupancy.in_progress + inputs.queue.buffered if state.concurrency.several else 0
    waiting = sum(each.reading.waiting * (inputs.settings.drain_time / each.drain_time) for each in inputs.queues)
    waiting_then = waiting + held + (inputs.arrival_rate - capacity) * inputs.startup
    if waiting_then > capacity * inputs.settings.tolerated_wait * inputs.slack or state.losses.recent(inputs.time):
        return None
    return Cap(inputs.current, Reason.STEADY, "The wait is too short to be worth a new pod")


def _for_deadlines(inputs: Inputs, rate: float) -> Floor:
    deadlines, caught = inputs.deadlines, inputs.state.occupancy.caught
    if grow := to_meet(inputs, deadlines, rate, inputs.state.occupancy.working - caught, f"At {figure(rate)}/s a pod"):
        return grow
    # Pods that are there need no start, so they are held to the deadline itself.
    messages, aim = max(deadlines, key=lambda each: each.messages / max(each.seconds, 1))
    seconds, what = rounded(max(aim, 1)), several(messages, "message")
    if (need := rounded(messages / seconds / rate + caught)) <= inputs.current:
        long_jobs = f" with the {caught} in long jobs" if caught else ""
        because = f"{what} must begin within {figure(seconds)}s, which takes {figure(need)} pods{long_jobs}"
        return Floor(whole_pods(need), Reason.DRAINING, because)
    to_go = inputs.state.startup.seconds_to_go(inputs.time)
    left = (messages / rate + sum(to_go)) / max(1, inputs.fleet.replicas - caught)
    pods = f"{len(to_go)} of the pods are starting, and all together" if to_go else "The pods"
    return Floor(inputs.current, Reason.DRAINING, f"{what} can't wait. {pods} should clear them in about {show(left)}")


def to_meet(inputs: Inputs, deadlines: list[Deadline], rate: float, working: int, at: str) -> Floor | None:
    """More pods, if those that are at work or on their way will begin too few messages by some deadline."""
    replicas, startup, slots = inputs.fleet.replicas, inputs.startup, inputs.state.concurrency.slots
    on_their_way = Counter(inputs.state.startup.seconds_to_go(inputs.time)).items()
    # Without a least time, a deadline that a new pod can barely make would ask for any number of them.
    useful = USEFUL * max(inputs.settings.drain_time, startup)
    earliest = startup + (useful if rate * useful > slots else 0)  # with long jobs, a new pod fills its slots at once

    def shortfall(deadline: Deadline) -> tuple[float, int, float, float, float]:
        seconds = max(deadline.seconds, earliest)
        begun, each = rate * working * seconds, max(slots, rate * (seconds - startup))
        begun -= min(begun, math.sqrt(begun))  # since jobs end by chance
        begun += sum(pods * max(slots, rate * (seconds - to_go)) for to_go, pods in on_their_way if to_go <= seconds)
        return (deadline.messages - begun) / each, deadline.messages, seconds, begun, each

    _, messages, *figures = max(map(shortfall, deadlines))
    seconds, begun, each = map(rounded, figures)
    because = f"{several(messages, 'message')} must begin within {figure(seconds)}s. "
    because += f"{at}, the {replicas} there will begin {figure(begun)}, and each new pod {figure(each)}"
    more = whole_pods((messages - begun) / each)
    return Floor(replicas + more, Reason.DRAINING, because) if more > 0 else None
