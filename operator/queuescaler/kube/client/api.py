"""The Kubernetes API, on plain dictionaries. The client's typed classes would double our memory and start-up time."""

import json
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from copy import copy
from http import HTTPStatus
from typing import Any, Protocol

import aiohttp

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


class Client(Protocol):
    """What we use of the Kubernetes client, which a plain install lacks."""

    async def param_serialize(self, *arguments: Any, **options: Any) -> Any: ...
    async def call_api(self, *arguments: Any, **options: Any) -> Any: ...


class Api:
    def __init__(self, client: Client) -> None:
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
        self, path: str, labels: str = "", accept: str = JSON, seconds: float = LIST_TIMEOUT
    ) -> AsyncIterator[Object]:
        query = {"limit": str(PAGE), "labelSelector": labels}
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
            data = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise ApiError(f"{method} {path}: no answer from the API server ({type(error).__name__})") from None
        if response.status >= HTTPStatus.BAD_REQUEST:
            is_status = response.headers.get("Content-Type") == JSON
            cause = json.loads(data).get("message") if is_status else response.reason
            raise ApiError(f"{method} {path}: {cause}", response.status)
        answer: Object = json.loads(data)
        return answer
