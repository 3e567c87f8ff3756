"""The chart's pre-delete hook: wakes every sleeping target, since nothing will be left to do it."""

import asyncio
import logging
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NoReturn

from pydantic import ValidationError

from queuescaler.kube.client.api import Api, ApiError
from queuescaler.kube.client.cache import new_cache
from queuescaler.kube.client.resources import LEASES, QUEUESCALERS
from queuescaler.kube.client.watches import RETRY_AFTER, Watches
from queuescaler.kube.install.installation import Installation
from queuescaler.kube.install.leadership import LEAVING_UNTIL, LeaseTimes
from queuescaler.kube.reconcile.ownership import wake
from queuescaler.kube.reconcile.queuescaler import QueueScaler
from queuescaler.runtime.reporting import timestamp

NOTICE = timedelta(seconds=60)  # it lapses by itself, in case the uninstall is given up

log = logging.getLogger(__name__)


async def wake_all(api: Api, installation: Installation, namespaces: Sequence[str], times: LeaseTimes) -> None:
    cache = new_cache()
    giving_notice = asyncio.create_task(_give_notice(api, installation))
    try:
        await asyncio.sleep(times.renew_deadline + 1)  # by then, a leader has either seen the notice or stopped acting
        while not await Watches(api, cache, namespaces).fill():  # noqa: ASYNC110 (a retry, not a poll)
            await asyncio.sleep(RETRY_AFTER)
        for key in cache[QUEUESCALERS]:
            try:
                await wake(api, cache, QueueScaler.parse(cache[QUEUESCALERS].get(key) or {}))
            except (ApiError, ValidationError) as error:
                log.warning("%s: its target may be left asleep: %s", key, error)
    finally:
        giving_notice.cancel()


async def _give_notice(api: Api, installation: Installation) -> NoReturn:
    """Tells the operator, which is still running, not to put them back to sleep."""
    while True:
        notice = {"metadata": {"annotations": {LEAVING_UNTIL: timestamp(datetime.now(UTC) + NOTICE)}}}
        try:
            await api.merge(LEASES.path(installation.namespace, installation.name), notice)
        except ApiError as error:
            log.warning("%s", error)
        await asyncio.sleep(NOTICE.total_seconds() / 4)
