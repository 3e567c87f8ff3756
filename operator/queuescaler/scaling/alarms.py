"""Whether the promise is being kept, and if not, the cause that is most worth knowing."""

import math

from queuescaler.resource.durations import show
from queuescaler.scaling.decision import Alarm, Choice, Reason, Trouble, figure
from queuescaler.scaling.situation import Situation
from queuescaler.scaling.sizing import TOLERATED
from queuescaler.scaling.stall import TO_TAKE_WORK

LARGEST_USUAL_READ = 100  # entries; no library that sets a COUNT takes more


def alarm(now: Situation, choice: Choice) -> Alarm | None:
    age, drain_time = now.queue.oldest_age or 0, now.settings.drain_time
    if now.lost:
        return Alarm(
            Trouble.MESSAGES_LOST, f"About {now.lost} messages were trimmed from the stream before anyone read them."
        )
    if now.stalled_for and now.stalled_for >= TO_TAKE_WORK:
        return Alarm(
            Trouble.WORKERS_STALLED,
            f"The ready pods have finished nothing for {show(now.stalled_for)}. "
            "If a job takes that long, set workers.jobDuration.",
        )
    if now.stuck_pods:
        return Alarm(Trouble.PODS_NOT_READY, f"{now.stuck_pods} of {now.fleet.replicas} pods are not becoming ready.")
    if hoard := _hoard(now):
        return Alarm(
            Trouble.SCALING_INEFFECTIVE,
            f"One read took {hoard} messages or more, which no other pod can help with. Give XREADGROUP a COUNT "
            "(FastStream: max_records). If a pod does work on that many at once, set workers.concurrency.",
        )
    if now.ceiling and now.queue.waiting and choice.replicas >= now.ceiling.pods:
        return Alarm(
            Trouble.SCALING_INEFFECTIVE,
            f"{now.ceiling.tried} pods did only {figure(now.ceiling.throughput)}/s: the limit is downstream.",
        )
    if choice.reason is Reason.AT_MAX_REPLICAS and now.queue.waiting and not 0 < age < TOLERATED * drain_time:
        return Alarm(Trouble.AT_MAX_REPLICAS, f"The queue needs more than maxReplicas ({now.settings.max_replicas}).")
    if age > drain_time:
        return Alarm(Trouble.BEHIND, f"The oldest message has waited {show(age)}; drainTime is {show(drain_time)}.")
    return None


def _hoard(now: Situation) -> int:
    """The entries of one unbounded read, if they have sat in that worker's buffer for long enough to matter."""
    largest = max(LARGEST_USUAL_READ, now.settings.concurrency or 0)
    since, until = TOLERATED * now.settings.drain_time, now.fleet.oldest_pod_age or math.inf
    reads = (held.entries for held in now.queue.held if held.consumer and since < held.seconds <= until)
    return max((entries for entries in reads if entries > largest), default=0)
