"""A trigger's parameter: where it is kept, and its text if the input has that."""

from dataclasses import dataclass, field

from queuescaler.keda.inventory import Identity, Inventory
from queuescaler.keda.notes import NotConvertibleError, Notes
from queuescaler.keda.objects import ScaleTarget


@dataclass(frozen=True)
class Value:
    origin: str  # in words, for notes
    text: str | None = field(default=None, repr=False)
    secret: tuple[str, str] | None = None  # name and key, in the ScaledObject's namespace
    confidential: bool = False  # from a Secret in any namespace
    shared_with_workers: bool = False  # from their environment

    def required_text(self, what: str) -> str:
        if self.text is None:
            raise NotConvertibleError(
                f"a QueueScaler must spell out {what}, and the input does not have {self.origin}. "
                "Add it to the input, or put the value in the trigger's metadata."
            )
        return self.text


@dataclass(frozen=True)
class Context:
    """Of the ScaledObject that is being converted."""

    name: str
    namespace: str
    target: ScaleTarget
    inventory: Inventory
    keda_namespace: str | None
    notes: Notes
    new_secret: dict[str, Value] = field(default_factory=dict)

    def stored(self, holder: Identity, key: str) -> Value | None:
        """A key of a Secret or ConfigMap. As for KEDA, one that is missing or empty is not set."""
        contents = self.inventory.contents(holder)
        origin = f"the key {key} of {holder}"
        if contents is not None and not contents.get(key):
            self.notes.to_do(f"Check {origin}. It is missing or empty in the input, so it is taken as not set.")
            return None
        is_secret = holder.kind == "Secret"
        return Value(origin, contents[key] if contents else None, (holder.name, key) if is_secret else None, is_secret)

    def secret_key(self, value: Value, key: str) -> dict[str, str]:
        """A `...From` field. A value that is in no Secret of this namespace gets `key` in one for the user to make."""
        if value.secret:
            return {"name": value.secret[0], "key": value.secret[1]}
        earlier = self.new_secret.setdefault(key, value)
        if (earlier.text or earlier.origin) != (value.text or value.origin):
            raise NotConvertibleError(f"its triggers differ in their {key}, and a QueueScaler has one connection.")
        name = f"{self.name}-queuescaler"
        self.notes.to_do(f"Create the Secret {name} in this namespace, with the key {key}: copy {earlier.origin}.")
        return {"name": name, "key": key}
