"""Chooses the reader for a spec."""

from queuescaler.queues.bullmq.reader import BullMqReader
from queuescaler.queues.celery.reader import CeleryReader
from queuescaler.queues.reader import Reader
from queuescaler.queues.rq.reader import RqReader
from queuescaler.queues.streams.reader import StreamsReader
from queuescaler.resource.spec import Redis


def reader_for(redis: Redis, *, may_sleep: bool = False, pod_prefix: str | None = None) -> Reader:
    """`may_sleep` says that minReplicas is 0. `pod_prefix` begins the host name of each of the target's pods."""
    if redis.bullmq:
        return BullMqReader(redis.bullmq)
    if redis.celery:
        return CeleryReader(redis.celery, pod_prefix=pod_prefix)
    if redis.rq:
        return RqReader(redis.rq)
    return StreamsReader(redis.grouped_streams(), may_sleep=may_sleep)
