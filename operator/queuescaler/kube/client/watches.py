"""Keeps the cache current: list, watch until that fails, and list again.

While watching keeps failing, the lists alone keep the cache current. A namespace that can't be listed is left out of
the watch, so that it harms no other.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from http import HTTPStatus
from typing import NoReturn

from queuescaler.kube.client import kopf_watch
from queuescaler.kube.client.api import JSON, METADATA_ONLY, Api, ApiError
from queuescaler.kube.client.cache import WATCHED, Cache, key_of
from queuescaler.kube.client.resources import QUEUESCALERS, SCALEDOBJECTS, Object, Resource
from queuescaler.runtime.reporting import Key

RETRY_AFTER = 5.0
PATIENCE = 15.0  # seconds for which a slow first list may hold up everything else
POLL_EVERY = 30.0  # seconds between lists of KEDA's ScaledObjects, whose CRD may come and go
SWEEP_EVERY = 300.0
RECOVERED_AFTER = 60.0  # seconds for which a watch has to last
DEAD_AFTER = 300.0  # seconds in which none has, though lists work

Scope = str | None  # a namespace, or all
Watch = Callable[[Sequence[Resource], Sequence[str], kopf_watch.OnEvent], Awaitable[str]]

log = logging.getLogger(__name__)


class Watches:
    def __init__(self, api: Api, cache: Cache, namespaces: Sequence[str], watch: Watch = kopf_watch.watch) -> None:
        self.filled = asyncio.Event()
        self._api, self._cache, self._watch = api, cache, watch
        self._scopes: Sequence[Scope] = list(dict.fromkeys(namespaces)) or [None]
        self._relisted = False
        self._failing_since: float | None = None

    @property
    def dead(self) -> bool:
        return self._failing_since is not None and time.monotonic() - self._failing_since > DEAD_AFTER

    async def fill(self) -> list[Scope]:
        """kopf never says when its first list is complete, and acting on half a cache would miss conflicts.

        Returns where every kind could be listed.
        """
        filling = asyncio.gather(self._fill(self._scopes), self._list_scaledobjects())
        try:
            while not self.filled.is_set() and not filling.done():
                await asyncio.wait([filling], timeout=PATIENCE)
                if self._cache[QUEUESCALERS].listed:  # their statuses can then say which other list is missing
                    self.filled.set()
            return (await filling)[0]
        finally:
            filling.cancel()

    async def run(self) -> NoReturn:
        while True:
            began = time.monotonic()
            scopes = await self.fill()
            took = time.monotonic() - began
            if scopes:
                await self._follow(scopes)
            else:
                self._failing_since = None  # the API server's fault, which no restart would mend
            await asyncio.sleep(max(RETRY_AFTER, min(took, POLL_EVERY)))  # so as not to load a slow one further

    async def _follow(self, scopes: list[Scope]) -> None:
        """Until the watch fails, or a namespace that was left out can be listed."""
        watching = asyncio.ensure_future(self._watch(WATCHED, list(filter(None, scopes)), self._record))
        tending = asyncio.create_task(self._tend(scopes))
        try:
            await asyncio.wait([watching, tending], return_when=asyncio.FIRST_COMPLETED)
        finally:
            watching.cancel()
            tending.cancel()
            await asyncio.wait([watching, tending])
        if not tending.cancelled():
            tending.result()
        why = "it is starting again" if watching.cancelled() else watching.result()
        log.warning("the watch ended: %s", why)
        self._failing_since = self._failing_since or time.monotonic()
        for resource in WATCHED:
            for scope in scopes:
                self._cache[resource].fail(scope, f"the watch ended: {why}")

    async def _tend(self, scopes: list[Scope]) -> None:
        left_out = [scope for scope in self._scopes if scope not in scopes]
        began = swept_at = polled_at = time.monotonic()
        sweep_due = False
        while True:
            await asyncio.sleep(2 * RETRY_AFTER)
            now = time.monotonic()
            if now - began >= RECOVERED_AFTER:
                self._failing_since = None
            if await self._fill(left_out):
                return
            if now - polled_at >= POLL_EVERY:
                polled_at = now
                await self._list_scaledobjects()
            # When kopf has had to list again, it reports no deletion that it missed meanwhile.
            relisting, self._relisted = self._relisted, False
            sweep_due = sweep_due or relisting or now - swept_at >= SWEEP_EVERY
            if sweep_due and not relisting:
                errors = [await self._list(each, scope, METADATA_ONLY) for each in WATCHED for scope in scopes]
                swept_at, sweep_due = now, any(errors)

    async def _fill(self, scopes: Sequence[Scope]) -> list[Scope]:
        async def fill(resource: Resource, scope: Scope) -> bool:
            if error := await self._list(resource, scope, JSON):
                self._cache[resource].fail(scope, str(error))
            else:
                self._cache[resource].succeed(scope)
            return error is None

        async def fill_all(scope: Scope) -> bool:
            return all(await asyncio.gather(*(fill(resource, scope) for resource in WATCHED)))

        complete = await asyncio.gather(*map(fill_all, scopes))
        return [scope for scope, is_complete in zip(scopes, complete, strict=True) if is_complete]

    async def _list_scaledobjects(self) -> None:
        errors = await asyncio.gather(*(self._list(SCALEDOBJECTS, scope, JSON) for scope in self._scopes))
        for scope, error in zip(self._scopes, errors, strict=True):
            if error is None:
                self._cache[SCALEDOBJECTS].succeed(scope)
            elif error.code == HTTPStatus.FORBIDDEN:  # other errors pass, and the last list stands meanwhile
                self._cache[SCALEDOBJECTS].fail(scope, str(error))

    async def _list(self, resource: Resource, scope: Scope, accept: str) -> ApiError | None:
        store, began = self._cache[resource], time.monotonic()
        keys: set[Key] = set()
        try:
            async for page in self._api.pages(resource.path(scope), accept=accept):
                keys.update(map(key_of, page["items"]))
                for found in page["items"] if accept == JSON else ():
                    store.put(found)
        except ApiError as error:
            if resource != SCALEDOBJECTS or not error.not_found:  # else KEDA is not installed
                log.warning("%s", error)
                return error
        store.keep_only(keys, scope, began)
        return None

    def _record(self, resource: Resource, kind: str | None, found: Object) -> None:
        if kind == "DELETED":
            self._cache[resource].drop(key_of(found), found["metadata"]["uid"])
        else:
            self._cache[resource].put(found)
        self._relisted |= kind is None
