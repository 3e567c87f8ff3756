"""The smallest fleet of constant size that is on time."""

from collections import defaultdict
from typing import NamedTuple

from queuescaler.backtest.history import History
from queuescaler.backtest.result import Point, Row
from queuescaler.simulation.autoscalers.fixed_fleet import begin_times, is_on_time, smallest
from queuescaler.simulation.behaviour import Behaviour

LATE_PERCENT = 1  # the most that counts as on time


class FixedRun(NamedTuple):
    drain_time: float
    replicas: int
    late_percent: float
    finished_at: float
    trace: list[Point]

    def row(self, seconds: float) -> Row:
        pods, longest = self.replicas, max(point.wait for point in self.trace)
        trace = [*(point for point in self.trace if point.time < seconds), Point(seconds, pods, 0)]
        name = f"Fixed fleet of {pods}"
        return Row(name, self.drain_time, self.late_percent, pods * seconds / 3600, 0, longest, pods, trace)


def just_on_time(history: History, behaviour: Behaviour, drain_time: float, step: float) -> FixedRun:
    """`step` is the seconds between the trace's points."""
    slots, job, allowed = behaviour.slots, behaviour.job, history.count * LATE_PERCENT // 100
    replicas = smallest(lambda pods: is_on_time(history.messages(), pods * slots, job, drain_time, allowed))
    late, finished_at, waits = 0, 0.0, defaultdict[int, float](float)
    for arrival, begin, end in begin_times(history.messages(), replicas * slots, job):
        if wait := begin - arrival:
            late += wait > drain_time
            point = int(begin / step)
            waits[point] = max(waits[point], wait)
        if end > finished_at:
            finished_at = end
    trace = [Point((point + 1) * step, replicas, waits[point]) for point in range(max(waits, default=0) + 2)]
    return FixedRun(drain_time, replicas, 100 * late / history.count, finished_at, trace)
