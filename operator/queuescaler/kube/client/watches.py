"""Keeps the cache current, with kopf.

Only `on.event` handlers are used: they put no finalizer or annotation on anyone's object. kopf runs in a thread of
its own, because on exit it cancels every task in its event loop, and in the main thread it takes the signals.
"""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Sequence
from typing import Any, NoReturn

import kopf

from queuescaler.kube.client.api import JSON, LIST_TIMEOUT, METADATA_ONLY, TIMEOUT, Api, ApiError
from queuescaler.kube.client.cache import Cache, key_of
from queuescaler.kube.client.resources import Resource
from queuescaler.runtime.reporting import Key

SWEEP_EVERY = 300.0
RETRY_AFTER = 5.0

log = logging.getLogger(__name__)


class Watches:
    def __init__(self, api: Api, cache: Cache, namespaces: Sequence[str]) -> None:
        self.filled = asyncio.Event()
        self._api, self._cache, self._namespaces = api, cache, namespaces
        self._relisted = asyncio.Event()

    async def fill(self) -> None:
        """kopf never says when its first list is complete, and acting on half a cache would miss conflicts."""
        await self._sweep(fill=True)
        self.filled.set()

    async def run(self) -> NoReturn:
        await self.fill()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_kopf_running())
            while True:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._relisted.wait(), SWEEP_EVERY)
                while self._relisted.is_set():  # until kopf is through its list
                    self._relisted.clear()
                    await asyncio.sleep(RETRY_AFTER)
                await self._sweep(fill=False)
        raise AssertionError("unreachable")

    async def _sweep(self, *, fill: bool) -> None:
        """When kopf has to list again, it reports no deletion that it missed meanwhile."""
        scopes: Sequence[str | None] = self._namespaces or (None,)
        for resource in self._cache:
            for namespace in scopes:
                while not await self._list(resource, namespace, fill=fill):  # noqa: ASYNC110 (a retry, not a poll)
                    await asyncio.sleep(RETRY_AFTER)

    async def _list(self, resource: Resource, namespace: str | None, *, fill: bool) -> bool:
        store, version = self._cache[resource], 0
        keys: set[Key] = set()
        try:
            async for page in self._api.pages(resource.path(namespace), accept=JSON if fill else METADATA_ONLY):
                version = int(page["metadata"]["resourceVersion"])
                keys.update(map(key_of, page["items"]))
                for found in page["items"] if fill else ():
                    store.put(found)
        except ApiError as error:
            log.warning("%s", error)
            return False
        store.keep_only(keys, namespace, version)
        return True

    async def _keep_kopf_running(self) -> NoReturn:
        """kopf gives up after a minute of server errors. That is no reason to stop serving."""
        stop = threading.Event()
        try:
            while True:
                watching = kopf.operator(
                    registry=self._registry(),
                    settings=_settings(),
                    standalone=True,
                    clusterwide=not self._namespaces,
                    namespaces=self._namespaces,
                    stop_flag=stop,
                )
                try:
                    await asyncio.to_thread(asyncio.run, watching)
                except Exception as error:
                    log.warning("the watches ended, and will start again: %r", error)
                await asyncio.sleep(RETRY_AFTER)
        finally:
            stop.set()

    def _registry(self) -> kopf.OperatorRegistry:
        registry, main_loop = kopf.OperatorRegistry(), asyncio.get_running_loop()

        @kopf.on.login(registry=registry)
        async def login(**arguments: Any) -> kopf.ConnectionInfo | None:
            return kopf.login_via_client(**arguments)

        for watched in self._cache:
            # Naming the group keeps kopf from scanning every API, where one that is down would end it.
            @kopf.on.event(watched.api_version, watched.plural, id=watched.plural, param=watched, registry=registry)
            async def forward(event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
                main_loop.call_soon_threadsafe(self._record, param, event)

        return registry

    def _record(self, resource: Resource, event: kopf.RawEvent) -> None:
        found = event["object"]
        if event["type"] == "DELETED":
            self._cache[resource].drop(key_of(found), found["metadata"]["uid"])
        else:
            self._cache[resource].put(found)
        if event["type"] is None:
            self._relisted.set()


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.process.ultimate_exiting_timeout = None
    settings.networking.connect_timeout = TIMEOUT
    settings.networking.request_timeout = LIST_TIMEOUT
    settings.watching.server_timeout = 600  # the API server takes only a whole number
    settings.watching.reconnect_backoff = 1
    return settings
