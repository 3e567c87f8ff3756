"""The parts of KEDA's and Kubernetes' objects that we read, and how one is found in the input.

Other fields are kept, so that they can be reported.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import (
    Base64Bytes,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from queuescaler.keda.notes import NotConvertibleError, causes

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


Model = TypeVar("Model", bound=Part)


class Identity(NamedTuple):
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, found: dict[str, Any]) -> "Identity":
        metadata = found["metadata"] if isinstance(found.get("metadata"), dict) else {}
        parts = found.get("kind"), metadata.get("namespace"), metadata.get("name")
        return cls(*(part if isinstance(part, str) else "" for part in parts))

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


class Inventory:
    def __init__(self, objects: Iterable[dict[str, Any]]) -> None:
        self._objects: dict[tuple[str, str], dict[str, dict[str, Any]]] = defaultdict(dict)
        for each in objects:
            kind, namespace, name = Identity.of(each)
            self._objects[kind, name][namespace] = each  # the last one wins, as with `kubectl apply`

    def find(self, model: type[Model], wanted: Identity) -> Model | None:
        """An object with no namespace goes wherever it is applied, so it matches any."""
        by_namespace = self._objects.get((wanted.kind, wanted.name), {})
        found = by_namespace.get(wanted.namespace) or by_namespace.get("")
        if found is None and not wanted.namespace and len(by_namespace) == 1:
            (found,) = by_namespace.values()
        try:
            return None if found is None else model.model_validate(found)
        except ValidationError as error:
            raise NotConvertibleError(f"{wanted} is not valid: {causes(error)}") from None

    def workload(self, namespace: str, target: ScaleTarget) -> Workload | None:
        return self.find(Workload, Identity(target.kind or "Deployment", namespace, target.name))

    def contents(self, wanted: Identity) -> dict[str, str] | None:
        """Of a Secret or a ConfigMap. None if it is not in the input."""
        if wanted.kind == "ConfigMap" and (config := self.find(ConfigMap, wanted)):
            return {key: (value or "").strip() for key, value in config.data.items()}
        if wanted.kind == "Secret" and (secret := self._readable_secret(wanted)):
            decoded = {key: (value or b"").decode(errors="replace") for key, value in secret.data.items()}
            return {key: (value or "").strip() for key, value in (decoded | secret.string_data).items()}
        return None

    def _readable_secret(self, wanted: Identity) -> Secret | None:
        """A Secret in a repository often holds placeholders or ciphertext, and then says nothing of the real one."""
        try:
            secret = self.find(Secret, wanted)
        except NotConvertibleError:
            return None
        return None if secret and "sops" in secret.others else secret
