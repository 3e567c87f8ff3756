"""Work that the forecast does not see: delayed jobs, what a reading leaves out, and rivalry between queues."""

import math

from queuescaler.scaling.bounds import Floor
from queuescaler.scaling.decision import Reason, figure, rounded, several
from queuescaler.scaling.formula import whole_pods
from queuescaler.scaling.inputs import Inputs
from queuescaler.scaling.queue_inputs import QueueInputs
from queuescaler.scaling.sample import Effect
from queuescaler.scaling.settings import AIM

LEAD, LEAD_SECONDS = 1.25, 4.0  # start-up times, since starts vary, and two samples


def for_jobs_falling_due(inputs: Inputs) -> Floor | None:
    """Pods are asked for one start ahead. Delayed jobs that fall due evenly are in the arrival rate already."""
    if inputs.service_rate is None or not inputs.queue.upcoming:
        return None
    lead, rate, arriving = _lead(inputs), inputs.service_rate.mean, inputs.arrival_rate.mean
    lumps = [(count, queue.drain_time) for queue in inputs.queues if (count := _lump(queue, lead)) > 0]
    if not lumps:
        return None
    messages = sum(count for count, _ in lumps)
    seconds = rounded(AIM * messages / sum(count / drain_time for count, drain_time in lumps))
    need = rounded((arriving + messages / seconds) / rate)
    most = math.ceil(arriving / rate + messages / inputs.state.concurrency.slots)
    because = f"{several(messages, 'delayed job')} will soon be due, to begin within {figure(seconds)}s, "
    because += f"which takes {figure(need)} pods" if whole_pods(need) <= most else "and each gets a slot"
    return Floor(min(whole_pods(need), most), Reason.FALLING_DUE, because)


def awake_for_delayed_jobs(inputs: Inputs) -> Floor | None:
    """It takes a worker to move a delayed job to its queue."""
    if inputs.queue.upcoming and inputs.queue.upcoming[0].seconds <= _lead(inputs):
        return Floor(1, Reason.FALLING_DUE, "A delayed job will soon be due")
    return None


def for_what_is_unseen(inputs: Inputs) -> Floor | None:
    floors = {Effect.HOLDS: inputs.last_desired, Effect.KEEPS_ONE_POD: 1}
    least = max((floors.get(remark.effect, 0) for remark in inputs.queue.remarks), default=0)
    return Floor(least, Reason.UNSEEN_WORK, "There may be work that can't be seen") if least else None


def for_each_queues_share(inputs: Inputs) -> Floor | None:
    """Workers that read in turn give a queue only a share of their time, for as long as another has a backlog."""
    if inputs.service_rate is None or len(inputs.queues) < 2 or not inputs.rate_is_learned:
        return None
    rate, floors = inputs.service_rate.mean, []
    for queue in inputs.queues:
        if queue.others_waiting > inputs.current * rate * queue.tolerated_wait:
            percent = max(1, round(100 * queue.share))
            for_its_share = rounded(queue.arrival_rate / (percent / 100) / rate)
            if for_its_share <= (inputs.arrival_rate.mean + queue.others_waiting / queue.drain_time) / rate:
                because = f"{queue.key[0]!r} gets {percent}% of the workers' time, and {figure(queue.arrival_rate)}/s"
                because += f" then takes {figure(for_its_share)} pods"
                floors.append(Floor(whole_pods(for_its_share), Reason.DRAINING, because))
    return max(floors, key=lambda floor: floor.replicas, default=None)


def _lump(queue: QueueInputs, lead: float) -> int:
    """The jobs that fall due within `lead`, beyond what the arrival rate explains, with room for chance."""
    soon = sum(each.messages for each in queue.reading.upcoming if each.seconds <= lead)
    return round(soon - 1.5 * lead * queue.arrival_rate)


def _lead(inputs: Inputs) -> float:
    return LEAD * inputs.startup + LEAD_SECONDS
