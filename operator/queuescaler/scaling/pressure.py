"""What to tell producers. It rises at once and falls slowly, or producers that obey it would make it flap."""

import math

from queuescaler.scaling.decision import Alarm, Choice, Pressure, Reason, State, Trouble
from queuescaler.scaling.situation import Situation
from queuescaler.scaling.sizing import AIM

# The wait for a new message, in drain times, at which each state begins where scaling can't help.
DEGRADE_AT, SHED_AT = 0.5, AIM
RELEASE = 0.6  # of that wait, below which the state ends
SHORTEST_STAY = 10.0  # seconds
_CEILINGS = (Reason.AT_MAX_REPLICAS, Reason.PAUSED)
_NO_HELP_COMING = (Trouble.WORKERS_STALLED, Trouble.PODS_NOT_READY, Trouble.SCALING_INEFFECTIVE)


class Gauge:
    def __init__(self) -> None:
        self._state, self._since = State.OK, -math.inf

    def read(self, now: Situation, choice: Choice, alarm: Alarm | None) -> Pressure:
        drain_time = now.settings.drain_time
        stuck = alarm is not None and alarm.trouble in _NO_HELP_COMING
        blocked = stuck or choice.reason in _CEILINGS or choice.replicas >= now.settings.max_replicas
        wait = _expected_wait(now, now.fleet.ready if stuck else choice.replicas)
        share = max(wait, 0 if blocked else now.queue.oldest_age or 0) / drain_time

        def reaches(threshold: float, state: State) -> bool:
            return share >= threshold * (RELEASE if self._state.rank >= state.rank else 1)

        if blocked and reaches(SHED_AT, State.SHED):
            state = State.SHED
        else:  # a backlog that is being scaled for is planned to take most of the drain time
            state = State.DEGRADE if reaches(DEGRADE_AT if blocked else 1, State.DEGRADE) else State.OK
        if state.rank > self._state.rank or (state is not self._state and now.time - self._since >= SHORTEST_STAY):
            self._state, self._since = state, now.time

        # How long the backlog takes to fall below the release, if no more is sent.
        relief = min(max(wait - RELEASE * SHED_AT * drain_time, 1), drain_time)
        return Pressure(self._state, 0 if self._state is State.OK else math.ceil(relief), wait)


def _expected_wait(now: Situation, pods: int) -> float:
    """For a message sent now. While nothing is known to move, it is at least as long as the oldest has waited."""
    if not now.queue.waiting:
        return 0
    if not pods or now.service_rate is None or now.stalled_for is not None:
        return now.queue.oldest_age or now.stalled_for or 0
    return now.queue.waiting / (pods * now.service_rate)
