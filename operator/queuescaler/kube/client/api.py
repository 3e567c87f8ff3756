"""The Kubernetes client, on plain dictionaries. Its typed classes would double our memory and start-up time."""

import json
import os
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from copy import copy
from http import HTTPStatus

import aiohttp
import yaml
from kubernetes.aio import config
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration

from queuescaler import __version__
from queuescaler.kube.client.resources import Object, resource_in
from queuescaler.runtime.loop import ActionError

MANAGER = "queuescaler"
TIMEOUT = 10.0
LIST_TIMEOUT = 60.0
PAGE = 100  # a status with 32 queues takes over 100 kB of memory
JSON = "application/json"
METADATA_ONLY = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class ApiError(ActionError):
    """`code` is the HTTP status, or None if there was no answer."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code

    @property
    def not_found(self) -> bool:
        return self.code == HTTPStatus.NOT_FOUND


class Api:
    def __init__(self, client: ApiClient) -> None:
        self.requests: Counter[tuple[str, str]] = Counter()  # by method and resource
        self._client = client
        self._before_write: Callable[[], None] = lambda: None

    def guarded(self, before_write: Callable[[], None]) -> "Api":
        """The same connections, with a check that may refuse each write by raising."""
        guarded = copy(self)
        guarded._before_write = before_write
        return guarded

    async def get(self, path: str) -> Object:
        return await self._call("GET", path)

    async def find(self, path: str) -> Object | None:
        try:
            return await self.get(path)
        except ApiError as error:
            if not error.not_found:
                raise
            return None

    async def pages(
        self, path: str, labels: str = "", fields: str = "", accept: str = JSON, seconds: float = LIST_TIMEOUT
    ) -> AsyncIterator[Object]:
        query = {"limit": str(PAGE), "labelSelector": labels, "fieldSelector": fields}
        while True:
            page = await self._call("GET", path, query=query, accept=accept, seconds=seconds)
            yield page | {"items": page["items"] or []}  # an empty list of metadata comes as null
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def create(self, path: str, body: Object) -> Object:
        return await self._call("POST", path, body)

    async def replace(self, path: str, body: Object) -> Object:
        return await self._call("PUT", path, body)

    async def merge(self, path: str, patch: Object) -> Object:
        return await self._call("PATCH", path, patch, content_type="application/merge-patch+json")

    async def apply(self, path: str, body: Object) -> Object:
        """Without force: it fails on any field that someone else has set otherwise."""
        query = {"fieldManager": MANAGER}
        return await self._call("PATCH", path, body, query=query, content_type="application/apply-patch+yaml")

    async def delete(self, path: str, uid: str) -> None:
        try:
            await self._call("DELETE", path, {"preconditions": {"uid": uid}})
        except ApiError as error:
            if error.code not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise

    async def _call(
        self,
        method: str,
        path: str,
        body: Object | None = None,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        seconds: float = TIMEOUT,
    ) -> Object:
        request = await self._client.param_serialize(
            method,
            path,
            query_params=list((query or {}).items()),
            header_params={"Accept": accept, "Content-Type": content_type},
            body=body,
            auth_settings=["BearerToken"],
        )
        if method != "GET":
            self._before_write()
        self.requests[method, resource_in(path)] += 1
        try:
            response = await self._client.call_api(*request, _request_timeout=seconds)
            data = await response.read()  # type: ignore[no-untyped-call]
        except (aiohttp.ClientError, OSError) as error:
            raise ApiError(f"{method} {path}: no answer from the API server ({type(error).__name__})") from None
        if response.status >= HTTPStatus.BAD_REQUEST:
            is_status = response.headers.get("Content-Type") == JSON
            cause = json.loads(data).get("message") if is_status else response.reason
            raise ApiError(f"{method} {path}: {cause}", response.status)
        answer: Object = json.loads(data)
        return answer


@asynccontextmanager
async def connect(context: str | None = None) -> AsyncIterator[Api]:
    """As the pod's ServiceAccount inside a cluster, and as kubectl would outside."""
    configuration = Configuration()
    try:
        if _in_a_pod(context):
            config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
            # The API server is in the cluster. aiohttp would send it to HTTP_PROXY, as it knows no CIDR in NO_PROXY.
            configuration.client_session_kwargs = {"trust_env": False}
        else:
            await config.load_kube_config(os.environ.get("KUBECONFIG"), context, configuration)  # type: ignore[no-untyped-call]
    except (config.ConfigException, OSError) as error:
        raise ApiError(f"no cluster to talk to: {error}") from None
    except (yaml.YAMLError, TypeError):  # whose text could quote a credential
        raise ApiError("no cluster to talk to: the kubeconfig is malformed, or its context has no user") from None
    async with ApiClient(configuration) as client:
        client.user_agent = f"{MANAGER}/{__version__}"  # the API server names the field manager after it
        yield Api(client)


def default_namespace(context: str | None) -> str:
    if _in_a_pod(context):
        return "default"
    contexts, current = config.list_kube_config_contexts()  # type: ignore[no-untyped-call]
    chosen = next((each for each in contexts if each["name"] == context), current)
    return str(chosen["context"].get("namespace", "default"))


def _in_a_pod(context: str | None) -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ and context is None
