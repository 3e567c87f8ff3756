"""A value in a Secret, a ConfigMap or the workers' environment: where it is kept, and its text if that is known."""

import re
from dataclasses import dataclass, field, replace

from queuescaler.keda.inputs.objects import Container, EnvVar, Identity, Inventory, ScaleTarget
from queuescaler.keda.notes import NotConvertibleError, Notes

LONGEST_VALUE = 65_536  # variables that each repeat the one before grow exponentially
_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")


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


def read_variable(context: Context, name: str, container_name: str) -> Value | None:
    return container_variable(context, _container(context, container_name), name)


def container_variable(context: Context, container: Container, name: str) -> Value | None:
    defined: dict[str, Value | None] = {}
    needed = _needed_for(name, container.env)
    for position, variable in enumerate(container.env):
        if position in needed:
            defined[variable.name] = _evaluate(context, container, variable, defined)
    value = defined[name] if name in defined else _from_env_from(context, container, name)
    if value is None or value.text == "":
        return None
    return replace(value, shared_with_workers=True)


def _container(context: Context, name: str) -> Container:
    target = f"{context.target.kind or 'Deployment'} {context.target.name}"
    workload = context.inventory.workload(context.namespace, context.target)
    if workload is None:
        raise NotConvertibleError(f"it reads the environment of {target}, which is not in the input. Add it with -f.")
    for container in workload.spec.template.spec.containers:
        if name in ("", container.name):
            return container
    raise NotConvertibleError(f"{target} has no container {name}".strip() + ".")


def _needed_for(name: str, variables: list[EnvVar]) -> set[int]:
    """The positions of the variable and of those that it refers to. The rest must cause no note and no refusal."""
    wanted, positions = {name}, set()
    for position, variable in reversed(list(enumerate(variables))):
        if variable.name in wanted:
            positions.add(position)
            wanted = (wanted - {variable.name}) | set(_REFERENCE.findall(variable.value))
    return positions


def _evaluate(
    context: Context, container: Container, variable: EnvVar, defined: dict[str, Value | None]
) -> Value | None:
    source = variable.value_from
    if variable.value:
        names = [name for name in _REFERENCE.findall(variable.value) if name]
        parts = {name: defined[name] if name in defined else _from_env_from(context, container, name) for name in names}
        return _expand(variable, {name: part for name, part in parts.items() if part})
    if reference := source.secret_key_ref or source.config_map_key_ref:
        holder = Identity("Secret" if source.secret_key_ref else "ConfigMap", context.namespace, reference.name)
        value = context.stored(holder, reference.key)
        if value and value.text is None and reference.optional:
            context.notes.to_do(f"Check that {value.origin} exists. It is optional for KEDA, but not for QueueScaler.")
        return value
    return None  # KEDA skips fieldRef and resourceFieldRef too


def _expand(variable: EnvVar, parts: dict[str, Value]) -> Value:
    """Fills in each $(NAME)."""
    if (whole := _REFERENCE.fullmatch(variable.value)) and whole[1] in parts:
        return parts[whole[1]]
    origin = f"the value of the workers' variable {variable.name}"
    texts = {name: part.text for name, part in parts.items() if part.text is not None and not part.confidential}
    if len(texts) < len(parts):
        return Value(origin)
    if sum(len(texts.get(name, "")) for name in _REFERENCE.findall(variable.value)) > LONGEST_VALUE:
        raise NotConvertibleError(f"{origin} expands to more than {LONGEST_VALUE} characters.")
    text = _REFERENCE.sub(lambda found: "$" if found[0] == "$$" else texts.get(found[1], found[0]), variable.value)
    return Value(origin, text.strip())


def _from_env_from(context: Context, container: Container, name: str) -> Value | None:
    """The last source that has the variable wins. One that is not in the input may or may not have it."""
    unseen: list[tuple[Identity, str]] = []
    for source in reversed(container.env_from):
        reference = source.secret_ref or source.config_map_ref
        if reference is None or not name.startswith(source.prefix):
            continue
        holder = Identity("Secret" if source.secret_ref else "ConfigMap", context.namespace, reference.name)
        key = name.removeprefix(source.prefix)
        contents = context.inventory.contents(holder)
        if contents is None:
            unseen.append((holder, key))
        elif key in contents:
            for later, _ in unseen:
                context.notes.to_do(f"Check that {later}, which is not in the input, does not override {name}.")
            return context.stored(holder, key)
    if not unseen:
        return None
    # A guess prints the name, and one that does not look like a variable's may be a misplaced password.
    if len(unseen) > 1 or not re.fullmatch("[A-Z_][A-Z0-9_]*", name):
        holders = " or ".join(str(holder) for holder, _ in unseen)
        raise NotConvertibleError(f"a variable that it reads may come from {holders}, by envFrom. Add them with -f.")
    holder, key = unseen[0]
    context.notes.to_do(f"Check that {holder} has the key {key}. It is the only envFrom source that could.")
    return context.stored(holder, key)
