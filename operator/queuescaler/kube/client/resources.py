"""The kinds of object that we use, and their paths."""

from typing import Any, NamedTuple
from urllib.parse import quote

from queuescaler.resource import spec

Object = dict[str, Any]


class Resource(NamedTuple):
    api_version: str
    plural: str

    @property
    def group(self) -> str:
        return group_of(self.api_version)

    def path(self, namespace: str | None = None, name: str | None = None, subresource: str | None = None) -> str:
        scope = ("namespaces", namespace) if namespace else ()
        parts = (quote(part, safe="") for part in (*scope, self.plural, name, subresource) if part)
        return "/".join((discovery_path(self.api_version), *parts))


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def discovery_path(api_version: str) -> str:
    return f"/apis/{api_version}" if group_of(api_version) else f"/api/{api_version}"


def resource_in(path: str) -> str:
    """Such as "deployments/scale"."""
    parts = path.split("/")[3 if path.startswith("/api/") else 4 :]
    parts = parts[2:] if parts[:1] == ["namespaces"] else parts
    return "/".join(parts[::2]) or "discovery"


QUEUESCALERS = Resource(spec.API_VERSION, spec.PLURAL)
DEPLOYMENTS = Resource("apps/v1", "deployments")
STATEFULSETS = Resource("apps/v1", "statefulsets")
HPAS = Resource("autoscaling/v2", "horizontalpodautoscalers")
SCALEDOBJECTS = Resource("keda.sh/v1alpha1", "scaledobjects")
PODS = Resource("v1", "pods")
SECRETS = Resource("v1", "secrets")
CONFIGMAPS = Resource("v1", "configmaps")
EVENTS = Resource("v1", "events")
LEASES = Resource("coordination.k8s.io/v1", "leases")
APISERVICES = Resource("apiregistration.k8s.io/v1", "apiservices")
CLUSTERROLES = Resource("rbac.authorization.k8s.io/v1", "clusterroles")
POLICY_BINDINGS = Resource("admissionregistration.k8s.io/v1", "validatingadmissionpolicybindings")
TOKEN_REVIEWS = Resource("authentication.k8s.io/v1", "tokenreviews")
ACCESS_REVIEWS = Resource("authorization.k8s.io/v1", "subjectaccessreviews")
