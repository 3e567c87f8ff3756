"""Keeps our place behind the API aggregator: a certificate, the APIService, and the CA that vouches for callers."""

import asyncio
import base64
import logging
import math
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import NoReturn

from queuescaler.kube.client.api import Api, ApiError
from queuescaler.kube.client.resources import CONFIGMAPS, SECRETS, Object
from queuescaler.kube.install import apiservice, certificates
from queuescaler.kube.install.installation import Installation
from queuescaler.kube.reconcile.plan import MetricsApi

CHECK_EVERY = 10.0
RETRY_AFTER = 2.0
WITHDRAW_AFTER = 75.0  # seconds of being unreachable; the aggregator looks every 30
OVERWRITTEN_AGAIN_WITHIN = 600.0
WITHDRAW_FOR = 3600.0
AUTHENTICATION = CONFIGMAPS.path("kube-system", "extension-apiserver-authentication")

log = logging.getLogger(__name__)

# Takes our certificate, its key, and the API server's authentication settings.
Install = Callable[[bytes, bytes, Mapping[str, str]], None]


class Registration:
    def __init__(
        self, api: Api, installation: Installation, install: Install | None, leading: Callable[[], bool], *, issue: bool
    ) -> None:
        """With no `install`, the API is turned off. Without `issue`, someone else fills the Secret."""
        self.metrics_api = MetricsApi(None, "The external metrics API has not been checked yet")
        self.tried = asyncio.Event()
        self._api, self._installation, self._install, self._issue = api, installation, install, issue
        self._leading = leading
        self._trusted: bytes | None = None  # the CA that the APIService last held
        self._overwritten_at = -math.inf
        self._unreachable_since: float | None = None
        self._withdrawn_until = -math.inf

    async def run(self) -> NoReturn:
        while True:
            try:
                await self._check()
            except (ApiError, ValueError) as error:
                log.warning("the external metrics API: %s", error)
                self._unreachable_since = None
                if self.metrics_api.ours is None:
                    self.metrics_api = MetricsApi(None, f"The external metrics API can't be set up: {error}")
            self.tried.set()
            await asyncio.sleep(RETRY_AFTER if self.metrics_api.ours is None else CHECK_EVERY)

    async def _check(self) -> None:
        if self._install is None:
            self.metrics_api = MetricsApi(False, "The external metrics API is turned off, so there is no HPA")
        if self._install is None or (time.monotonic() < self._withdrawn_until and self._leading()):
            await apiservice.withdraw(self._api, self._installation)
        if self._install is None:
            return
        authentication = (await self._api.get(AUTHENTICATION)).get("data", {})
        if "requestheader-client-ca-file" not in authentication:  # an APIService would never become available
            raise ValueError("the API server has no aggregation layer: set externalMetrics.enabled=false")
        secret = await self._certificates()
        if time.monotonic() >= self._withdrawn_until:
            await self._claim(secret["ca.crt"])
        self._install(secret["tls.crt"], secret["tls.key"], authentication)

    async def _claim(self, authority: bytes) -> None:
        """Only the leader makes or withdraws the APIService, so that the replicas don't undo each other."""
        found = await self._api.find(apiservice.PATH)
        if found is None:
            self.metrics_api, self._trusted = MetricsApi(None, "The external metrics API is being registered"), None
            self._unreachable_since = None
            if not self._leading():
                return
            found = await apiservice.create(self._api, self._installation, authority)
        if not apiservice.leads_to(found, self._installation):
            self.metrics_api = MetricsApi(False, "The external metrics API is not ours, so there is no HPA")
            await apiservice.disown(self._api, found, self._installation)
        elif not apiservice.trusts(found, authority):
            await self._restore_trust(found, authority)
        else:
            self._trusted = authority
            await self._check_availability(found)

    async def _restore_trust(self, found: Object, authority: bytes) -> None:
        """KEDA, installed over us, writes its own CA each time. No metric can be read, though it is "Available"."""
        if self._trusted == authority:
            if not self._leading():  # the leader must see each overwrite, to count it
                return None
            now, before = time.monotonic(), self._overwritten_at
            self._overwritten_at = now
            if now - before < OVERWRITTEN_AGAIN_WITHIN:
                writer = apiservice.writer_of_the_bundle(found)
                return await self._withdraw(f"{writer} keeps writing its own CA into it, as KEDA does")
        await apiservice.add_authority(self._api, found, authority)
        self._trusted = authority

    async def _check_availability(self, found: Object) -> None:
        condition, now = apiservice.unavailability(found), time.monotonic()
        # Other reasons say that no pod of ours is ready, which withdrawing would not mend.
        unreachable = condition is not None and condition.get("reason") == "FailedDiscoveryCheck"
        self._unreachable_since = (self._unreachable_since or now) if unreachable else None
        if not unreachable:
            self.metrics_api = MetricsApi(True)
        elif now - (self._unreachable_since or now) >= WITHDRAW_AFTER and self._leading():
            await self._withdraw(
                "the API server can't reach our pods. See externalMetrics.port and hostNetwork in the chart"
            )
        else:
            self.metrics_api = MetricsApi(None, "The API server can't reach the external metrics API")

    async def _withdraw(self, why: str) -> None:
        """An APIService that does not work blocks the deletion of every namespace."""
        self._withdrawn_until = time.monotonic() + WITHDRAW_FOR
        self.metrics_api = MetricsApi(False, f"Our external metrics API is withdrawn for an hour, because {why}")
        log.warning("%s", self.metrics_api.why_not)
        await apiservice.withdraw(self._api, self._installation)

    async def _certificates(self) -> dict[str, bytes]:
        path = SECRETS.path(self._installation.namespace, self._installation.tls_secret)
        secret = await self._api.get(path)
        data = {key: base64.b64decode(value) for key, value in secret.get("data", {}).items()}
        changes = certificates.renewed(data, self._installation.host, datetime.now(UTC)) if self._issue else {}
        if changes:
            # The version makes one replica win, and the other use what it wrote.
            version = {"resourceVersion": secret["metadata"]["resourceVersion"]}
            encoded = {key: base64.b64encode(value).decode() for key, value in changes.items()}
            await self._api.merge(path, {"metadata": version, "data": encoded})
            log.info("issued a serving certificate")
        data |= changes
        if missing := {"ca.crt", "tls.crt", "tls.key"} - data.keys():
            raise ValueError(f"the Secret {self._installation.tls_secret} has no {', '.join(sorted(missing))}")
        return data
