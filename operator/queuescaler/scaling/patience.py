"""Shrinking waits: a pod that is removed too soon costs a start to get back."""

from collections import deque

from queuescaler.resource.durations import show
from queuescaler.scaling.decision import Choice, Reason
from queuescaler.scaling.situation import Situation

LEAST_DELAY = 15.0  # seconds; the HPA looks no more often
WARM_UP = 30.0  # seconds of history that any scale-down needs
SLEEP_AFTER = 2  # derived delays with no work


class Patience:
    def __init__(self) -> None:
        self._last_work = 0.0
        self._needs: deque[tuple[float, int]] = deque()  # (time, pods), each lower than the one before

    def hold(self, now: Situation, choice: Choice) -> Choice:
        delay, need = _delay(now), min(choice.replicas, now.settings.max_replicas)
        while self._needs and self._needs[-1][1] <= need:
            self._needs.pop()
        self._needs.append((now.time, need))
        while self._needs[0][0] < now.time - delay:
            self._needs.popleft()
        if now.watched_for < max(WARM_UP, delay):
            return choice.at_least(now.asked, Reason.HOLDING, "There is too little history to scale down on")
        recent = min(now.current, self._needs[0][1])
        return choice.at_least(recent, Reason.HOLDING, f"More were needed within the last {show(delay)}")

    def wake_or_sleep(self, now: Situation, choice: Choice) -> Choice:
        work = now.queue.waiting or now.queue.in_flight or now.arrivals
        if work or not now.watched_for:
            self._last_work = now.time
        if work:
            return choice.at_least(1, Reason.AWAKE, "There is work in the stream")
        bedtime = _delay(now) * (SLEEP_AFTER if now.settings.scale_down_delay is None else 1)
        if now.asked and (now.time - self._last_work < bedtime or now.watched_for < WARM_UP):
            return choice.at_least(1, Reason.AWAKE, f"The stream has been idle for less than {show(bedtime)}")
        return Choice(0, Reason.ASLEEP, "Nothing is waiting or in flight, so 0.")


def _delay(now: Situation) -> float:
    given = now.settings.scale_down_delay
    return max(now.startup, LEAST_DELAY) if given is None else given
