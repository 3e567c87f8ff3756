"""The parts of a KEDA ScaledObject that decide how it scales, with KEDA's defaults."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from queuescaler.resource.spec import MOST_REPLICAS

Count = Annotated[int, Field(ge=0, le=2**63)]
Positive = Annotated[int, Field(ge=1, le=2**63)]
Replicas = Annotated[int, Field(ge=0, le=MOST_REPLICAS)]


class _Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, fields: Any) -> Any:
        """Charts leave null or "" for what is not set, and KEDA takes that as absent."""
        return {k: v for k, v in fields.items() if v not in (None, "")} if isinstance(fields, dict) else fields


class Policy(_Model):
    type: Literal["Pods", "Percent"]
    value: Positive
    period_seconds: Annotated[int, Field(ge=1, le=1800)]


class Rules(_Model):
    stabilization_window_seconds: Annotated[int, Field(ge=0, le=3600)] | None = None
    select_policy: Literal["Max", "Min", "Disabled"] = "Max"
    policies: list[Policy] = []
    tolerance: Annotated[float, Field(ge=0)] | None = None


class Behavior(_Model):
    scale_up: Rules = Rules()
    scale_down: Rules = Rules()


class HpaConfig(_Model):
    behavior: Behavior | None = None


class Advanced(_Model):
    horizontal_pod_autoscaler_config: HpaConfig = HpaConfig()
    scaling_modifiers: dict[str, Any] = {}


class _Trigger(_Model):
    metric_type: Literal["AverageValue", "Value"] = "AverageValue"


class StreamsMetadata(_Model):
    stream: str = ""
    consumer_group: str = ""
    lag_count: Count = 0
    pending_entries_count: Positive = 5
    stream_length: Positive = 5
    activation_lag_count: Count = 0


class StreamsTrigger(_Trigger):
    metadata: StreamsMetadata

    @property
    def key(self) -> str:
        return self.metadata.stream


class ListMetadata(_Model):
    list_name: str = ""
    list_length: Positive = 5
    activation_list_length: Count = 0


class ListTrigger(_Trigger):
    metadata: ListMetadata

    @property
    def key(self) -> str:
        return self.metadata.list_name


QueueTrigger = StreamsTrigger | ListTrigger
TRIGGERS: dict[str, type[QueueTrigger]] = {
    **dict.fromkeys(("redis-streams", "redis-cluster-streams", "redis-sentinel-streams"), StreamsTrigger),
    **dict.fromkeys(("redis", "redis-cluster", "redis-sentinel"), ListTrigger),
}


class ScaledObjectSpec(_Model):
    triggers: list[dict[str, Any]]
    polling_interval: Positive = 30
    cooldown_period: Count = 300
    initial_cooldown_period: Count = 0
    min_replica_count: Replicas = 0
    max_replica_count: Annotated[Replicas, Field(ge=1)] = 100
    idle_replica_count: Replicas | None = None
    advanced: Advanced = Advanced()
    fallback: dict[str, Any] = {}

    @model_validator(mode="after")
    def _counts_are_in_order(self) -> "ScaledObjectSpec":
        if self.min_replica_count > self.max_replica_count:
            raise ValueError("minReplicaCount must not be above maxReplicaCount")
        if self.idle_replica_count is not None and self.idle_replica_count >= self.min_replica_count:
            raise ValueError("idleReplicaCount must be below minReplicaCount")
        return self
