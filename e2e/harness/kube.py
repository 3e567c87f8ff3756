"""The cluster, as an administrator sees it. Polling goes over HTTP, because kubectl can take a second to start."""

import os
import subprocess
from functools import cache

import requests
from kubernetes import client, config

API_VERSIONS = {
    "APIService": "apiregistration.k8s.io/v1",
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
    "Deployment": "apps/v1",
    "HorizontalPodAutoscaler": "autoscaling/v2",
    "Lease": "coordination.k8s.io/v1",
    "QueueScaler": "queuescaler.io/v1alpha1",
    "ReplicaSet": "apps/v1",
    "Role": "rbac.authorization.k8s.io/v1",
    "RoleBinding": "rbac.authorization.k8s.io/v1",
    "ScaledObject": "keda.sh/v1alpha1",
    "StatefulSet": "apps/v1",
    "SubjectAccessReview": "authorization.k8s.io/v1",
}


@cache
def _session():
    assert "CLUSTER" in os.environ, "run these tests with `make e2e`, which gives them a cluster of their own"
    settings = client.Configuration()
    config.load_kube_config(os.environ["KUBECONFIG"], client_configuration=settings)
    session = requests.Session()
    session.trust_env, session.verify = False, settings.ssl_ca_cert
    session.cert = settings.cert_file, settings.key_file
    return session, settings.host


def call(method, path, **options):
    session, host = _session()
    return session.request(method, host + path, **{"timeout": 60} | options)


def checked(response):
    assert response.ok, f"{response.request.method} {response.url}: {response.status_code} {response.text}"
    return response.json()


def path(kind, namespace=None, name=None):
    version = API_VERSIONS.get(kind, "v1")
    parts = ["/apis" if "/" in version else "/api", version, namespace and f"namespaces/{namespace}"]
    return "/".join(filter(None, [*parts, f"{kind.lower()}s", name]))


def get(kind, namespace, name):
    response = call("GET", path(kind, namespace, name))
    return None if response.status_code == 404 else checked(response)


def items(kind, namespace, **query):
    return checked(call("GET", path(kind, namespace), params=query))["items"]


def create(kind, namespace, body):
    body = {"apiVersion": API_VERSIONS.get(kind, "v1"), "kind": kind} | body
    return checked(call("POST", path(kind, namespace), json=body))


def patch(kind, namespace, name, body):
    headers = {"Content-Type": "application/merge-patch+json"}
    return checked(call("PATCH", path(kind, namespace, name), json=body, headers=headers))


def delete(kind, namespace, name, **query):
    response = call("DELETE", path(kind, namespace, name), params=query)
    assert response.ok or response.status_code == 404, response.text


def condition(found, kind):
    """As (status, reason)."""
    conditions = (found or {}).get("status", {}).get("conditions", [])
    return next(((each["status"], each.get("reason")) for each in conditions if each["type"] == kind), (None, None))


def run(*command, stdin=None, check=True):
    done = subprocess.run(list(map(str, command)), input=stdin, capture_output=True, text=True, timeout=600)
    assert not (check and done.returncode), f"{command}: {done.stdout}{done.stderr}"
    return done
