"""Whether the promise is being kept, and if not, the cause that is most worth knowing."""

import math

from queuescaler.resource.durations import show
from queuescaler.scaling.decision import Alarm, Choice, Reason, Trouble, figure, several
from queuescaler.scaling.estimate.jobs import LARGEST_USUAL_READ
from queuescaler.scaling.inputs import Inputs
from queuescaler.scaling.settings import AIM, MIN_HISTORY_SECONDS, TOLERATED

_READ_FEWER = "Give XREADGROUP a small COUNT (taskiq: xread_count; FastStream: max_records)."


def alarm(inputs: Inputs, choice: Choice) -> Alarm | None:
    return _broken(inputs) or _prefetching(inputs) or _behind(inputs, choice) or _not_acknowledging(inputs)


def _broken(inputs: Inputs) -> Alarm | None:
    state, fleet = inputs.state, inputs.fleet
    if lost := state.losses.recent(inputs.time):
        return Alarm(
            Trouble.MESSAGES_LOST, f"About {lost} messages were trimmed from the stream before anyone read them."
        )
    if fleet.obstacle:
        return Alarm(Trouble.PODS_NOT_READY, f"{fleet.ready} of {fleet.replicas} pods are ready. {fleet.obstacle}")
    if state.outage:
        message = "The workers have paused, since nearly every message fails. Their logs say why."
        return Alarm(Trouble.WORKERS_STALLED, message)
    if state.stall.unusual and state.stall.seconds >= MIN_HISTORY_SECONDS:
        return Alarm(
            Trouble.WORKERS_STALLED,
            f"The ready pods have finished nothing for {show(state.stall.seconds)}. "
            "If a job takes that long, set workers.jobDuration.",
        )
    if stuck := state.startup.stuck(inputs.time):
        return Alarm(Trouble.PODS_NOT_READY, f"{stuck} of {inputs.fleet.replicas} pods are not becoming ready.")
    return None


def _prefetching(inputs: Inputs) -> Alarm | None:
    queue, settings = inputs.queue, inputs.settings
    if any((each.reading.buffered_age or 0) > AIM * each.drain_time for each in inputs.queues):  # it runs a little low
        return Alarm(
            Trouble.PREFETCHING,
            f"{several(queue.buffered, 'message')} wait in a worker's own buffer, where no other pod can take them, "
            f"the oldest for {show(queue.buffered_age or 0)}. {_READ_FEWER}",
        )
    # So large a read need not be late yet to be worth a warning.
    largest, pod_age = max(LARGEST_USUAL_READ, settings.concurrency or 0), inputs.fleet.oldest_pod_age or math.inf
    reads = (held.entries for held in queue.held if held.consumer and settings.tolerated_wait < held.seconds <= pod_age)
    if (entries := max(reads, default=0)) > largest and inputs.state.jobs.acknowledging:
        return Alarm(
            Trouble.PREFETCHING,
            f"One read took {entries} messages or more, which no other pod can help with. {_READ_FEWER} "
            "If a pod does work on that many at once, set workers.concurrency.",
        )
    return None


def _behind(inputs: Inputs, choice: Choice) -> Alarm | None:
    queue, settings, limit = inputs.queue, inputs.settings, inputs.state.experiment.limit
    urgent = inputs.most_urgent
    if limit and inputs.state.experiment.confirmed and queue.waiting and choice.replicas >= limit.replicas:
        message = f"{limit.tried} pods did only {figure(limit.throughput)}/s: the limit is downstream."
        return Alarm(Trouble.SCALING_INEFFECTIVE, message)
    if choice.reason is Reason.AT_MAX_REPLICAS and queue.waiting and not 0 < urgent.age < TOLERATED * urgent.drain_time:
        return Alarm(Trouble.AT_MAX_REPLICAS, f"The queue needs more than maxReplicas ({settings.max_replicas}).")
    if urgent.age > urgent.drain_time:
        where = f" of {urgent.key[0]!r}" if urgent.key[0] else ""
        message = f"The oldest message{where} has waited {show(urgent.age)}; drainTime is {show(urgent.drain_time)}."
        return Alarm(Trouble.BEHIND, message)
    return None


def _not_acknowledging(inputs: Inputs) -> Alarm | None:
    if inputs.state.jobs.acknowledging:
        return None
    message = f"Workers take messages and go on, but acknowledge none: {inputs.queue.in_flight} are pending."
    return Alarm(Trouble.NOT_ACKNOWLEDGING, message)
