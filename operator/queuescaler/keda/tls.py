"""`redis.tls`, from enableTLS or from a TriggerAuthentication's tls, ca, cert and key."""

from typing import Any

from queuescaler.keda.notes import NotConvertibleError
from queuescaler.keda.parameters import Parameters
from queuescaler.keda.values import Context, Value

GO_BOOLEANS = {"1": True, "t": True, "true": True, "0": False, "f": False, "false": False}


def tls_fields(context: Context, parameters: Parameters, *, rediss: bool) -> dict[str, Any] | None:
    unverified = _flag(parameters, "unsafeSsl")
    if not _enabled(context, parameters) and not rediss:
        return None
    if unverified:
        context.notes.to_do(
            "unsafeSsl is dropped: certificates are always checked. Give a private CA in redis.tls.caFrom, "
            "and the certificate's name in redis.tls.serverName if it is not the host's."
        )
    fields = {}
    if ca := parameters.get("ca"):
        fields["caFrom"] = context.secret_key(ca, "ca")
    cert, key = parameters.get("cert"), parameters.get("key")
    if cert and key:
        if parameters.get("keyPassword"):
            context.notes.dropped("keyPassword", "QueueScaler needs the private key unencrypted.")
            key = Value(f"{key.origin}, decrypted")
        fields |= {"certFrom": context.secret_key(cert, "cert"), "keyFrom": context.secret_key(key, "key")}
    elif half := cert or key:
        context.notes.dropped(half.origin, "A client certificate needs both cert and key.")
    return fields


def _enabled(context: Context, parameters: Parameters) -> bool:
    switch = parameters.get("tls")
    if switch is None:
        return _flag(parameters, "enableTLS")
    if parameters.text("enableTLS"):
        raise NotConvertibleError(
            f"{parameters.label} has both enableTLS and the parameter tls, which KEDA refuses too."
        )
    if switch.text is None:
        context.notes.to_do(f'Check that {switch.origin} says "enable". If it does not, remove redis.tls.')
    elif switch.text not in ("enable", "disable"):
        raise NotConvertibleError(f'{switch.origin} must be "enable" or "disable".')
    return switch.text != "disable"


def _flag(parameters: Parameters, name: str) -> bool:
    flag = GO_BOOLEANS.get(parameters.text(name).lower() or "false")
    if flag is None:
        raise NotConvertibleError(f'{parameters.label}.metadata.{name} must be "true" or "false".')
    return flag
