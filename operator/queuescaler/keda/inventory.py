"""Finds the objects that a ScaledObject refers to, among those in the input."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from queuescaler.keda.notes import NotConvertibleError, causes
from queuescaler.keda.objects import ConfigMap, Part, ScaleTarget, Secret, Workload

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
