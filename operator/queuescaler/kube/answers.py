"""The status that the servers answer from: a current one, or none."""

import time

from queuescaler.kube.resources import QUEUESCALERS
from queuescaler.kube.workload import Shared
from queuescaler.reporting import Key
from queuescaler.status import Status

STALE_AFTER = 30.0  # seconds past the moment when the next sample was due


class Answers:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared

    async def status_of(self, key: Key) -> Status | None:
        latest = self._shared.latest.get(key)
        if latest and time.monotonic() - latest.report.sample.time < latest.report.spec.interval + STALE_AFTER:
            return latest.status
        if self._shared.cache[QUEUESCALERS].get(key):
            raise LookupError(f"there is no recent decision for {key}")
        return None
