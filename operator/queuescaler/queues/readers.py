"""Chooses the reader for a spec."""

from collections.abc import Mapping

from queuescaler.queues.bullmq.reader import BullMqReader
from queuescaler.queues.celery.reader import CeleryReader
from queuescaler.queues.quota import Quota
from queuescaler.queues.reader import PodNames, Reader
from queuescaler.queues.recognition import Recognising
from queuescaler.queues.rq.reader import RqReader
from queuescaler.queues.streams.reader import StreamsReader
from queuescaler.resource.spec import Redis


def reader_for(
    redis: Redis,
    *,
    may_sleep: bool = False,
    pods: PodNames | None = None,
    waited: Mapping[str, float] = {},
    quota: Quota | None = None,
    matches: Quota | None = None,
) -> Reader:
    """`may_sleep` says that minReplicas is 0. `waited` has the age of each queue's oldest message, if it was known.

    The `quota` is of the jobs that are followed one by one, and `matches` of the streams that patterns find.
    """
    if redis.bullmq:
        return Recognising(BullMqReader(redis.bullmq, quota), "bullmq", redis.bullmq.names)
    if redis.celery:
        return Recognising(CeleryReader(redis.celery, pods, waited, quota=quota), "celery", redis.celery.names)
    if redis.rq:
        return Recognising(RqReader(redis.rq, pods, quota), "rq", redis.rq.names)
    streams = redis.grouped_streams()
    names = [stream.name for stream in streams if stream.name]
    return Recognising(StreamsReader(streams, may_sleep=may_sleep, quota=quota, matches=matches), "streams", names)
