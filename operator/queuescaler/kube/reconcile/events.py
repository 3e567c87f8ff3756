"""Events on a QueueScaler. They are a courtesy: one that can't be written is dropped."""

import logging
import math
import time
from collections.abc import Mapping
from datetime import UTC, datetime

from queuescaler.kube.client.api import MANAGER, Api, ApiError
from queuescaler.kube.client.resources import EVENTS
from queuescaler.kube.reconcile.plan import Failure, Step
from queuescaler.kube.reconcile.queuescaler import QueueScaler
from queuescaler.resource.spec import PAUSE_ANNOTATION
from queuescaler.resource.status import Status
from queuescaler.runtime.hindsight import describe
from queuescaler.runtime.reporting import timestamp
from queuescaler.runtime.schedules import problems_with

REPEAT_AFTER = 300.0  # seconds before a warning is given again
_SETBACKS = {Step.WRITE_HPA: "HpaFailing", Step.MARK_PODS: "PodPatchRefused", Step.WRITE_STATUS: "StatusRefused"}

log = logging.getLogger(__name__)


class Events:
    def __init__(self, api: Api, scaler: QueueScaler, announced: Status | None = None) -> None:
        self._api, self._scaler = api, scaler
        self._warned_at: dict[str, float] = {}
        self._announced = announced or Status()
        self._bad_schedules = problems_with(scaler.spec.schedules)

    async def note(self, reason: str, message: str) -> None:
        await self._post("Normal", reason, message)

    async def warn(self, reason: str, message: str) -> None:
        if time.monotonic() - self._warned_at.get(reason, -math.inf) >= REPEAT_AFTER:
            self._warned_at[reason] = time.monotonic()
            await self._post("Warning", reason, message)

    async def scaled_by_hand(self, target: str, count: int, desired: int) -> None:
        await self.warn(
            "ScaledByHand",
            f"Someone set {target} to {count}, and it goes back to {desired}. "
            f"To hold a count, set the annotation {PAUSE_ANNOTATION} on this QueueScaler.",
        )

    async def setbacks(self, failures: Mapping[Step, Failure], hpa_problem: str | None, pod_list: str | None) -> None:
        """Failures that scaling goes on in spite of, so that no condition is false for them."""
        for step, reason in _SETBACKS.items():
            if step in failures:
                await self.warn(reason, failures[step].message)
        if hpa_problem:
            await self.warn("HpaFailing", hpa_problem)
        if pod_list:
            await self.warn("PodListRefused", f"No pod goes while a long job may be running: {pod_list}")
        if self._bad_schedules:
            await self.warn("BadSchedule", "; ".join(self._bad_schedules))
            self._bad_schedules = []

    async def changes_in(self, after: Status, *, with_count: bool = False) -> None:
        """Since the last call. The status need not have been written."""
        before, self._announced = self._announced, after
        if with_count and before.desired_replicas not in (None, after.desired_replicas):
            await self.note(
                after.reason or "", f"From {before.desired_replicas} to {after.desired_replicas}: {after.message}"
            )
        were_ongoing = {each.since for each in before.late_episodes or () if each.ongoing}
        for episode in after.late_episodes or ():
            if episode.since in were_ongoing and not episode.ongoing:
                await self.note("LateEpisodeEnded", describe(episode))
        by_type = {each.type: each for each in before.conditions}
        for condition in after.conditions:
            earlier = by_type.get(condition.type)
            if condition.type == "Ready" or (earlier and earlier.reason == condition.reason):
                continue
            if condition.status == "False":
                await self.warn(condition.reason, condition.message)
            elif earlier and condition.status == "True" and condition.type != "KeepingUp":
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
