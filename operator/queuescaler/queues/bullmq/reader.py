"""One reading of all the BullMQ queues that feed a workload."""

from queuescaler.queues.bullmq.queue import Queue
from queuescaler.queues.quota import Quota
from queuescaler.queues.redis.connections import Client
from queuescaler.queues.total import total_of
from queuescaler.resource.bullmq import BullMq
from queuescaler.scaling.sample import Problem, Reading, Share, UnmeasurableError

MAX_ACTIVE_JOBS = 500  # that one reading looks at one by one, and as many in each line; its queues share them
MAX_ARRIVALS = 5000  # that its queues remember together. Other jobs are looked up as they near the head


class BullMqReader:
    improving = False

    def __init__(self, spec: BullMq, quota: Quota | None = None) -> None:
        self._queues = [Queue(spec.prefix, name) for name in spec.names]
        self._quota = (quota or Quota()).join(self)
        self._epoch = 0
        self._epochs: list[int | None] = []

    def start_over(self) -> None:
        for queue in self._queues:
            queue.start_over()

    async def aclose(self) -> None:
        self._quota.leave(self)

    async def read(self, client: Client) -> Reading:
        shares, errors = [], []
        room, queues = self._quota.room(self), len(self._queues)
        traffic = sum(queue.traffic for queue in self._queues)
        most = max(1, min(MAX_ACTIVE_JOBS, room // 4) // queues)  # of each of four states
        for queue in self._queues:
            part = (1 / queues + queue.traffic / traffic) / 2  # half is shared equally, and half by need
            try:
                shares.append(Share(queue.name, "", await queue.read(client, most, min(MAX_ARRIVALS, room), part)))
            except UnmeasurableError as error:
                if error.problem is not Problem.STREAM_MISSING:
                    raise
                queue.start_over()
                shares.append(Share(queue.name, "", problem=error.problem))
                errors.append(error)
        self._quota.use(self, sum(queue.followed for queue in self._queues))
        if len(errors) == len(shares):
            raise errors[0]
        epochs = [share.reading.epoch if share.reading else None for share in shares]
        self._epoch, self._epochs = self._epoch + (epochs != self._epochs), epochs
        return total_of(shares, self._epoch)
