"""Reads through the user's kubectl, which knows every way to log in to a cluster."""

import asyncio
import json
import os
import subprocess
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from queuescaler.kube.client.api import LIST_TIMEOUT, ApiError
from queuescaler.kube.client.resources import Object


@dataclass(frozen=True)
class Kubectl:
    flags: tuple[str, ...]
    namespace: str = "default"  # the context's
    prefix: str = ""  # for each path

    @classmethod
    def configured(cls, context: str | None, kubeconfig: str | None) -> "Kubectl":
        given = {"context": context, "kubeconfig": kubeconfig}
        flags = tuple(f"--{name}={value}" for name, value in given.items() if value)
        try:
            config = _run(*flags, "config", "view", "--minify", "--output=json")
        except ApiError as error:
            if "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ and not flags:
                return cls(flags)  # in a pod, kubectl needs no kubeconfig
            raise ApiError(f"no cluster to talk to: {error}") from None
        match config:
            case {"contexts": [{"context": chosen}], "clusters": [{"cluster": {"server": server}}]}:
                return cls(flags, chosen.get("namespace", "default"), _prefix_for(server))
        raise ApiError("no cluster to talk to: the kubeconfig's context names none")

    async def get(self, path: str, **query: str) -> Object:
        """A list comes whole, since each page would cost a start of kubectl."""
        # Not `kubectl get KIND`, whose discovery is slow, and fails in part while the operator is down.
        try:
            return await asyncio.to_thread(_run, *self.flags, "get", f"--raw={self.prefix}{path}?{urlencode(query)}")
        except ApiError as error:
            raise ApiError(f"GET {path}: {error}") from None


def _prefix_for(server: str) -> str:
    """Before 1.34, `get --raw` drops the path in a server's URL. Behind Rancher, it would ask another cluster."""
    if path := urlsplit(server if "://" in server else f"//{server}").path.rstrip("/"):
        minor = _run("version", "--client", "--output=json")["clientVersion"]["minor"].rstrip("+")
        if minor.isdigit() and int(minor) < 34:
            return path
    return ""


def _run(*arguments: str) -> Object:
    try:
        # Not --request-timeout, with which kubectl overlooks a pod's ServiceAccount.
        done = subprocess.run(
            ["kubectl", *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=LIST_TIMEOUT
        )
    except OSError as error:
        raise ApiError(f"kubectl must be on PATH ({error.strerror})") from None
    except subprocess.TimeoutExpired:
        raise ApiError(f"no answer from kubectl in {LIST_TIMEOUT:g}s") from None
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split()).removeprefix("error: ")
        raise ApiError(cause or f"kubectl ended with status {done.returncode}")
    try:
        answer: Object = json.loads(done.stdout)
    except ValueError:
        raise ApiError("the answer is not JSON, so it is not from an API server") from None
    return answer
