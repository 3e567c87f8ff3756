"""What to tell producers. It rises at once and falls slowly, or producers that obey it would make it flap."""

import math

from queuescaler.scaling.bounds import Choice
from queuescaler.scaling.decision import Alarm, Pressure, PressureState, Reason, Trouble
from queuescaler.scaling.inputs import Inputs
from queuescaler.scaling.settings import AIM

DEGRADE_AT = 0.5  # drain times that a new message would wait, where scaling can't help; shedding begins at AIM
RELEASE = 0.6  # of that wait, below which a state ends
MIN_STAY_SECONDS = 10.0


def pressure(inputs: Inputs, choice: Choice, alarm: Alarm | None) -> Pressure:
    drain_time, before = inputs.settings.drain_time, inputs.state.pressure
    no_help_coming = alarm is not None and alarm.trouble in (
        Trouble.WORKERS_STALLED,
        Trouble.PODS_NOT_READY,
        Trouble.SCALING_INEFFECTIVE,
        Trouble.PREFETCHING,
    )
    blocked = no_help_coming or choice.reason is Reason.PAUSED or choice.replicas >= inputs.settings.max_replicas
    wait = _expected_wait(inputs, inputs.fleet.ready if no_help_coming else choice.replicas)
    share = max(wait, 0 if blocked else inputs.queue.oldest_age or 0) / drain_time

    def reaches(threshold: float, state: PressureState) -> bool:
        return share >= threshold * (RELEASE if before.rank >= state.rank else 1)

    state = PressureState.OK
    if blocked and reaches(AIM, PressureState.SHED):
        state = PressureState.SHED
    elif reaches(DEGRADE_AT if blocked else 1, PressureState.DEGRADE):  # a planned drain takes most of the time
        state = PressureState.DEGRADE
    if state.rank < before.rank and inputs.time - inputs.state.pressure_since < MIN_STAY_SECONDS:
        state = before

    # How long the backlog takes to fall below the release, if no more is sent.
    relief = min(max(wait - RELEASE * AIM * drain_time, 1), drain_time)
    return Pressure(state, 0 if state is PressureState.OK else math.ceil(relief), wait)


def _expected_wait(inputs: Inputs, pods: int) -> float:
    """For a message sent now. While nothing is known to move, it is at least as long as the oldest has waited."""
    queue, silence, free = inputs.queue, inputs.state.silence, pods - inputs.state.occupancy.caught
    if not queue.waiting:
        return 0
    if free <= 0 or inputs.service_rate is None or silence.stalled:
        return queue.oldest_age or silence.work.seconds
    return (queue.waiting + queue.buffered) / (free * inputs.service_rate.mean)
