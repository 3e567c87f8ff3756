"""What the readers of all kinds of queue have in common: their interface, the pods' names, a quota and the sums."""

import math
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from queuescaler.queues.redis.connections import Client
from queuescaler.resource.queues import node_names_pod
from queuescaler.scaling.sample import Reading, Remark, Share, Upcoming


class Reader(Protocol):
    """All the queues that feed one workload. It only reads, and keeps no job's arguments."""

    @property
    def improving(self) -> bool:
        """Whether another reading at once would be more exact. A single look goes on until it is not."""

    async def read(self, client: Client) -> Reading:
        """Gives a share for each queue of the spec. Raises UnmeasurableError, and any other exception is our bug."""

    def start_over(self) -> None:
        """The next client may lead to another server."""

    async def aclose(self) -> None: ...


@dataclass
class PodNames:
    """The target's pods, for a library whose workers are known only by names that hold their pod's."""

    prefix: str  # of each
    names: Collection[str] = ()
    listed_at: float = -math.inf
    wanted_since: float = -math.inf  # a worker was first heard then, so a list from before may lack its pod

    def host(self, node: str, first_heard_at: float, others: Iterable[str]) -> bool | None:
        """Whether one of the pods hosts this worker. None if only a newer list can tell."""
        if _host_in(node) in self.names:  # as is usual. The search below is slow for hundreds of new workers
            return True
        for pod in (pod for pod in self.names if pod in node):
            is_ordinal = pod.rpartition("-")[2].isdigit()
            if node_names_pod(node, pod, is_ordinal=is_ordinal):
                # A StatefulSet's slow-mail-0 also ends in mail-0. That pod's own worker, if it has one, is the nearer.
                own = [each for each in others if _host_in(each) == pod]
                return node in own or not (own and is_ordinal and f"-{pod}" in node)
        self.wanted_since = max(self.wanted_since, first_heard_at)
        return False if self.listed_at > first_heard_at else None


def _host_in(node: str) -> str:
    return node.rpartition("@")[2].partition(".")[0]


def never_seen(queue: str) -> Remark:
    """An empty list has no key, so this is all that can be said of a misspelt name."""
    return Remark("NoSignOfQueue", f"No job or worker of {queue!r} has been seen yet. If it has any, check its name.")


class Quota:
    """Of jobs or streams that are followed one by one."""

    def __init__(self, most: int = sys.maxsize) -> None:
        self._most, self._total = most, 0
        self._used: dict[object, int] = {}

    def join(self, reader: object) -> "Quota":
        """Before any reads, or the first of a new leader's thousand would each take a share fit for a few."""
        self._used.setdefault(reader, 0)
        return self

    def room(self, reader: object) -> int:
        """What the others leave, and at least an equal share. Those that have more give it up at their next reading."""
        used = self._used.setdefault(reader, 0)
        return max(self._most - self._total + used, self._most // len(self._used))

    def use(self, reader: object, count: int) -> None:
        self._total += count - self._used.get(reader, 0)
        self._used[reader] = count

    def leave(self, reader: object) -> None:
        self._total -= self._used.pop(reader, 0)


def total_of(shares: Sequence[Share], epoch: int) -> Reading:
    """Counts are summed, and each age is the oldest. A share with no reading is left out."""
    readings = [share.reading for share in shares if share.reading]
    return Reading(
        waiting=sum(reading.waiting for reading in readings),
        in_flight=sum(reading.in_flight for reading in readings),
        oldest_age=_oldest(reading.oldest_age for reading in readings),
        arrived=sum(reading.arrived for reading in readings),
        completed=sum(reading.completed for reading in readings),
        lost=sum(reading.lost for reading in readings),
        epoch=epoch,
        held=tuple(held for reading in readings for held in reading.held),
        estimated=any(reading.estimated for reading in readings),
        overrun=any(reading.overrun for reading in readings),
        in_order=all(reading.in_order for reading in readings),
        shares=tuple(shares),
        buffered=sum(reading.buffered for reading in readings),
        buffered_age=_oldest(reading.buffered_age for reading in readings),
        upcoming=_upcoming([reading.upcoming for reading in readings if reading.upcoming]),
        remarks=tuple(dict.fromkeys(remark for reading in readings for remark in reading.remarks)),
        begun=readings[0].begun if len(readings) == 1 else None,  # the account goes by each share's
        failed=sum(reading.failed for reading in readings),
        claimed=sum(reading.claimed for reading in readings),
        slots=max((reading.slots for reading in readings), default=0),
        deaf=max((reading.deaf for reading in readings), default=0),
        allowance=readings[0].allowance if len(readings) == 1 else None,
        blind=any(reading.blind for reading in readings),
    )


def _oldest(ages: Iterable[float | None]) -> float | None:
    return max((age for age in ages if age is not None), default=None)


def _upcoming(each_queue: Sequence[Sequence[Upcoming]]) -> tuple[Upcoming, ...]:
    return tuple(sorted(each for queue in each_queue for each in queue))
