"""What the sampler asks of each kind of queue."""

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


def never_seen(queue: str) -> Remark:
    """An empty list has no key, so this is all that can be said of a misspelt name."""
    return Remark("NoSignOfQueue", f"No job or worker of {queue!r} has been seen yet. If it has any, check its name.")
