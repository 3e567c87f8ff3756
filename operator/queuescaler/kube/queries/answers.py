"""The status that the servers answer from: a current one, or none. Both replicas give the same desired count."""

import time

from queuescaler.kube.client.cache import stored_status
from queuescaler.kube.client.resources import QUEUESCALERS
from queuescaler.kube.install.leadership import Leadership
from queuescaler.kube.reconcile.workload import OperatorContext
from queuescaler.resource.status import Status
from queuescaler.runtime.reporting import STALE_AFTER, Key


class Answers:
    def __init__(self, context: OperatorContext, leadership: Leadership) -> None:
        self._context, self._leadership = context, leadership

    async def status_of(self, key: Key, *, from_memory: bool = False) -> Status | None:
        """None if there is no such QueueScaler. Raises LookupError sooner than give an old number."""
        watched = self._context.cache[QUEUESCALERS].get(key)
        if not watched:
            return None
        if self._leadership.leading:
            latest = self._context.latest.get(key)
            if latest and latest.is_current():
                return latest.status
            if latest or time.monotonic() - self._leadership.since > STALE_AFTER:
                raise LookupError(f"there is no recent decision for {key}")
        elif not self._leadership.someone_leads:
            raise LookupError("no replica of the operator has led lately")
        if from_memory:
            return stored_status(watched)
        found = await self._context.api.find(QUEUESCALERS.path(*key))
        return Status.model_validate(found.get("status", {})) if found else None
