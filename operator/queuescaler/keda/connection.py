"""How one trigger reaches Redis: all of `spec.redis` but the queues."""

import re
from typing import Any

from queuescaler.keda.address import sentinel_address, server_address
from queuescaler.keda.nodes import Node
from queuescaler.keda.notes import NotConvertibleError
from queuescaler.keda.parameters import Parameters
from queuescaler.keda.tls import tls_fields
from queuescaler.keda.values import Context, Value

STANDALONE, CLUSTER, SENTINEL = LIST_TRIGGERS = ("redis", "redis-cluster", "redis-sentinel")
STREAMS_TRIGGERS = ("redis-streams", "redis-cluster-streams", "redis-sentinel-streams")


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
