"""The QueueScaler resource. The CRD and the field reference are generated from these models."""

import zoneinfo
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field

from queuescaler.resource.queues import (
    MAX_QUEUES,
    BullMq,
    Celery,
    CheckedStream,
    DrainTime,
    JobLibrary,
    RedisName,
    Rq,
    Stream,
)
from queuescaler.resource.schema import Duration, Model, Rule, lasting, matching

GROUP = "queuescaler.io"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "QueueScaler"
PLURAL = "queuescalers"
NAME_LABEL = f"{GROUP}/name"
PAUSE_ANNOTATION = f"{GROUP}/paused-replicas"

NAME_PATTERN = "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"
DEFAULT_ON_TIME_TARGET = 99
MOST_REPLICAS = 100_000

ObjectName = Annotated[str, Field(max_length=253, pattern=NAME_PATTERN)]
HostName = Annotated[str, Field(max_length=253, pattern="^[A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?$")]
Replicas = Annotated[int, Field(ge=0, le=MOST_REPLICAS)]
Rate = Annotated[  # not a schema `minimum`, which the API server rounds down when the value is whole
    float, Rule("self >= 1e-6 && self <= 1e9", lambda rate: 1e-6 <= rate <= 1e9, "must be from 0.000001 to 1000000000")
]
Url = Annotated[
    str,
    Field(max_length=512),
    matching(
        "^rediss?://[^@/?#]+(/[0-9]*)?$",
        "must be redis://HOST[:PORT][/DATABASE] or rediss://..., with no options; credentials belong in a Secret",
    ),
]


def _default(value: object) -> Any:
    """A default as a manifest would spell it, which is how the CRD must show it."""
    return value


class SecretKey(Model):
    name: ObjectName
    """A Secret in this namespace."""
    key: Annotated[str, Field(min_length=1, max_length=253)]
    """A key in that Secret."""


class ScaleTargetRef(Model):
    name: ObjectName
    """The workload's name, in this namespace."""
    kind: Annotated[str, Field(max_length=63, pattern="^[A-Z][A-Za-z0-9]*$")] = "Deployment"
    """Deployment, StatefulSet, ReplicaSet, an Argo Rollout, or a kind in the chart's scalableResources."""
    api_version: Annotated[str, Field(max_length=317, pattern="^([a-z0-9][-a-z0-9.]*/)?[a-z0-9]+$")] = "apps/v1"
    """The API group and version of that kind."""


class Tls(Model):
    ca_from: SecretKey | None = None
    """A private CA to trust, in PEM."""
    cert_from: SecretKey | None = None
    """A client certificate, in PEM."""
    key_from: SecretKey | None = None
    """That certificate's private key, in PEM."""
    server_name: HostName | None = None
    """The name that every node's certificate must carry, in place of the address's. For private links."""


class Sentinel(Model):
    master_name: RedisName
    """The name under which the sentinels know the primary."""
    urls: Annotated[list[Url], Field(min_length=1, max_length=9)]
    """The sentinels. The port is 26379 unless given."""
    password_from: SecretKey | None = None
    """The sentinels' own password."""


_CERT_WITH_KEY = Rule(
    "has(self.certFrom) == has(self.keyFrom)",
    lambda tls: (tls.cert_from is None) == (tls.key_from is None),
    "certFrom and keyFrom go together",
)


