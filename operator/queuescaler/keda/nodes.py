"""Reads a list of addresses. The grammar is strict, so that nothing but hosts and ports can reach the output."""

import re
from typing import NamedTuple

from queuescaler.keda.notes import NotConvertibleError
from queuescaler.keda.values import Value

# KEDA takes only HOST:PORT, but many manifests have a URL, and its meaning is plain.
_ADDRESS = re.compile(
    r"(?:(?P<scheme>rediss?)://)?(?:(?P<userinfo>.*)@)?"
    r"(?P<host>[A-Za-z0-9][-A-Za-z0-9.]*|\[[0-9A-Fa-f:.]+\])(?::(?P<port>[0-9]{1,5}))?(?:/(?P<database>[0-9]{0,9}))?"
)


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
