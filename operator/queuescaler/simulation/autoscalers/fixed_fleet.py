"""A fleet that never changes. Its waits need no world: each message takes the slot that is free first."""

import heapq
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from queuescaler.scaling.settings import Settings
from queuescaler.simulation.world import World

Messages = Iterable[tuple[float, float]]  # each arrival and size, in order of arrival


@dataclass(frozen=True, slots=True)
class FixedFleet:
    replicas: int

    def attach(self, world: World, settings: Settings) -> None:
        world.cluster.scale(self.replicas)


def begin_times(messages: Messages, slots: int, job: float) -> Iterator[tuple[float, float, float]]:
    """When each message arrives, begins and ends, with well-behaved workers that have `slots` between them."""
    free_at = [0.0]  # a heap, of only as many slots as have been needed
    for arrival, size in messages:
        begin = free_at[0]
        if begin <= arrival:
            begin = arrival
        elif len(free_at) < slots:
            begin = arrival
            heapq.heappush(free_at, arrival)
        end = begin + size * job
        heapq.heapreplace(free_at, end)
        yield arrival, begin, end


def is_on_time(messages: Messages, slots: int, job: float, drain_time: float, allowed_late: int) -> bool:
    late = 0
    for arrival, begin, _ in begin_times(messages, slots, job):
        if begin - arrival > drain_time and (late := late + 1) > allowed_late:
            return False
    return True


def smallest(is_enough: Callable[[int], bool]) -> int:
    """The least count from 1 up. Doubling from below is cheap, since a fleet that is far too small fails early."""
    enough = 1
    while not is_enough(enough):
        enough *= 2
    return bisect_left(range(enough), True, lo=enough // 2 + 1, key=is_enough)