class Redis(Model):
    url: Url | None = None
    """The server. A bare host name is a Service in this namespace."""
    url_from: SecretKey | None = None
    """The URL, from a Secret, in place of url."""
    host_from: SecretKey | None = None
    """The host name, from a Secret, in place of url."""
    port_from: SecretKey | None = None
    """The port that goes with hostFrom; 6379 unless given."""
    sentinel: Sentinel | None = None
    """Finds the primary through Sentinel, in place of url."""
    cluster: bool = False
    """The address is a seed node of a Redis Cluster."""
    username_from: SecretKey | None = None
    """An ACL user's name."""
    password_from: SecretKey | None = None
    """The password."""
    database: Annotated[int, Field(ge=0, le=2**31 - 1)] | None = None
    """The database number, if it is not the URL's or 0."""
    tls: Annotated[Tls, _CERT_WITH_KEY] | None = None
    """On for rediss:// URLs. {} turns it on, with the system's trust."""
    streams: Annotated[list[CheckedStream], Field(min_length=1, max_length=MAX_QUEUES)] | None = None
    """The streams that feed the workload."""
    group: RedisName | None = None
    """The workers' consumer group."""
    bullmq: BullMq | None = None
    """BullMQ's queues, in place of streams."""
    celery: Celery | None = None
    """Celery's queues, in place of streams."""
    rq: Rq | None = None
    """RQ's queues, in place of streams."""

    @property
    def library(self) -> JobLibrary | None:
        return self.bullmq or self.celery or self.rq

    def grouped_streams(self) -> list[Stream]:
        """Each with its group, and each once."""
        streams: dict[tuple[str, str | None], Stream] = {}
        for stream in self.streams or ():
            group = stream.group or self.group
            streams.setdefault((stream.label, group), stream.model_copy(update={"group": group}))
        return list(streams.values())

    def groups(self) -> list[tuple[str, str]]:
        """Each stream's name or pattern, with its group."""
        return [(stream.label, stream.group or "") for stream in self.grouped_streams()]


CheckedRedis = Annotated[
    Redis,
    Rule(
        "[has(self.url), has(self.urlFrom), has(self.hostFrom), has(self.sentinel)].filter(x, x).size() == 1",
        lambda redis: sum(map(bool, (redis.url, redis.url_from, redis.host_from, redis.sentinel))) == 1,
        "needs exactly one of url, urlFrom, hostFrom and sentinel",
    ),
    Rule(
        "!has(self.portFrom) || has(self.hostFrom)",
        lambda redis: not redis.port_from or redis.host_from,
        "portFrom goes with hostFrom",
        "portFrom",
    ),
    Rule(
        "!self.cluster || (!has(self.sentinel) && (!has(self.database) || self.database == 0))",
        lambda redis: not redis.cluster or not (redis.sentinel or redis.database),
        "a cluster has no sentinel, and no database but 0",
        "cluster",
    ),
    Rule(
        "[has(self.streams), has(self.bullmq), has(self.celery), has(self.rq)].filter(x, x).size() == 1",
        lambda redis: sum(map(bool, (redis.streams, redis.bullmq, redis.celery, redis.rq))) == 1,
        "needs exactly one of streams, bullmq, celery and rq",
    ),
    Rule(
        "has(self.streams) || !has(self.group)",
        lambda redis: redis.streams or not redis.group,
        "group goes with streams",
        "group",
    ),
    Rule(
        "!has(self.streams) || has(self.group) || self.streams.all(s, has(s.group))",
        lambda redis: all(group for _, group in redis.groups()),
        "group is needed, here or on every stream",
        "group",
    ),
]


class Workers(Model):
    job_duration: Annotated[Duration, lasting("1ms", "168h")] | None = None
    """How long one message takes."""
    concurrency: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    """How many messages one pod works on at once."""
    startup_time: Annotated[Duration, lasting("1s", "24h")] | None = None
    """How long a new pod takes to become ready."""


class ScaleUp(Model):
    max_step: Annotated[Replicas, Field(ge=1)] | None = None
    """The most pods that may be starting at once, to spare a database a stampede."""


class ScaleDown(Model):
    delay: Annotated[Duration, lasting("0s", "24h")] | None = None
    """How long a lower need must last before pods go. By default, as long as a pod takes to start, and at least 15s."""
    wait_for_idle: bool = True
    """Give a pod that is removed the time to finish a job that outlasts its grace period, or else wait for it."""


def _cron_field(value: str) -> str:
    item = f"([*]|({value})(-({value}))?)(/[1-9][0-9]?)?"
    return f"{item}(,{item})*"


