"""Which name a node's certificate must carry. OpenSSL does all the verifying."""

import ipaddress
import ssl
from collections.abc import Mapping
from typing import Any

from redis.asyncio import SSLConnection

from queuescaler.queues.redis.endpoint import Endpoint

_NAME_MISMATCH = (62, 64)  # OpenSSL's X509_V_ERR_HOSTNAME_MISMATCH and X509_V_ERR_IP_ADDRESS_MISMATCH


def accepted_names(endpoint: Endpoint, host: str) -> list[str]:
    """For the node at `host`, the likeliest first. Nodes often announce an address that no certificate carries."""
    if endpoint.tls and endpoint.tls.server_name:
        return [endpoint.tls.server_name]
    given = [sentinel.host for sentinel in endpoint.sentinels] or [endpoint.host]
    return sorted(dict.fromkeys([host, *given]), key=_is_address)


def connection_class(endpoint: Endpoint) -> type[SSLConnection]:
    """A class, because a Cluster client makes its own connections to the nodes that it finds."""

    class NamedConnection(SSLConnection):
        def __init__(self, **options: Any) -> None:
            super().__init__(ssl_password="", **options)  # or OpenSSL would ask the terminal about an encrypted key

        async def _connect(self) -> None:
            names = accepted_names(endpoint, self.host)
            for name in names:  # a handshake verifies one name, and nothing is sent before one succeeds
                self._server_name = name
                try:
                    await super()._connect()  # type: ignore[no-untyped-call]
                    return
                except ssl.SSLCertVerificationError as error:
                    if error.verify_code not in _NAME_MISMATCH or name == names[-1]:
                        raise

        def _connection_arguments(self) -> Mapping[str, Any]:
            return {**super()._connection_arguments(), "server_hostname": self._server_name}

    return NamedConnection


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
