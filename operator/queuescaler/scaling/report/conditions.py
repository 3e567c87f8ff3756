"""Whether the promise is being kept, and if not, the cause that is most worth knowing."""

from queuescaler.resource.durations import show
from queuescaler.scaling.decision import Alarm, Choice, Reason, Trouble, figure, several
from queuescaler.scaling.estimate.jobs import LARGEST_USUAL_READ
from queuescaler.scaling.inputs import Inputs, QueueInputs
from queuescaler.scaling.settings import AIM, MIN_HISTORY_SECONDS, TOLERATED

_READ_FEWER = "Give XREADGROUP a small COUNT (taskiq: xread_count; FastStream: max_records)."
_WHY_CLAIMED = "TasksPrefetched", "TasksStranded", "TasksHeldBack"


def alarm(inputs: Inputs, choice: Choice) -> Alarm | None:
    return _broken(inputs) or _prefetching(inputs) or _behind(inputs, choice) or _not_acknowledging(inputs)


def _broken(inputs: Inputs) -> Alarm | None:
    state, fleet = inputs.state, inputs.fleet
    if lost := state.losses.recent(inputs.time):
        skipped = next((each.message for each in inputs.queue.remarks if each.reason == "MessagesSkipped"), None)
        trimmed = f"About {lost} messages were trimmed from the stream before anyone read them."
        return Alarm(Trouble.MESSAGES_LOST, f"About {lost} messages were never read. {skipped}" if skipped else trimmed)
    if fleet.obstacle:
        return Alarm(Trouble.PODS_NOT_READY, f"{fleet.ready} of {fleet.replicas} pods are ready. {fleet.obstacle}")
    if state.outage:
        message = "The workers have paused, since nearly every message fails. Their logs say why."
        return Alarm(Trouble.WORKERS_STALLED, message)
    if state.jobs.failing and inputs.time - state.last_work_at < MIN_HISTORY_SECONDS:
        percent = round(100 * state.jobs.failures.rate)
        return Alarm(
            Trouble.JOBS_FAILING, f"{percent}% of the latest jobs failed, so they teach nothing of a pod's rate."
        )
    if held_back := _not_consumed(inputs) or _rate_limited(inputs):
        return held_back
    if state.stall.lasting:
        return Alarm(
            Trouble.WORKERS_STALLED,
            f"The ready pods have finished nothing for {show(state.stall.seconds)}. "
            "If a job takes that long, set workers.jobDuration.",
        )
    if stuck := state.startup.stuck(inputs.time):
        return Alarm(Trouble.PODS_NOT_READY, f"{stuck} of {inputs.fleet.replicas} pods are not becoming ready.")
    return None


def _not_consumed(inputs: Inputs) -> Alarm | None:
    state, queue = inputs.state, inputs.queue
    # Of a lone stream, an idle pod can't be told from one that reads with NOACK.
    all_idle = state.stall.lasting and not queue.in_flight and len(inputs.queues) > 1
    nobody_reads = all_idle or queue.deaf >= max(1, inputs.fleet.ready)
    unread = [each for each in inputs.queues if each.allowed == 0 or (nobody_reads and each.waiting)]
    if not unread:
        return None
    names = ", ".join(_name_of(each) for each in unread)
    waiting = several(sum(each.reading.waiting for each in unread), "message")
    return Alarm(Trouble.NOT_CONSUMED, f"Workers have room, and none takes from {names}, which holds {waiting}.")


def _rate_limited(inputs: Inputs) -> Alarm | None:
    for queue in inputs.queues:
        waiting, allowed, allowance = queue.reading.waiting, queue.allowed, queue.reading.allowance
        wait = max(waiting / allowed if allowed else 0, queue.age)
        if allowance and (allowed or allowance.reached) and wait > queue.drain_time:
            message = f"The library's own limit holds back {several(waiting, 'message')} in {_name_of(queue)}."
            return Alarm(
                Trouble.RATE_LIMITED, f"{message} It lets {figure(allowed)}/s through." if allowed else message
            )
    return None


def _name_of(queue: QueueInputs) -> str:
    name = queue.key[0] or next((share.stream for share in queue.reading.shares), "")
    return repr(name) if name else "the queue"


def _prefetching(inputs: Inputs) -> Alarm | None:
    queue, settings, urgent = inputs.queue, inputs.settings, inputs.most_urgent
    if urgent.reading.claimed and not urgent.waiting and urgent.age > urgent.drain_time:
        why = (each.message for each in queue.remarks if each.reason in _WHY_CLAIMED)
        message = (
            f"{several(urgent.reading.claimed, 'message')} that workers have taken and not begun are out of a new "
        )
        return Alarm(Trouble.PREFETCHING, " ".join((f"{message}pod's reach, the oldest for {show(urgent.age)}.", *why)))
    if any((each.reading.buffered_age or 0) > AIM * each.drain_time for each in inputs.queues):  # it runs a little low
        return Alarm(
            Trouble.PREFETCHING,
            f"{several(queue.buffered, 'message')} wait in a worker's own buffer, where no other pod can take them, "
            f"the oldest for {show(queue.buffered_age or 0)}. {_READ_FEWER}",
        )
    # So large a read need not be late yet to be worth a warning.
    largest, pod_age = max(LARGEST_USUAL_READ, settings.concurrency or 0), inputs.fleet.oldest_pod_age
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
