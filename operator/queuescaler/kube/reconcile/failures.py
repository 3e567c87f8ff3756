"""The steps that the API server refused. One that fails stops no other, and is remembered until it works."""

import logging
import time
from collections.abc import Awaitable, Callable, Collection
from typing import NamedTuple

from queuescaler.kube.client.api import ApiError
from queuescaler.kube.reconcile.plan import Failure, Step

RETRY_AFTER = 15.0  # seconds, for the steps that scaling can do without
_CAN_WAIT = (Step.WRITE_HPA, Step.REMOVE_HPA)

log = logging.getLogger(__name__)


class _Failed(NamedTuple):
    message: str
    first_at: float
    last_at: float


class Failures:
    def __init__(self) -> None:
        self._failed: dict[Step, _Failed] = {}

    def __contains__(self, step: Step) -> bool:
        return step in self._failed

    def current(self) -> dict[Step, Failure]:
        return {step: Failure(each.message, each.last_at - each.first_at) for step, each in self._failed.items()}

    async def attempt(self, step: Step, call: Callable[[], Awaitable[None]]) -> None:
        before, began = self._failed.get(step), time.monotonic()
        if before and step in _CAN_WAIT and began - before.last_at < RETRY_AFTER:
            return
        try:
            await call()
        except ApiError as error:
            if not before or before.message != str(error):
                log.warning("%s", error)
            self._failed[step] = _Failed(str(error), before.first_at if before else began, time.monotonic())
        else:
            self._failed.pop(step, None)

    def keep_only(self, steps: Collection[Step]) -> None:
        """A step that is no longer needed is no longer failing."""
        self._failed = {step: each for step, each in self._failed.items() if step in steps}
