"""One reading of all the BullMQ queues that feed a workload."""

from queuescaler.queues.bullmq.queue import Queue
from queuescaler.queues.redis.connections import Client
from queuescaler.queues.total import total_of
from queuescaler.resource.bullmq import BullMq
from queuescaler.scaling.sample import Problem, Reading, Share, UnmeasurableError

MAX_ACTIVE_JOBS = 500  # that one reading looks at one by one, and as many in each line; its queues share them


class BullMqReader:
    improving = False

    def __init__(self, spec: BullMq) -> None:
        self._queues = [Queue(spec.prefix, name, MAX_ACTIVE_JOBS // len(spec.names)) for name in spec.names]
        self._epoch = 0
        self._epochs: list[int | None] = []

    def start_over(self) -> None:
        for queue in self._queues:
            queue.start_over()

    async def aclose(self) -> None:
        pass

    async def read(self, client: Client) -> Reading:
        shares, errors = [], []
        for queue in self._queues:
            try:
                shares.append(Share(queue.name, "", await queue.read(client)))
            except UnmeasurableError as error:
                if error.problem is not Problem.STREAM_MISSING:
                    raise
                queue.start_over()
                shares.append(Share(queue.name, "", problem=error.problem))
                errors.append(error)
        if len(errors) == len(shares):
            raise errors[0]
        epochs = [share.reading.epoch if share.reading else None for share in shares]
        self._epoch, self._epochs = self._epoch + (epochs != self._epochs), epochs
        return total_of(shares, self._epoch)
