"""How one trigger reaches Redis: all of `spec.redis` but the queues."""

import re
from typing import Any

from queuescaler.keda.inputs.parameters import Parameters
from queuescaler.keda.inputs.values import Context, Value
from queuescaler.keda.notes import NotConvertibleError
from queuescaler.keda.redis.address import Node, sentinel_address, server_address

STANDALONE, CLUSTER, SENTINEL = LIST_TRIGGERS = ("redis", "redis-cluster", "redis-sentinel")
STREAMS_TRIGGERS = ("redis-streams", "redis-cluster-streams", "redis-sentinel-streams")

GO_BOOLEANS = {"1": True, "t": True, "true": True, "0": False, "f": False, "false": False}


def connection_fields(context: Context, parameters: Parameters, trigger_type: str) -> dict[str, Any]:
    topology = trigger_type.removesuffix("-streams")  # KEDA connects alike for lists and streams
    if topology == SENTINEL:
        fields, node = sentinel_address(context, parameters)
        fields["sentinel"] |= _sentinel_credentials(context, parameters)
    else:
        fields, node = server_address(context, parameters, cluster=topology == CLUSTER)
    if topology == CLUSTER:
        fields["cluster"] = True
    elif database := _database(parameters, node):
        fields["database"] = database
    fields |= _credentials(context, parameters, node)
    tls = tls_fields(context, parameters, rediss=bool(node and node.scheme == "rediss"))
    if tls is not None:
        if node and node.is_bare and topology == STANDALONE:
            tls["serverName"] = node.host  # the name that KEDA checks; we would check the Service's full one
        fields["tls"] = tls
    return fields


def _database(parameters: Parameters, node: Node | None) -> int:
    text = parameters.text("databaseIndex") or (node and node.database) or "0"
    if not re.fullmatch("[0-9]{1,9}", text):
        raise NotConvertibleError(f"{parameters.label}.metadata.databaseIndex must be a whole number.")
    return int(text)


def _credentials(context: Context, parameters: Parameters, node: Node | None) -> dict[str, Any]:
    fields = {}
    for key, in_url in (("username", node and node.has_username), ("password", node and node.has_password)):
        value = parameters.get(key)
        if value is None and node and in_url:
            value = Value(f"the {key} in the address, percent-decoded")
        if value and key == "username" and value.text == "default" and not value.secret:
            context.notes.dropped(value.origin, "It names the user that Redis assumes anyway.")
        elif value:
            fields[f"{key}From"] = context.secret_key(value, key)
    return fields


def _sentinel_credentials(context: Context, parameters: Parameters) -> dict[str, Any]:
    if parameters.get("sentinelUsername"):
        context.notes.to_do("sentinelUsername is dropped. Let the sentinels' default user in, with sentinelPassword.")
    password = parameters.get("sentinelPassword")
    return {"passwordFrom": context.secret_key(password, "sentinelPassword")} if password else {}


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
