"""Chooses the reader for a spec."""

from queuescaler.queues.bullmq.reader import BullMqReader
from queuescaler.queues.celery.reader import CeleryReader
from queuescaler.queues.reader import Reader
from queuescaler.queues.recognition import Recognising
from queuescaler.queues.rq.reader import RqReader
from queuescaler.queues.streams.reader import StreamsReader
from queuescaler.resource.spec import Redis


def reader_for(redis: Redis, *, may_sleep: bool = False, pod_prefix: str | None = None) -> Reader:
    """`may_sleep` says that minReplicas is 0. `pod_prefix` begins the host name of each of the target's pods."""
    if redis.bullmq:
        return Recognising(BullMqReader(redis.bullmq), "bullmq", redis.bullmq.names)
    if redis.celery:
        return Recognising(CeleryReader(redis.celery, pod_prefix=pod_prefix), "celery", redis.celery.names)
    if redis.rq:
        return Recognising(RqReader(redis.rq), "rq", redis.rq.names)
    streams = redis.grouped_streams()
    names = [stream.name for stream in streams if stream.name]
    return Recognising(StreamsReader(streams, may_sleep=may_sleep), "streams", names)
