"""The queues that a QueueScaler can watch, and each job library's options, which have that library's defaults."""

import re
from typing import Annotated, Literal

from pydantic import Field

from queuescaler.resource.schema import Duration, Model, Rule, lasting

MAX_QUEUES = 32  # that one spec may list
MAX_MATCHES = 1000  # streams that its patterns may find

RedisName = Annotated[str, Field(min_length=1, max_length=512)]
DrainTime = Annotated[Duration, lasting("1s", "168h")]

Priority = Annotated[int, Field(ge=0, le=255)]


class Delayed(Model):
    key: RedisName
    """A sorted set, scored by the Unix time at which each job is due."""
    unit: Literal["Seconds", "Milliseconds"]
    """The unit of those scores: Seconds or Milliseconds."""


class Stream(Model):
    name: RedisName | None = None
    """The stream's key, taken literally."""
    pattern: RedisName | None = None
    """In place of name, for streams that come and go: a pattern as SCAN takes it, such as orders:*."""
    group: RedisName | None = None
    """The workers' consumer group on this stream, if it is not redis.group."""
    drain_time: DrainTime | None = None
    """How long this stream's messages may wait, if it is not spec.drainTime."""
    delayed: Delayed | None = None
    """Where jobs wait until they are due and a worker moves them into this stream."""

    @property
    def label(self) -> str:
        return self.name or self.pattern or ""


CheckedStream = Annotated[
    Stream,
    Rule(
        "has(self.name) != has(self.pattern)",
        lambda stream: (stream.name is None) != (stream.pattern is None),
        "needs either name or pattern",
    ),
    Rule(
        "!has(self.delayed) || has(self.name)",
        lambda stream: not stream.delayed or stream.name,
        "delayed goes with name, and not with pattern",
        "delayed",
    ),
]


class JobQueue(Model):
    name: RedisName
    """The queue's name, as the library's users give it."""
    drain_time: DrainTime | None = None
    """How long this queue's jobs may wait, if it is not spec.drainTime."""


class JobLibrary(Model):
    queues: Annotated[list[JobQueue], Field(min_length=1, max_length=MAX_QUEUES)]
    """The queues that feed the workload."""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(queue.name for queue in self.queues))


class BullMq(JobLibrary):
    prefix: RedisName = "bull"
    """The prefix option of the Queue and the Worker, with its braces if it has any."""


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


class Rq(JobLibrary):
    key_prefix: Annotated[str, Field(max_length=128, pattern="^[-A-Za-z0-9_.:/{}]+$")] = "rq"
    """What RQ's keys begin with: the workers' RQ_KEY_PREFIX."""


def node_names_pod(node: str, pod: str, *, is_ordinal: bool) -> bool:
    """Whether a worker's node name holds the pod's as a whole. For mail-0, mail-0-b may be another StatefulSet's."""
    return bool(re.search(rf"(?<![^\W_]){re.escape(pod)}(?![^\W_]{'|-' * is_ordinal})", node))
