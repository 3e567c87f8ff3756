"""What the sampler asks of each kind of queue."""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Protocol

from queuescaler.queues.redis.connections import Client
from queuescaler.scaling.sample import Reading, Remark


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
            is_ordinal = pod.rpartition("-")[2].isdigit()  # so mail-0-b may be another StatefulSet's
            if re.search(rf"(?<![^\W_]){re.escape(pod)}(?![^\W_]{'|-' * is_ordinal})", node):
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
