"""The operator's own pods, one at a time."""

import base64
import http.client
import os
import re
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from functools import partial

import requests

from e2e.harness import kube, release
from e2e.harness.release import NAME, NAMESPACE
from tests.support.waiting import wait_for

HTTPS_PORT = 10250  # the chart's default
AS_ADMIN = {"X-Remote-User": "admin", "X-Remote-Group": "system:masters"}


def fault(*arguments):
    return kube.run(os.environ["CLUSTER"], *arguments).stdout


def names():
    return sorted(pod["metadata"]["name"] for pod in release.pods() if "deletionTimestamp" not in pod["metadata"])


def leader():
    holder = (kube.get("Lease", NAMESPACE, NAME) or {}).get("spec", {}).get("holderIdentity")
    return holder and holder.rpartition("_")[0]


def restarts():
    return {
        pod["metadata"]["name"]: sum(each["restartCount"] for each in pod["status"].get("containerStatuses", ()))
        for pod in release.pods()
    }


def wait_for_both():
    def both():
        return [kube.condition(pod, "Ready")[0] for pod in release.pods()] == ["True", "True"] and leader() in names()

    wait_for(both, "two ready replicas and a leader")


def series(name):
    return release.from_pod({"metadata": {"name": name}}, "/metrics").text


def writes_by(name):
    """Those that act on a user's objects."""
    pattern = r'requests_total\{method="(?:POST|PUT|PATCH|DELETE)",resource="(?!lease|subject|token)[^"]*"\} (\S+)'
    return sum(map(float, re.findall(pattern, series(name))))


@contextmanager
def port_of(name, port=HTTPS_PORT):
    command = ["kubectl", "port-forward", "-n", NAMESPACE, name, f":{port}", "--address=127.0.0.1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as forwarding:
        try:
            yield int(re.search(r":(\d+) ->", forwarding.stdout.readline())[1])
        finally:
            forwarding.kill()


@contextmanager
def plain_http():
    """For each replica, a function that GETs a path with given headers."""
    with ExitStack() as stack:
        session = stack.enter_context(requests.Session())
        session.trust_env = False

        def get(port, path, headers):
            return session.get(f"http://127.0.0.1:{port}{path}", headers=headers, timeout=30)

        yield [partial(get, stack.enter_context(port_of(name, 8080))) for name in names()]


def call(name, path, certificate="front-proxy-client", headers=AS_ADMIN):
    """Goes around the API server, on a new connection. The status is None if the connection was refused."""
    context = ssl._create_unverified_context()
    if certificate:
        context.load_cert_chain(*(f"{os.environ['CLUSTER_PKI']}/{certificate}.{kind}" for kind in ("crt", "key")))
    with port_of(name) as port:
        connection = http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=30)
        try:
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read()
        except (ssl.SSLError, ConnectionError):
            return None, b""
        finally:
            connection.close()


def serves_the_secrets_certificate(name):
    with port_of(name) as port:
        served = ssl.get_server_certificate(("127.0.0.1", port))
    return served == base64.b64decode(kube.get("Secret", NAMESPACE, f"{NAME}-tls")["data"]["tls.crt"]).decode()


@contextmanager
def polling(look):
    """Collects what look() returns, again and again, while the block runs."""
    seen, stop = [], threading.Event()

    def poll():
        while not stop.wait(0.3):
            seen.append(look())

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        yield seen
    finally:
        stop.set()
        thread.join()
