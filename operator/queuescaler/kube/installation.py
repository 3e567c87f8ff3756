"""Where the chart put us."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Installation:
    """The Service, the Lease and the TLS Secret are all named after `name`."""

    namespace: str
    name: str

    @property
    def host(self) -> str:
        return f"{self.name}.{self.namespace}.svc"

    @property
    def tls_secret(self) -> str:
        return f"{self.name}-tls"

    @property
    def cluster_role(self) -> str:
        return f"{self.namespace}:{self.name}"
