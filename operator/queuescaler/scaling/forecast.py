"""The fewest pods that begin every message in time: enough for the flow, and enough for each deadline."""

from collections import Counter, defaultdict
from statistics import fmean

from queuescaler.scaling.bounds import Cap, Choice, Floor, resolve
from queuescaler.scaling.decision import Reason, figure, rounded, several
from queuescaler.scaling.estimate.average import Estimate
from queuescaler.scaling.estimate.backlog import Deadline
from queuescaler.scaling.formula import whole_pods
from queuescaler.scaling.inputs import Inputs

PAYBACK = 4  # drain times over which a backlog that is in no danger is worked off
ROUNDING = 0.1  # pods; a need this far above a whole number is left to the queue


def forecast(inputs: Inputs) -> Choice:
    rate = inputs.service_rate
    if rate is None:
        return Choice(
            inputs.last_desired, Reason.LEARNING, f"A pod's rate is not known yet: keeping {inputs.last_desired}."
        )
    for_long_jobs = _pods_for_long_jobs(inputs)
    bounds = (_within_doubt(inputs, rate), _worth_growing(inputs, rate, for_long_jobs), _for_deadlines(inputs, rate))
    return resolve(_for_the_flow(inputs, rate.mean, for_long_jobs), bounds)


def _for_the_flow(inputs: Inputs, rate: float, for_long_jobs: float) -> Choice:
    need = rounded(_demand(inputs) / rate + for_long_jobs)
    replicas, arriving, drain_time = _whole(need), inputs.arrival_rate.mean, inputs.settings.drain_time
    terms = [f"{figure(arriving)}/s arriving"]
    terms += (f"{waiting} waiting / {figure(seconds)}s" for seconds, waiting in _waiting_by_payback(inputs).items())
    if inputs.buffered:
        terms.append(f"{inputs.buffered} prefetched / {figure(drain_time)}s")
    demand = f"({' + '.join(terms)})" if len(terms) > 1 else terms[0]
    long_jobs = f" + {figure(for_long_jobs)} for long jobs" if for_long_jobs else ""
    reason = Reason.DRAINING if replicas > whole_pods(arriving / rate + for_long_jobs) else Reason.STEADY
    guessed = "" if inputs.rate_is_learned else "A pod's rate is not known yet, and is guessed from its jobs' ages. "
    message = f"{guessed}{demand} / {figure(rate)}/s a pod{long_jobs} = {figure(need)} pods, so {replicas}."
    return Choice(replicas, reason, message)


def _demand(inputs: Inputs) -> float:
    """Messages a second. What sits in buffers counts for more, since a new pod can only keep it from growing."""
    backlog = sum(waiting / seconds for seconds, waiting in _waiting_by_payback(inputs).items())
    return inputs.arrival_rate.mean + (backlog + inputs.buffered / rounded(inputs.settings.drain_time))


def _waiting_by_payback(inputs: Inputs) -> dict[float, int]:
    waiting: dict[float, int] = defaultdict(int)
    for queue in inputs.queues:
        if queue.reading.waiting:
            waiting[rounded(PAYBACK * queue.drain_time)] += queue.reading.waiting
    return waiting


def _whole(need: float) -> int:
    return whole_pods(need - ROUNDING)


def _pods_for_long_jobs(inputs: Inputs) -> float:
    """Those that are caught now, and those that the next messages will catch before a new pod could take over."""
    jobs, occupancy = inputs.state.jobs, inputs.state.occupancy
    if not occupancy.caught:
        return 0
    coming = jobs.long_share * (inputs.queue.waiting + inputs.arrival_rate.mean * inputs.startup)
    lasting = min(1, fmean(held.seconds for held in jobs.long_held(inputs.queue)) / inputs.settings.drain_time)
    return rounded(occupancy.caught + coming * lasting * occupancy.caught_per_entry)


def _within_doubt(inputs: Inputs, rate: Estimate) -> Floor:
    """A pod that goes because of noise in λ or μ has to be started again."""
    arrivals, caught = inputs.arrival_rate, inputs.state.occupancy.caught
    arriving = rounded(min(arrivals.high, 2 * arrivals.mean - arrivals.low))  # `high` also counts an unproven rise
    need, long_jobs = rounded(arriving / rate.low + caught), f" + {caught} in long jobs" if caught else ""
    rates = f"{figure(arriving)}/s arriving and {figure(rate.low)}/s a pod{long_jobs}"
    because = f"It may be {rates}, or {figure(need)} pods, and {inputs.current} are there"
    return Floor(min(inputs.current, _whole(need)), Reason.STEADY, because)


