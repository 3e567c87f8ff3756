"""The operator's connection to the API server."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import yaml
from kubernetes.aio import config
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration

from queuescaler import __version__
from queuescaler.kube.client.api import MANAGER, Api, ApiError


@asynccontextmanager
async def connect() -> AsyncIterator[Api]:
    """As the pod's ServiceAccount inside a cluster, and as kubectl would outside."""
    configuration = Configuration()
    try:
        if "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ:
            config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
            # The API server is in the cluster. aiohttp would send it to HTTP_PROXY, as it knows no CIDR in NO_PROXY.
            configuration.client_session_kwargs = {"trust_env": False}
        else:
            await config.load_kube_config(os.environ.get("KUBECONFIG"), None, configuration)  # type: ignore[no-untyped-call]
    except (config.ConfigException, OSError) as error:
        raise ApiError(f"no cluster to talk to: {error}") from None
    except (yaml.YAMLError, TypeError):  # whose text could quote a credential
        raise ApiError("no cluster to talk to: the kubeconfig is malformed, or its context has no user") from None
    async with ApiClient(configuration) as client:
        client.user_agent = f"{MANAGER}/{__version__}"  # the API server names the field manager after it
        yield Api(client)
