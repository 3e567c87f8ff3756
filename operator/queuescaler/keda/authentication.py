"""The parameters that a TriggerAuthentication or ClusterTriggerAuthentication supplies."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from queuescaler.keda.environment import read_variable
from queuescaler.keda.inventory import Identity
from queuescaler.keda.notes import NotConvertibleError
from queuescaler.keda.objects import Authentication, AuthenticationRef, AuthParameter
from queuescaler.keda.values import Context, Value

Lookup = Callable[[], Value | None]  # put off, since a parameter that is never used need not be resolvable

CLUSTER_WIDE = "ClusterTriggerAuthentication"
USUAL_KEDA_NAMESPACE = "keda"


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
