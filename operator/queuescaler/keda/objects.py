"""The parts of KEDA's and Kubernetes' objects that we read. Other fields are kept, so that they can be reported."""

from typing import Annotated, Any, Literal

from pydantic import Base64Bytes, BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator
from pydantic.alias_generators import to_camel

# Files often have `port: 6379` or `enableTLS: true` where Kubernetes wants a string.
Scalar = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, int) else value)]
Count = Annotated[int, Field(ge=0)]


class Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="allow", hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: Any) -> Any:
        return (
            {key: value for key, value in fields.items() if value is not None} if isinstance(fields, dict) else fields
        )

    @property
    def others(self) -> dict[str, Any]:
        return self.model_extra or {}


class Metadata(Part):
    name: str
    namespace: str = ""
    labels: dict[str, Any] = {}
    annotations: dict[str, Any] = {}


class ScaleTarget(Part):
    name: str
    kind: str = ""
    api_version: str = ""
    env_source_container_name: str = ""


class AuthenticationRef(Part):
    name: str
    kind: Literal["", "TriggerAuthentication", "ClusterTriggerAuthentication"] = ""


class Trigger(Part):
    type: str
    metadata: dict[str, Any] = {}
    authentication_ref: AuthenticationRef | None = None

    @field_validator("metadata")
    @classmethod
    def _names_are_text(cls, metadata: dict[str, Any]) -> dict[str, Any]:
        """YAML reads 010 as 8 and `no` as false, and a guess would name another stream."""
        for key in ("stream", "consumerGroup", "listName", "sentinelMaster"):
            if not isinstance(metadata.get(key), str | None):
                raise ValueError(f"{key} must be text; put it in quotes")
        return metadata

    def text(self, key: str) -> str:
        value = self.metadata.get(key)
        return "" if value is None else str(value).strip()


class Fallback(Part):
    replicas: Count
    behavior: str = "static"


class HpaConfig(Part):
    behavior: dict[str, Any] = {}


class Advanced(Part):
    restore_to_original_replica_count: bool = False
    horizontal_pod_autoscaler_config: HpaConfig = HpaConfig()


class ScaledObjectSpec(Part):
    scale_target_ref: ScaleTarget
    triggers: list[Trigger]
    min_replica_count: Count = 0
    max_replica_count: Count = 100
    idle_replica_count: Count | None = None
    fallback: Fallback | None = None
    advanced: Advanced = Advanced()


class ScaledObject(Part):
    metadata: Metadata
    spec: ScaledObjectSpec


class AuthParameter(Part):
    parameter: str
    name: str = ""
    key: str = ""
    container_name: str = ""


class SecretStore(Part):
    secrets: list[AuthParameter] = []


class AuthenticationSpec(Part):
    env: list[AuthParameter] = []
    config_map_target_ref: list[AuthParameter] = []
    secret_target_ref: list[AuthParameter] = []
    hashi_corp_vault: SecretStore = SecretStore()
    azure_key_vault: SecretStore = SecretStore()
    gcp_secret_manager: SecretStore = SecretStore()
    aws_secret_manager: SecretStore = SecretStore()
    file_path: str = ""


class Authentication(Part):
    spec: AuthenticationSpec


class Reference(Part):
    name: str
    key: str = ""
    optional: bool = False


class ValueFrom(Part):
    secret_key_ref: Reference | None = None
    config_map_key_ref: Reference | None = None
    field_ref: dict[str, Any] = {}


class EnvVar(Part):
    name: str
    value: Scalar = ""
    value_from: ValueFrom = ValueFrom()


class EnvFrom(Part):
    prefix: str = ""
    secret_ref: Reference | None = None
    config_map_ref: Reference | None = None


class Container(Part):
    name: str = ""
    command: list[Any] = []
    args: list[Any] = []
    env: list[EnvVar] = []
    env_from: list[EnvFrom] = []


class PodSpec(Part):
    containers: list[Container] = []
    host_network: bool = False
    hostname: Scalar = ""


class PodTemplate(Part):
    spec: PodSpec = PodSpec()


class WorkloadSpec(Part):
    replicas: Count | None = None
    template: PodTemplate = PodTemplate()


class Workload(Part):
    spec: WorkloadSpec
    status: dict[str, Any] = {}


class ConfigMap(Part):
    data: dict[str, Scalar | None] = {}


class Secret(Part):
    data: dict[str, Base64Bytes | None] = {}
    string_data: dict[str, Scalar | None] = {}
