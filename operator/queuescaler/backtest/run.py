"""One autoscaler, in a world of its own."""

from collections.abc import Sequence
from functools import partial
from itertools import starmap

from queuescaler.backtest.history import History
from queuescaler.backtest.result import Point, Row
from queuescaler.simulation.behaviour import Behaviour
from queuescaler.simulation.components.stream import ReplayedStream
from queuescaler.simulation.traffic import Message
from queuescaler.simulation.world import World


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
