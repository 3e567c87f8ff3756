"""Chooses the reader for a spec."""

from collections.abc import Mapping

from queuescaler.queues.bullmq.reader import BullMqReader
from queuescaler.queues.celery.reader import CeleryReader
from queuescaler.queues.reader import PodNames, Reader
from queuescaler.queues.recognition import Recognising
from queuescaler.queues.rq.reader import RqReader
from queuescaler.queues.streams.reader import StreamsReader
from queuescaler.resource.spec import Redis


def reader_for(
    redis: Redis, *, may_sleep: bool = False, pods: PodNames | None = None, waited: Mapping[str, float] = {}
) -> Reader:
    """`may_sleep` says that minReplicas is 0. `waited` has the age of each queue's oldest message, if it was known."""
    if redis.bullmq:
        return Recognising(BullMqReader(redis.bullmq), "bullmq", redis.bullmq.names)
    if redis.celery:
        return Recognising(CeleryReader(redis.celery, pods, waited), "celery", redis.celery.names)
    if redis.rq:
        return Recognising(RqReader(redis.rq, pods), "rq", redis.rq.names)
    streams = redis.grouped_streams()
    names = [stream.name for stream in streams if stream.name]
    return Recognising(StreamsReader(streams, may_sleep=may_sleep), "streams", names)
