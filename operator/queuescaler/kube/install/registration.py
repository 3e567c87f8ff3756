"""Keeps our place behind the API aggregator: a certificate, the APIService, and the CA that vouches for callers."""

import asyncio
import base64
import logging
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import NoReturn

from queuescaler.kube.client.api import Api, ApiError
from queuescaler.kube.client.resources import CONFIGMAPS, SECRETS
from queuescaler.kube.install import apiservice, certificates
from queuescaler.kube.install.installation import Installation

CHECK_EVERY = 10.0
RETRY_AFTER = 2.0
AUTHENTICATION = CONFIGMAPS.path("kube-system", "extension-apiserver-authentication")

log = logging.getLogger(__name__)

# Takes our certificate, its key, and the API server's authentication settings.
Install = Callable[[bytes, bytes, Mapping[str, str]], None]


class Registration:
    def __init__(self, api: Api, installation: Installation, install: Install | None, *, issue: bool) -> None:
        """With no `install`, the API is turned off. Without `issue`, someone else fills the Secret."""
        self.ours = False
        self.settled = asyncio.Event()
        self._api, self._installation, self._install, self._issue = api, installation, install, issue

    async def run(self) -> NoReturn:
        while True:
            try:
                await self._check()
            except (ApiError, ValueError) as error:
                log.warning("the external metrics API: %s", error)
                await asyncio.sleep(RETRY_AFTER)
            else:
                self.settled.set()
                await asyncio.sleep(CHECK_EVERY)

    async def _check(self) -> None:
        if self._install is None:
            await apiservice.withdraw(self._api, self._installation)
            return
        authentication = (await self._api.get(AUTHENTICATION)).get("data", {})
        if "requestheader-client-ca-file" not in authentication:  # an APIService would never become available
            raise ValueError("the API server has no aggregation layer: set externalMetrics.enabled=false")
        secret = await self._certificates()
        self.ours = await apiservice.claim(self._api, self._installation, secret["ca.crt"])
        self._install(secret["tls.crt"], secret["tls.key"], authentication)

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
