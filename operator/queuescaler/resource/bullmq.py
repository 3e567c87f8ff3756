"""BullMQ's options."""

from queuescaler.resource.queues import JobLibrary, RedisName


class BullMq(JobLibrary):
    prefix: RedisName = "bull"
    """The prefix option of the Queue and the Worker, with its braces if it has any."""