_CRON_VALUES = (
    "[0-5]?[0-9]",
    "[01]?[0-9]|2[0-3]",
    "0?[1-9]|[12][0-9]|3[01]",
    "0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec",
    "[0-7]|sun|mon|tue|wed|thu|fri|sat",
)
Cron = Annotated[
    str,
    Field(max_length=100),
    matching(
        f"(?i)^{' +'.join(map(_cron_field, _CRON_VALUES))}$",
        "must be a cron expression: minute, hour, day of month, month and day of week",
    ),
]
TimeZone = Annotated[
    str,
    Field(max_length=64, pattern="^[A-Z][-+A-Za-z0-9_/]*$"),
    Rule(
        "self != 'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0",  # an unknown zone is an error
        lambda name: name in _time_zones(),
        "must be an IANA time zone, such as Europe/Paris",
    ),
]
_time_zones = cache(zoneinfo.available_timezones)


class Schedule(Model):
    cron: Cron
    """When the floor begins, in five fields."""
    time_zone: TimeZone = "UTC"
    """The zone of those times."""
    duration: Annotated[Duration, lasting("1m", "168h")]
    """How long the floor lasts."""
    min_replicas: Replicas
    """The fewest pods meanwhile."""


class Spec(Model):
    scale_target_ref: ScaleTargetRef
    """The workload to scale."""
    redis: CheckedRedis
    """Where the messages wait."""
    drain_time: DrainTime
    """How long a message may wait before work on it begins. Processing time is not counted."""
    on_time_target: Annotated[float, Field(ge=0, le=100)] = DEFAULT_ON_TIME_TARGET
    """The percentage of messages to begin within drainTime. It sizes the reserve and the alert. 0 keeps no reserve."""
    min_replicas: Replicas = 1
    """The fewest pods. 0 allows scaling to zero."""
    max_replicas: Annotated[Replicas, Field(ge=1)]
    """The most pods."""
    fallback_replicas: Replicas = 1
    """The fewest pods once the queue has been unmeasurable for 30s."""
    target_utilization: Annotated[int, Field(ge=1, le=100)] | None = None
    """Keeps enough pods that the arrivals use at most this percentage of them. 60 to 70 keeps the queue empty."""
    service_rate: Rate | None = None
    """Messages per second for one busy pod. Learned unless given."""
    mode: Literal["Auto", "Advise"] = "Auto"
    """Auto scales the target. Advise measures and serves the metrics, but scales nothing."""
    workers: Workers = _default({})
    """First guesses, used until measured. They help with long jobs and slow nodes."""
    interval: Annotated[Duration, lasting("1s", "1m")] = _default("2s")
    """The time between samples."""
    scale_up: ScaleUp = _default({})
    """How pods are added."""
    scale_down: ScaleDown = _default({})
    """How pods are removed."""
    schedules: Annotated[list[Schedule], Field(max_length=16)] = _default([])
    """Higher floors for known peaks."""

    def drain_times(self) -> dict[tuple[str, str], float]:
        """By each queue's name and group."""
        own = {(each.label, each.group or ""): each.drain_time for each in self.redis.grouped_streams()}
        if self.redis.library:
            own = {(each.name, ""): each.drain_time for each in reversed(self.redis.library.queues)}
        return {queue: seconds or self.drain_time for queue, seconds in own.items()}


CheckedSpec = Annotated[
    Spec,
    Rule(
        "self.minReplicas <= self.maxReplicas",
        lambda spec: spec.min_replicas <= spec.max_replicas,
        "minReplicas must not be above maxReplicas",
        "minReplicas",
    ),
    Rule(
        "self.schedules.all(s, s.minReplicas <= self.maxReplicas)",
        lambda spec: all(schedule.min_replicas <= spec.max_replicas for schedule in spec.schedules),
        "schedules[].minReplicas must not be above maxReplicas",
        "schedules",
    ),
]


class _Resource(Model):
    spec: CheckedSpec


def parse_spec(fields: object, extra: Literal["forbid", "ignore"] = "forbid") -> Spec:
    """Raises pydantic's ValidationError."""
    return _Resource.model_validate({"spec": fields}, extra=extra).spec
