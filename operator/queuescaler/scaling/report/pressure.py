"""What to tell producers. It rises at once and falls slowly, or producers that obey it would make it flap."""

import math

from queuescaler.scaling.decision import Alarm, Choice, Pressure, PressureState, Reason, Trouble
from queuescaler.scaling.inputs import Inputs, QueueInputs
from queuescaler.scaling.sample import QueueKey
from queuescaler.scaling.settings import AIM

DEGRADE_AT = 0.5  # drain times that a new message would wait, where scaling can't help; shedding begins at AIM
RELEASE = 0.6  # of that wait, below which a state ends
MIN_STAY_SECONDS = 10.0
_NO_HELP_COMING = (Trouble.WORKERS_STALLED, Trouble.PODS_NOT_READY, Trouble.SCALING_INEFFECTIVE, Trouble.PREFETCHING)


def pressures(inputs: Inputs, choice: Choice, alarm: Alarm | None) -> dict[QueueKey, Pressure]:
    no_help_coming = alarm is not None and alarm.trouble in _NO_HELP_COMING
    blocked = no_help_coming or choice.reason is Reason.PAUSED or choice.replicas >= inputs.settings.max_replicas
    pods = inputs.fleet.ready if no_help_coming else choice.replicas
    return {
        queue.key: _pressure(
            inputs, queue, _expected_wait(inputs, queue, pods), blocked=blocked or queue.allowed is not None
        )
        for queue in inputs.queues
    }


def highest(each: dict[QueueKey, Pressure]) -> Pressure:
    return max(each.values(), key=lambda pressure: (pressure.state.rank, pressure.expected_wait))


def _pressure(inputs: Inputs, queue: QueueInputs, wait: float, *, blocked: bool) -> Pressure:
    before = inputs.state.pressures.get(queue.key, Pressure(PressureState.OK, 0, 0))
    used = max(wait, 0 if blocked else queue.age) / queue.drain_time

    def reaches(threshold: float, state: PressureState) -> bool:
        return used >= threshold * (RELEASE if before.state.rank >= state.rank else 1)

    state = PressureState.OK
    if blocked and reaches(AIM, PressureState.SHED):
        state = PressureState.SHED
    elif reaches(DEGRADE_AT if blocked else 1, PressureState.DEGRADE):  # a planned drain takes most of the time
        state = PressureState.DEGRADE
    if state.rank < before.state.rank and inputs.time - before.since < MIN_STAY_SECONDS:
        state = before.state

    # How long the backlog takes to fall below the release, if no more is sent.
    relief = min(max(wait - RELEASE * AIM * queue.drain_time, 1), queue.drain_time)
    since = before.since if state is before.state else inputs.time
    return Pressure(state, 0 if state is PressureState.OK else math.ceil(relief), wait, since)


def _expected_wait(inputs: Inputs, queue: QueueInputs, pods: int) -> float:
    """For a message sent now. While nothing is known to move, it is at least as long as the oldest has waited."""
    stall, free = inputs.state.stall, pods - inputs.state.occupancy.caught
    if not queue.reading.waiting:
        return 0
    if queue.allowed:
        return queue.reading.waiting / queue.allowed
    if free <= 0 or inputs.service_rate is None or stall.unusual or queue.allowed == 0:
        return queue.age or stall.seconds
    messages, capacity = queue.reading.waiting + queue.reading.buffered, free * inputs.service_rate
    return queue.with_others(messages, messages / capacity / queue.share) / capacity
