"""Where the chart put us."""

from dataclasses import dataclass

from queuescaler.kube.client.api import Api
from queuescaler.kube.client.resources import CLUSTERROLES, Object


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

    @property
    def leaving_policy(self) -> str:
        return f"leaving.{self.name}.{self.namespace}"

    async def owner(self, api: Api) -> Object:
        """A reference to the chart's ClusterRole, so that uninstalling removes what we make."""
        role = await api.get(CLUSTERROLES.path(name=self.cluster_role))
        return {
            "apiVersion": role["apiVersion"],
            "kind": role["kind"],
            "name": self.cluster_role,
            "uid": role["metadata"]["uid"],
        }
