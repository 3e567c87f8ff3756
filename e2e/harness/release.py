"""The operator's installation."""

import fcntl
import os
from contextlib import contextmanager
from pathlib import Path

from e2e.harness import kube
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
NAME = NAMESPACE = "queuescaler"
APISERVICE = "v1beta1.external.metrics.k8s.io"
METRICS = "/apis/external.metrics.k8s.io/v1beta1"
ANOTHER_SERVER = {"namespace": "keda", "name": "keda-metrics", "port": 443}


def chart_arguments(*values):
    repository, tag = os.environ["IMAGE"].split(":")
    values = (f"image.repository={repository}", f"image.tag={tag}", "image.pullPolicy=Never", *values)
    return NAME, ROOT / "charts/queuescaler", "--namespace", NAMESPACE, *(f"--set={value}" for value in values)


def install(*values):
    kube.run(
        "helm", "upgrade", "--install", "--create-namespace", "--reset-values", "--wait", *chart_arguments(*values)
    )


def uninstall(*options):
    kube.run("helm", "uninstall", NAME, "--namespace", NAMESPACE, "--ignore-not-found", "--wait", *options)
    wait_for(lambda: not pods(), "the operator's pods to go")


@contextmanager
def _one_at_a_time():
    """Tests run side by side."""
    with Path(os.environ["CLUSTER_PKI"], "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def ensure_installed():
    with _one_at_a_time():
        if is_beside_another_server():
            kube.delete("APIService", None, APISERVICE)  # and the operator takes its place
        if not kube.get("Deployment", NAMESPACE, NAME):
            install()
        wait_until_available()


def is_beside_another_server():
    return (apiservice() or {}).get("spec", {}).get("service") == ANOTHER_SERVER


def ensure_installed_beside_another_server():
    with _one_at_a_time():
        if not is_beside_another_server():
            uninstall("--no-hooks")
            register_another_server()
            install()


def register_another_server():
    wait_for(lambda: not apiservice(), "the place to be free")
    version, _, group = APISERVICE.partition(".")
    spec = {"group": group, "version": version, "groupPriorityMinimum": 100, "versionPriority": 100}
    return kube.create(
        "APIService", None, {"metadata": {"name": APISERVICE}, "spec": spec | {"service": ANOTHER_SERVER}}
    )


def template(*values):
    """For `kubectl apply`, which makes no namespace."""
    kube.call("POST", kube.path("Namespace"), json={"metadata": {"name": NAMESPACE}})
    return kube.run("helm", "template", *chart_arguments(*values), "--no-hooks").stdout


def apiservice():
    return kube.get("APIService", None, APISERVICE)


def wait_until_available():
    """`helm --wait` knows nothing of the APIService."""
    wait_for(lambda: kube.condition(apiservice(), "Available")[0] == "True", "the APIService to be available")
    wait_for(lambda: kube.call("GET", METRICS).ok, "discovery to answer")


def pods():
    return kube.items("Pod", NAMESPACE, labelSelector="app.kubernetes.io/name=queuescaler")


def from_pod(pod, path):
    return kube.call("GET", f"{kube.path('Pod', NAMESPACE, pod['metadata']['name'])}:8080/proxy{path}")


def series():
    return "".join(from_pod(pod, "/metrics").text for pod in pods())


def logs():
    return "".join(
        kube.call("GET", f"{kube.path('Pod', NAMESPACE, pod['metadata']['name'])}/log").text for pod in pods()
    )
