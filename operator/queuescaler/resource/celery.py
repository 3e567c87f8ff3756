"""Celery's options. Each has Celery's own default."""

from typing import Annotated

from pydantic import Field

from queuescaler.resource.queues import JobLibrary, RedisName

Priority = Annotated[int, Field(ge=0, le=255)]


class Celery(JobLibrary):
    global_key_prefix: RedisName | None = None
    """The transport option global_keyprefix, which goes before every key and channel."""
    priority_steps: Annotated[list[Priority], Field(min_length=1, max_length=16)] | None = None
    """The transport option priority_steps, if it is not 0, 3, 6 and 9."""
    separator: Annotated[str, Field(min_length=1, max_length=16)] | None = None
    """The transport option sep, if you set it. It stands between a queue's name and a priority."""
    acks_late: bool = False
    """Not needed. It is only a first guess at task_acks_late, which is learned for each task."""
    worker_names: RedisName | None = None
    """A pattern for the workers' node names, such as mail@*. By default, those on the target's pods count."""
