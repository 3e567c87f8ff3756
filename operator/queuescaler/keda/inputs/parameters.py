"""Looks up a Redis trigger's parameters, in its metadata, TriggerAuthentication and environment, as KEDA 2.20 does."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from queuescaler.keda.inputs.objects import Authentication, AuthenticationRef, AuthParameter, Identity, Trigger
from queuescaler.keda.inputs.values import Context, Value, read_variable
from queuescaler.keda.notes import NotConvertibleError

_AUTH_BEFORE_ENV = ("metadata", "auth", "env")
_ENV_BEFORE_AUTH = ("metadata", "env", "auth")
_ORDER = {
    **dict.fromkeys(("address", "sentinelUsername", "sentinelPassword", "sentinelMaster"), _AUTH_BEFORE_ENV),
    **dict.fromkeys(("host", "port", "username", "password"), _ENV_BEFORE_AUTH),
    **dict.fromkeys(("tls", "ca", "cert", "key", "keyPassword"), ("auth",)),
}
_SPELLINGS = {
    "address": ("address", "addresses"),
    "host": ("host", "hosts"),
    "port": ("port", "ports"),
    "cert": ("Cert", "cert"),
}
_THRESHOLD = "drainTime takes the place of thresholds."
_WHY_DROPPED = {
    "pendingEntriesCount": _THRESHOLD,
    "streamLength": _THRESHOLD,
    "lagCount": _THRESHOLD,
    "listLength": _THRESHOLD,
    "activationLagCount": "One message wakes the workload.",
    "activationListLength": "One job wakes the workload.",
}
_UNUSED = "It is unknown to KEDA, or the other settings make it needless."

Lookup = Callable[[], Value | None]  # put off, since a parameter that is never used need not be resolvable

CLUSTER_WIDE = "ClusterTriggerAuthentication"
USUAL_KEDA_NAMESPACE = "keda"


class Parameters:
    """Remembers what was read, so that the rest can be reported."""

    def __init__(self, context: Context, trigger: Trigger, label: str) -> None:
        self.label = label
        self._context, self._trigger = context, trigger
        self._auth = auth_parameters(context, trigger.authentication_ref)
        self._unread_metadata, self._unread_auth = dict.fromkeys(trigger.metadata), dict.fromkeys(self._auth)

    def get(self, name: str) -> Value | None:
        readers = {"metadata": self._from_metadata, "auth": self._from_auth, "env": self._from_env}
        for place in _ORDER.get(name, ("metadata",)):
            for spelling in _SPELLINGS.get(name, (name,)):
                if value := readers[place](spelling):
                    return value
        return None

    def text(self, name: str) -> str:
        """For those that only the metadata can hold."""
        self._unread_metadata.pop(name, None)
        return self._trigger.text(name)

    def report_unread(self) -> None:
        notes = self._context.notes
        for key in self._unread_metadata:
            notes.dropped(f"{self.label}.metadata.{key}", _WHY_DROPPED.get(key, _UNUSED))
        for parameter in self._unread_auth:
            notes.dropped(f"the parameter {parameter} of {self.label}.authenticationRef", _UNUSED)

    def _from_metadata(self, name: str) -> Value | None:
        text = self.text(name)
        return Value(f"{self.label}.metadata.{name}", text) if text else None

    def _from_auth(self, name: str) -> Value | None:
        if name not in self._auth:
            return None
        self._unread_auth.pop(name, None)
        return self._or_report(self._auth[name](), f"the parameter {name} of {self.label}.authenticationRef")

    def _from_env(self, name: str) -> Value | None:
        if not (variable := self.text(f"{name}FromEnv")):
            return None
        value = read_variable(self._context, variable, self._context.target.env_source_container_name)
        # The note leaves the variable's name out: people write the password itself there.
        return self._or_report(value, f"{self.label}.metadata.{name}FromEnv")

    def _or_report(self, value: Value | None, setting: str) -> Value | None:
        if value is None:
            self._context.notes.dropped(setting, "What it names is not set, so KEDA gets nothing from it either.")
        return value


def auth_parameters(context: Context, reference: AuthenticationRef | None) -> dict[str, Lookup]:
    if reference is None or not reference.name:
        return {}
    cluster_wide = reference.kind == CLUSTER_WIDE
    owner = Identity(
        reference.kind or "TriggerAuthentication", "" if cluster_wide else context.namespace, reference.name
    )
    found = context.inventory.find(Authentication, owner)
    if found is None:
        raise NotConvertibleError(f"{owner} is not in the input. Add it with -f.")
    spec = found.spec
    if spec.file_path:
        raise NotConvertibleError(f"{owner} reads a file in KEDA's pod (filePath), so its parameters are not known.")
    for setting in spec.others:
        context.notes.dropped(f"{setting} of {owner}", "QueueScaler takes credentials from Secrets only.")

    def stored(kind: str, entry: AuthParameter) -> Value | None:
        namespace = (context.keda_namespace or USUAL_KEDA_NAMESPACE) if cluster_wide else context.namespace
        value = context.stored(Identity(kind, namespace, entry.name), entry.key)
        # The operator reads no Secret outside a QueueScaler's own namespace.
        return replace(value, secret=None) if value and namespace != context.namespace else value

    # In KEDA's order: a later source replaces an earlier one.
    lookups: dict[str, Lookup] = {
        e.parameter: partial(read_variable, context, e.name, e.container_name) for e in spec.env
    }
    lookups |= {entry.parameter: partial(stored, "ConfigMap", entry) for entry in spec.config_map_target_ref}
    lookups |= {entry.parameter: partial(stored, "Secret", entry) for entry in spec.secret_target_ref}
    for store, source in (
        ("Vault", spec.hashi_corp_vault),
        ("Azure Key Vault", spec.azure_key_vault),
        ("GCP Secret Manager", spec.gcp_secret_manager),
        ("AWS Secrets Manager", spec.aws_secret_manager),
    ):
        for entry in source.secrets:
            lookups[entry.parameter] = partial(Value, f"the {entry.parameter} that {owner} reads from {store}")
    return lookups
