"""The rows of a comparison: an autoscaler in a world of its own, or the smallest fixed fleet that is on time."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import starmap
from typing import NamedTuple

from queuescaler.backtest.history import History
from queuescaler.simulation.autoscalers.fixed_fleet import begin_times, is_on_time, smallest
from queuescaler.simulation.behaviour import Behaviour
from queuescaler.simulation.components.stream import ReplayedStream
from queuescaler.simulation.traffic import Message
from queuescaler.simulation.world import World

OURS, KEDA = "QueueScaler", "KEDA"
LATE_PERCENT = 1  # the most that counts as on time


class Point(NamedTuple):
    """The stretch since the point before."""

    time: float
    pods: float  # the mean
    wait: float  # the longest


class Row(NamedTuple):
    scaler: str
    drain_time: float
    late_percent: float
    pod_hours: float
    pod_starts: int
    longest_wait: float
    start_replicas: int
    trace: Sequence[Point]
    unfinished: int = 0  # messages, when the span ended


class Comparison(NamedTuple):
    messages: int
    seconds: float  # that every row's pod-hours cover, from the first message
    rows: Sequence[Row]  # for each drain time: ours, the fixed fleet, and KEDA if asked for


class Run:
    def __init__(
        self, name: str, history: History, behaviour: Behaviour, replicas: int, drain_times: Sequence[float]
    ) -> None:
        """It can be judged by any of `drain_times`."""
        self._name, self._messages, self._start_replicas = name, history.count, replicas
        stream = partial(ReplayedStream, messages_from=history.messages)
        self.world = World(behaviour, replicas=replicas, drain_time=drain_times[0], seed=1, new_stream=stream)
        self.world.ledger.late_by_drain_time = dict.fromkeys(drain_times, 0)
        self.world.feed(starmap(Message, history.messages()))
        self._trace: list[Point] = []

    @property
    def unfinished(self) -> int:
        return self._messages - self.world.ledger.succeeded

    def play_until(self, time: float) -> None:
        """Adds one point to the trace."""
        world, since, paid = self.world, self.world.now, self.world.cluster.pod_seconds
        world.ledger.longest_wait = 0
        world.run_until(time)
        oldest = time - world.stream.waiting[0].arrived_at if world.stream.waiting else 0
        pods = (world.cluster.pod_seconds - paid) / (time - since)
        self._trace.append(Point(time, pods, max(world.ledger.longest_wait, oldest)))

    def row(self, drain_time: float) -> Row:
        """A message that was never begun is late."""
        ledger, cluster = self.world.ledger, self.world.cluster
        late = ledger.late_by_drain_time[drain_time] + self._messages - ledger.begun
        return Row(
            scaler=self._name,
            drain_time=drain_time,
            late_percent=100 * late / self._messages,
            pod_hours=cluster.pod_seconds / 3600,
            pod_starts=cluster.starts,
            longest_wait=max(point.wait for point in self._trace),
            start_replicas=self._start_replicas,
            trace=self._trace,
            unfinished=self.unfinished,
        )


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
