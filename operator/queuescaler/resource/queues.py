"""The queues that a QueueScaler can watch. Each job library's own options are in a module of that library's name."""

from typing import Annotated, Literal

from pydantic import Field

from queuescaler.resource.schema import Duration, Model, Rule, lasting

MAX_QUEUES = 32  # that one spec may list
MAX_MATCHES = 1000  # streams that its patterns may find

RedisName = Annotated[str, Field(min_length=1, max_length=512)]
DrainTime = Annotated[Duration, lasting("1s", "168h")]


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
