"""Events on a QueueScaler. They are a courtesy: one that can't be written is dropped."""

import logging
import math
import time
from datetime import UTC, datetime

from queuescaler.kube.client.api import MANAGER, Api, ApiError
from queuescaler.kube.client.resources import EVENTS
from queuescaler.kube.reconcile.queuescaler import QueueScaler
from queuescaler.resource.status import Status
from queuescaler.runtime.reporting import timestamp

REPEAT_AFTER = 300.0  # seconds before a warning is given again

log = logging.getLogger(__name__)


class Events:
    def __init__(self, api: Api, scaler: QueueScaler) -> None:
        self._api, self._scaler = api, scaler
        self._warned_at: dict[str, float] = {}

    async def note(self, reason: str, message: str) -> None:
        await self._post("Normal", reason, message)

    async def warn(self, reason: str, message: str) -> None:
        if time.monotonic() - self._warned_at.get(reason, -math.inf) >= REPEAT_AFTER:
            self._warned_at[reason] = time.monotonic()
            await self._post("Warning", reason, message)

    async def changes_in_conditions(self, before: Status, after: Status) -> None:
        for condition in after.conditions:
            earlier = before.condition(condition.type)
            if condition.type == "Ready" or (earlier and earlier.reason == condition.reason):
                continue
            if condition.status == "False":
                await self.warn(condition.reason, condition.message)
            elif earlier and condition.type != "KeepingUp":
                await self.note(condition.reason, condition.message)

    async def _post(self, kind: str, reason: str, message: str) -> None:
        namespace, name = self._scaler.key
        log.info("%s: %s: %s", self._scaler.key, reason, message)
        now = timestamp(datetime.now(UTC))
        event = {
            "metadata": {"generateName": f"{name}-"},
            "involvedObject": self._scaler.reference | {"namespace": namespace},
            "type": kind,
            "reason": reason,
            "message": message,
            "source": {"component": MANAGER},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            await self._api.create(EVENTS.path(namespace), event)
        except ApiError as error:
            log.warning("%s: %s", self._scaler.key, error)
