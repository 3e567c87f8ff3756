"""Where Redis is: `url`, `urlFrom`, `hostFrom` or `sentinel`.

An address's grammar is strict, so that nothing but hosts and ports can reach the output.
"""

import re
from typing import Any, NamedTuple

from queuescaler.keda.inputs.parameters import Parameters
from queuescaler.keda.inputs.values import Context, Value
from queuescaler.keda.notes import NotConvertibleError

# KEDA takes only HOST:PORT, but many manifests have a URL, and its meaning is plain.
_ADDRESS = re.compile(
    r"(?:(?P<scheme>rediss?)://)?(?:(?P<userinfo>.*)@)?"
    r"(?P<host>[A-Za-z0-9][-A-Za-z0-9.]*|\[[0-9A-Fa-f:.]+\])(?::(?P<port>[0-9]{1,5}))?(?:/(?P<database>[0-9]{0,9}))?"
)

MAX_SENTINELS = 9
DEFAULT_PORT = "6379"


class Node(NamedTuple):
    host: str
    port: str
    scheme: str
    database: str
    has_username: bool
    has_password: bool
    source: Value

    @property
    def is_bare(self) -> bool:
        """A Service's name, which means another thing in each namespace."""
        return "." not in self.host and ":" not in self.host


def from_addresses(value: Value) -> list[Node]:
    text = value.required_text("these addresses")
    # A password may hold commas, so the pieces before an @ could be parts of one.
    if "@" in text and "," in text:
        raise NotConvertibleError(f"{value.origin} has both a comma and credentials. Give only HOST:PORT there.")
    return [_parse(address, value) for address in _split(text)]


def from_hosts(hosts: Value, ports: Value) -> list[Node]:
    names, numbers = _split(hosts.required_text("these hosts")), _split(ports.required_text("these ports"))
    if len(names) != len(numbers):
        raise NotConvertibleError(f"{hosts.origin} and {ports.origin} are lists of different lengths.")
    if not all(re.fullmatch("[0-9]+", number) for number in numbers):
        raise NotConvertibleError(f"{ports.origin} is not a port number, or a list of them.")
    joined = (f"[{name}]:{n}" if ":" in name else f"{name}:{n}" for name, n in zip(names, numbers, strict=True))
    return [_parse(address, hosts) for address in joined]


def _split(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()] or [""]


def _parse(address: str, source: Value) -> Node:
    found = _ADDRESS.fullmatch(address)
    # A lone word in a Secret may be anything, so there it takes a port to make an address.
    if not found or not 0 < int(found["port"] or 1) < 2**16 or (source.confidential and not found["port"]):
        raise NotConvertibleError(f"{source.origin} does not give HOST:PORT, or a list of them.")
    parts = found.groupdict("")
    username, colon, password = parts["userinfo"].partition(":")
    has_password = bool(password if colon else username)
    return Node(
        parts["host"], parts["port"], parts["scheme"], parts["database"], bool(colon and username), has_password, source
    )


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
    first, *others = from_addresses(address) if address else from_hosts(*values)
    if others:
        why = (
            "The others are found through it; their Service is a safer choice." if cluster else "KEDA ignores them too."
        )
        context.notes.dropped(f"each address but the first in {first.source.origin}", why)
    return Address({"url": _url(context, first)}, first)


def sentinel_address(context: Context, parameters: Parameters) -> Address:
    address = parameters.get("address")
    found = from_addresses(address) if address else []
    if not address or (parameters.get("host") and parameters.get("port")):  # KEDA joins the two lists
        found += from_hosts(*_host_and_port(parameters))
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
        node = (from_hosts(host, Value("", DEFAULT_PORT)) if port else from_addresses(host))[0]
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
