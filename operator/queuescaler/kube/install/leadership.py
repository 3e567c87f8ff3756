"""One replica leads, through a Lease. Only our own monotonic clock is trusted, never the times written in it."""

import asyncio
import contextlib
import logging
import math
import secrets
import socket
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import Any, NamedTuple, NoReturn

from queuescaler.kube.client.api import TIMEOUT, Api, ApiError
from queuescaler.kube.client.resources import LEASES, Object
from queuescaler.kube.install.installation import Installation
from queuescaler.resource.spec import GROUP
from queuescaler.runtime.loop import ActionError

LOOK_EVERY = 2.0
LEAVING_UNTIL = f"{GROUP}/uninstalling-until"
LEASE_LABELS = {"app.kubernetes.io/name": "queuescaler"}

log = logging.getLogger(__name__)


class LeaseTimes(NamedTuple):
    """In seconds. The difference between them is for writes that are under way."""

    duration: float = 15.0  # with no renewal, after which another replica takes over
    renew_deadline: float = 10.0  # for which the leader acts after it asked for a renewal


class Leadership:
    def __init__(self, api: Api, installation: Installation, times: LeaseTimes) -> None:
        self._times = times
        self._failure: str | None = None
        self._started_at = time.monotonic()
        self.since = math.inf
        self._api, self._installation = api, installation
        self._path = LEASES.path(installation.namespace, installation.name)
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._lease: Object = {"metadata": {}, "spec": {}}
        self._deadline = self._changed_at = self._led_at = -math.inf

    @property
    def leading(self) -> bool:
        return time.monotonic() < self._deadline

    @property
    def someone_leads(self) -> bool:
        return time.monotonic() - self._led_at < 2 * self._duration

    def why_nobody_leads(self) -> str | None:
        """Only once a takeover is overdue, and our own tries fail."""
        overdue = time.monotonic() - max(self._led_at, self._started_at) > self._duration + 2 * LOOK_EVERY
        return self._failure if overdue else None

    @property
    def _duration(self) -> float:
        """During an upgrade, the holder may have been started with another duration."""
        return max(self._times.duration, float(self._lease["spec"].get("leaseDurationSeconds", 0)))

    @property
    def has_looked(self) -> bool:
        return bool(self._lease["metadata"])

    @property
    def uninstalling(self) -> bool:
        until = self._lease["metadata"].get("annotations", {}).get(LEAVING_UNTIL)
        return until is not None and datetime.now(UTC) < datetime.fromisoformat(until)

    def require_leader(self) -> None:
        """For just before a write: a process that was frozen wakes up believing that it still leads."""
        if not self.leading:
            raise ActionError("this replica no longer leads")

    async def run(self, lead: Callable[[], Coroutine[Any, Any, None]]) -> NoReturn:
        try:
            while True:
                await self._look()
                if self.leading:
                    await self._hold(lead)
                await asyncio.sleep(LOOK_EVERY)
        finally:
            await self._release()

    async def _hold(self, lead: Callable[[], Coroutine[Any, Any, None]]) -> None:
        log.info("leading")
        self.since = time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            work = tasks.create_task(lead())
            try:
                await self._keep_renewing()
            finally:  # at a shutdown too, so that answers come from the status before the loops' are dropped
                self._deadline = -math.inf
            work.cancel()
        log.warning("no longer leading")

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(LOOK_EVERY)
            if not self.leading:
                return
            try:
                async with asyncio.timeout(self._deadline - time.monotonic()):
                    await self._look()
            except TimeoutError:
                self._failure = "the API server did not answer in time"

    async def _look(self) -> None:
        asked_at = time.monotonic()
        try:
            # A renewal names the version that we wrote, so it needs no read unless the last one failed.
            if not self.leading or self._failure:
                self._see(await self._api.find(self._path) or await self._create())
            holder = self._lease["spec"].get("holderIdentity")
            if holder and holder != self._identity and time.monotonic() - self._changed_at < self._duration:
                self._deadline = -math.inf
                self._failure = None if self._changed_at >= asked_at else self._failure
                return
            await self._write(self._claim(renewing=holder == self._identity))
            self._deadline, self._failure = asked_at + self._times.renew_deadline, None
        except ApiError as error:
            self._failure = str(error)
            log.warning("%s", error)

    def _see(self, lease: Object) -> None:
        if lease["spec"] != self._lease["spec"]:
            self._changed_at = time.monotonic()
            if lease["spec"].get("holderIdentity"):
                self._led_at = self._changed_at
        self._lease = lease

    def _claim(self, *, renewing: bool) -> Object:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        claim = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": math.ceil(self._times.duration),
            "renewTime": now,
        }
        transitions = self._lease["spec"].get("leaseTransitions", -1) + 1
        return claim if renewing else claim | {"acquireTime": now, "leaseTransitions": transitions}

    async def _write(self, spec: Object) -> None:
        """Only if no one else has written since we read."""
        version = {"resourceVersion": self._lease["metadata"]["resourceVersion"]}
        self._see(await self._api.merge(self._path, {"metadata": version, "spec": spec}))

    async def _create(self) -> Object:
        """Not the chart's job, because Argo CD leaves Leases out."""
        metadata = {
            "name": self._installation.name,
            "labels": LEASE_LABELS,
            "ownerReferences": [await self._installation.owner(self._api)],
        }
        return await self._api.apply(
            self._path, {"apiVersion": LEASES.api_version, "kind": "Lease", "metadata": metadata}
        )

    async def _release(self) -> None:
        """So that the next leader need not wait."""
        self._deadline = -math.inf
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(TIMEOUT):
                self._see(await self._api.get(self._path))
                if self._lease["spec"].get("holderIdentity") == self._identity:
                    await self._write({"holderIdentity": None})