def _worth_growing(inputs: Inputs, rate: Estimate, for_long_jobs: float) -> Cap:
    """The flow adds pods only if the wait will be past what is tolerated by the time that they could help."""
    if not inputs.rate_is_learned:
        return Cap(inputs.current, Reason.LEARNING, "A guess is no ground for growth")
    state = inputs.state
    capacity = (inputs.fleet.replicas - for_long_jobs) * rate.mean
    # What pods hold may not have been begun. Buffers count twice, since the last in one waits twice the mean.
    held = state.occupancy.in_progress + inputs.buffered if state.concurrency.several else 0
    waiting = sum(each.reading.waiting * (inputs.settings.drain_time / each.drain_time) for each in inputs.queues)
    waiting_then = waiting + held + (inputs.arrival_rate.high - capacity) * inputs.startup
    if waiting_then <= capacity * inputs.settings.tolerated_wait and not state.losses.overflowing(inputs.time):
        return Cap(inputs.current, Reason.STEADY, "The wait is too short to be worth a new pod")
    need = rounded(_demand(inputs) / rate.high + for_long_jobs)
    because = f"A pod may do {figure(rate.high)}/s, which makes it {figure(need)}, and {inputs.current} are there"
    return Cap(max(inputs.current, _whole(need)), Reason.STEADY, because)


def _for_deadlines(inputs: Inputs, rate: Estimate) -> Floor | None:
    deadlines = list(inputs.deadlines)
    for queue in inputs.queues if inputs.rate_is_learned else ():  # what arrives during a start has a deadline too
        messages = queue.reading.waiting + round(queue.arrival_rate * inputs.startup)
        deadlines.append(queue.deadline(messages, inputs.startup + queue.drain_time))
    deadlines = [deadline for deadline in deadlines if deadline.messages]
    if not deadlines:
        return None
    grow = _to_grow(inputs, deadlines, rate.high)
    return grow if grow.replicas > inputs.fleet.replicas else _to_keep(inputs, deadlines, rate.mean)


def _to_grow(inputs: Inputs, deadlines: list[Deadline], rate: float) -> Floor:
    """Credits the pods that are at work or on their way, and gives what is left over to new ones."""
    available, replicas, startup = inputs.state.occupancy.available, inputs.fleet.replicas, inputs.startup
    on_their_way = Counter(inputs.state.startup.seconds_to_go(inputs.time))

    def shortfall(deadline: Deadline) -> tuple[float, int, float, float, float, float]:
        seconds = max(deadline.seconds - deadline.margin, startup + inputs.useful_seconds(deadline.drain_time))
        credit = available * seconds + sum(max(0, seconds - to_go) * pods for to_go, pods in on_their_way.items())
        work, each = deadline.messages / rate, seconds - startup
        return (work - credit) / each, deadline.messages, seconds, work, credit, each

    _, messages, *figures = max(map(shortfall, deadlines))
    seconds, work, credit, each = map(rounded, figures)
    because = (
        f"{several(messages, 'message')} must begin within {figure(seconds)}s, which takes {figure(work)} pod-seconds "
        f"at {figure(rate)}/s a pod. The {replicas} there can give {figure(credit)}, and each new pod {figure(each)}"
    )
    return Floor(replicas + whole_pods((work - credit) / each), Reason.DRAINING, because)


def _to_keep(inputs: Inputs, deadlines: list[Deadline], rate: float) -> Floor:
    """Pods that are there need no start, so they are held to the deadline itself."""
    times = ((deadline.messages, max(deadline.seconds - deadline.margin, 1)) for deadline in deadlines)
    messages, seconds = max(times, key=lambda each: each[0] / each[1])
    seconds, caught = rounded(seconds), inputs.state.occupancy.caught
    need = rounded(messages / seconds / rate + caught)
    because = f"{several(messages, 'message')} must begin within {figure(seconds)}s, which takes {figure(need)} pods"
    because += f" with the {caught} in long jobs" if caught else ""
    if need > inputs.current:
        because += f". None of the {inputs.current} there can go, though a new one is not worth its start"
        return Floor(inputs.current, Reason.DRAINING, because)
    return Floor(whole_pods(need), Reason.DRAINING, because)
