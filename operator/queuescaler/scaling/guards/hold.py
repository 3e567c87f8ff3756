"""Shrinking waits, since a pod that is removed too soon costs a start to get back."""

from queuescaler.resource.durations import show
from queuescaler.scaling.bounds import Bound, Cap, Floor
from queuescaler.scaling.decision import Reason
from queuescaler.scaling.inputs import Inputs
from queuescaler.scaling.settings import MIN_HISTORY_SECONDS
from queuescaler.scaling.state import Need

MIN_DELAY_SECONDS = 15.0  # the HPA looks no more often


def needs_with(inputs: Inputs, replicas: int) -> tuple[Need, ...]:
    """The needs within the scale-down delay that no later one has matched, so the first is the highest."""
    replicas, since = min(replicas, inputs.settings.max_replicas), inputs.time - _delay(inputs)
    higher = (need for need in inputs.state.recent_needs if need.replicas > replicas and need.time >= since)
    return (*higher, Need(inputs.time, replicas))


def scale_down_delay(inputs: Inputs, needs: tuple[Need, ...]) -> Floor:
    delay = _delay(inputs)
    if inputs.time - inputs.state.watched_since < max(MIN_HISTORY_SECONDS, delay):
        return Floor(inputs.last_desired, Reason.HOLDING, "There is too little history to scale down on")
    return Floor(
        min(inputs.current, needs[0].replicas), Reason.HOLDING, f"More were needed within the last {show(delay)}"
    )


def awake_or_asleep(inputs: Inputs) -> Bound:
    state, queue = inputs.state, inputs.queue
    idle_for, watched_for = inputs.time - state.last_work_at, inputs.time - state.watched_since
    if queue.waiting or queue.in_flight or (watched_for and not idle_for):
        return Floor(1, Reason.AWAKE, "There is work in the stream")
    idle_timeout = _delay(inputs) * (2 if inputs.settings.scale_down_delay is None else 1)
    if inputs.last_desired and (idle_for < idle_timeout or watched_for < MIN_HISTORY_SECONDS):
        return Floor(1, Reason.AWAKE, f"The stream has been idle for less than {show(idle_timeout)}")
    return Cap(0, Reason.ASLEEP, "Nothing is waiting or in flight", names_the_reason=True)


def _delay(inputs: Inputs) -> float:
    given = inputs.settings.scale_down_delay
    return max(inputs.startup, MIN_DELAY_SECONDS) if given is None else given
