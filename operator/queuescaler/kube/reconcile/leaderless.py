"""When the Lease can't be had, nothing is scaled. Each QueueScaler must say so, and no leader is there to do it."""

import asyncio
import logging
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NoReturn

from pydantic import ValidationError

from queuescaler.kube.client.api import Api, ApiError
from queuescaler.kube.client.cache import Cache, stored_status
from queuescaler.kube.client.resources import QUEUESCALERS, Object
from queuescaler.kube.reconcile.events import Events
from queuescaler.kube.reconcile.queuescaler import QueueScaler
from queuescaler.kube.reconcile.status_writer import NO_LEADER, says_no_leader
from queuescaler.runtime.reporting import Verdict, out_of_action

LOOK_EVERY = 2.0

log = logging.getLogger(__name__)


async def announce_while_leaderless(api: Api, cache: Cache, why_nobody_leads: Callable[[], str | None]) -> NoReturn:
    store = cache[QUEUESCALERS]
    while True:
        await asyncio.sleep(LOOK_EVERY)
        for key in store if why_nobody_leads() else ():
            found, why = store.get(key), why_nobody_leads()
            try:
                if found and why and not says_no_leader(found):
                    store.put(await _announce(api, found, why))
            except (ApiError, ValidationError) as error:
                if isinstance(error, ApiError) and error.code is None:
                    break  # the API server is down, which is why nobody leads
                log.warning("%s: %s", key, error)


async def _announce(api: Api, found: Object, why: str) -> Object:
    scaler, before = QueueScaler.parse(found), stored_status(found)
    verdict = Verdict(False, NO_LEADER, f"No replica of the operator can hold its Lease: {why}")
    status = out_of_action(verdict, before, datetime.now(UTC), scaler.generation)
    unchanged = {"resourceVersion": found["metadata"]["resourceVersion"]}  # or someone leads after all
    patch = {"metadata": unchanged, "status": status.model_dump(by_alias=True)}
    written = await api.merge(QUEUESCALERS.path(*scaler.key, "status"), patch)
    await Events(api, scaler).warn(verdict.reason, verdict.message)
    return written
