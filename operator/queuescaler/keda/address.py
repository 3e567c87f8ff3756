"""Where Redis is: `url`, `urlFrom`, `hostFrom` or `sentinel`."""

from typing import Any, NamedTuple

from queuescaler.keda import nodes
from queuescaler.keda.nodes import Node
from queuescaler.keda.notes import NotConvertibleError
from queuescaler.keda.parameters import Parameters
from queuescaler.keda.values import Context, Value

MAX_SENTINELS = 9
DEFAULT_PORT = "6379"


class Address(NamedTuple):
    fields: dict[str, Any]
    node: Node | None = None  # the first, if the fields spell it out


def server_address(context: Context, parameters: Parameters, *, cluster: bool) -> Address:
    """KEDA dials the first address, and so do we: one node of a cluster leads to the rest."""
    address = parameters.get("address")
    values = [address] if address else _host_and_port(parameters)
    holds_list = any("," in (value.text or "") for value in values)
    # What is in a Secret stays there, unless it is a list, which hostFrom does not take.
    if any(value.text is None for value in values) or (any(value.secret for value in values) and not holds_list):
        return Address(_by_reference(context, values, cluster=cluster))
    first, *others = nodes.from_addresses(address) if address else nodes.from_hosts(*values)
    if others:
        why = (
            "The others are found through it; their Service is a safer choice." if cluster else "KEDA ignores them too."
        )
        context.notes.dropped(f"each address but the first in {first.source.origin}", why)
    return Address({"url": _url(context, first)}, first)


def sentinel_address(context: Context, parameters: Parameters) -> Address:
    address = parameters.get("address")
    found = nodes.from_addresses(address) if address else []
    if not address or (parameters.get("host") and parameters.get("port")):  # KEDA joins the two lists
        found += nodes.from_hosts(*_host_and_port(parameters))
    if len(found) > MAX_SENTINELS:
        context.notes.dropped(f"each sentinel after the first {MAX_SENTINELS}", "A QueueScaler takes no more.")
    master = parameters.get("sentinelMaster")
    if master is None:
        raise NotConvertibleError(f"{parameters.label} has no sentinelMaster.")
    name = master.required_text("the sentinels' master name")
    _report_copy(context, master)
    urls = [_url(context, node) for node in found[:MAX_SENTINELS]]
    return Address({"sentinel": {"masterName": name, "urls": urls}}, found[0])


def _host_and_port(parameters: Parameters) -> list[Value]:
    host, port = parameters.get("host"), parameters.get("port")
    if not host or not port:
        # The variable's name is left out, since people write the address itself there, with its password.
        unset = [key for key in ("addressFromEnv", "addressesFromEnv") if parameters.text(key)]
        for name, value in (("host", host), ("port", port)):
            unset += [key for key in (f"{name}FromEnv", f"{name}sFromEnv") if not value and parameters.text(key)]
        cause = f" The workers' manifest sets no variable by the name in {' or '.join(unset)}." if unset else ""
        raise NotConvertibleError(f"{parameters.label} has no address, and no host with a port.{cause}")
    return [host, port]


def _by_reference(context: Context, values: list[Value], *, cluster: bool) -> dict[str, Any]:
    host, port = values[0], values[1] if len(values) > 1 else None
    if any(value.text is None and not value.secret for value in values) and not host.confidential:
        context.notes.changed("The address is read from a Secret, since the input does not have all of its text.")
    if cluster and any(value.text is None or "," in value.text for value in values):
        context.notes.to_do(f"Check that {host.origin} names one node. hostFrom takes no list; use url for any one.")
    if host.text is None:
        form = "HOST" if port else "HOST:PORT"
        context.notes.to_do(f"Check that {host.origin} is {form}. A host with no dot is a Service in this namespace.")
    else:
        node = (nodes.from_hosts(host, Value("", DEFAULT_PORT)) if port else nodes.from_addresses(host))[0]
        if node.is_bare:
            context.notes.to_do(f"Check the host in {host.origin}. With no dot, it is a Service in this namespace.")
        if node.scheme:
            return {"urlFrom": context.secret_key(host, "url")}
        if node.has_password:
            raise NotConvertibleError(f"{host.origin} has credentials, but is no redis:// URL.")
    fields = {"hostFrom": context.secret_key(host, "host")}
    if port and (port.secret or port.text != DEFAULT_PORT):
        fields["portFrom"] = context.secret_key(port, "port")
    return fields


def _url(context: Context, node: Node) -> str:
    _report_copy(context, node.source)
    host = node.host
    if host == "localhost":
        context.notes.to_do("Replace the host localhost with a name that reaches Redis from the operator's pod.")
    elif node.is_bare and not node.source.shared_with_workers:  # the workers look in this namespace, as we do
        if context.keda_namespace:
            host = f"{host}.{context.keda_namespace}.svc"
            context.notes.changed(f"The host {node.host} is {host}, which is where KEDA finds it.")
        else:
            context.notes.to_do(
                f"Check the host {host}. KEDA looks for that Service in its own namespace, and QueueScaler in this "
                "one. If it is in KEDA's, convert again with --keda-namespace."
            )
    return f"redis://{host}:{node.port}" if node.port else f"redis://{host}"


def _report_copy(context: Context, value: Value) -> None:
    if value.confidential:
        context.notes.changed(f"The QueueScaler spells out {value.origin}, and will not follow a change to it.")
