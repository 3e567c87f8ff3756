"""Writes a status at once when it says something new, and otherwise at a slow beat that all QueueScalers share."""

import asyncio
import time

from queuescaler.kube.client.api import Api, ApiError
from queuescaler.kube.client.cache import Store, stored_status
from queuescaler.kube.client.resources import QUEUESCALERS, Object
from queuescaler.kube.reconcile.queuescaler import QueueScaler
from queuescaler.resource.status import BEAT, IDLE_BEAT, Status

NO_LEADER = "NoLeader"  # the one status that a replica writes without leading
ROUTINE_PER_SECOND = 3
BURST, SPACING = 3, 7.0  # writes in a row, and then seconds between them: under 12 in any minute
AT_ONCE = 4  # writes in progress, so that a thousand changes leave connections for the Lease


class WriteLimiter:
    """Hands out the moments for routine writes, first come first served."""

    def __init__(self) -> None:
        # Each kind has a lane, so that on a slow API server the less urgent can't hold up the more.
        self.count_changes, self.other_news, self.routine = (asyncio.Semaphore(AT_ONCE) for _ in range(3))
        self._next = 0.0

    def reserve(self, now: float) -> float:
        self._next = max(now, self._next + 1 / ROUTINE_PER_SECOND)
        return self._next


def says_no_leader(found: Object | None) -> bool:
    return found is not None and found["status"].get("reason") == NO_LEADER


class StatusWriter:
    def __init__(self, api: Api, store: Store, limiter: WriteLimiter, scaler: QueueScaler) -> None:
        self._api, self._store, self._limiter, self._scaler = api, store, limiter, scaler
        self.written = stored_status(store.get(scaler.key))
        self._news_written = self.written.news()
        self._written_at = time.monotonic()
        self._turn: float | None = None
        self._rested_at = self._written_at  # from when a whole burst is allowed again

    async def write_if_due(self, status: Status, *, about_to_scale: bool = False) -> None:
        """When a fault changes every QueueScaler at once, those that find the lane full go on sampling instead."""
        is_news = status.news() != self._news_written or says_no_leader(self._store.get(self._scaler.key))
        lane = self._limiter.other_news if is_news else self._limiter.routine
        written = self.written.desired_replicas
        if written != status.desired_replicas and (written is not None or about_to_scale):
            await self.write(status, self._limiter.count_changes)
        elif (is_news or self._is_our_turn(status)) and not lane.locked() and self._may_write():
            await self.write(status, lane)
            self._rested_at = max(self._rested_at, self._written_at) + SPACING

    async def write(self, status: Status, lane: asyncio.Semaphore) -> None:
        try:
            async with lane:
                path = QUEUESCALERS.path(*self._scaler.key, "status")
                self._store.put(await self._api.merge(path, {"status": status.model_dump(by_alias=True)}))
        except ApiError as error:
            self._news_written = None  # a write that timed out may yet have landed
            if error.not_found and not await self._api.find(QUEUESCALERS.path(*self._scaler.key)):
                self._store.drop(self._scaler.key, self._scaler.uid)  # the watch missed its deletion
            raise
        self.written, self._written_at, self._turn = status, time.monotonic(), None
        self._news_written = status.news()

    def _may_write(self) -> bool:
        """Among many queues, some pressure changes at every sample. Only a new count can't wait a few seconds."""
        return self._rested_at - time.monotonic() <= (BURST - 1) * SPACING

    def _is_our_turn(self, status: Status) -> bool:
        now = time.monotonic()
        if self._turn is None:
            if now - self._written_at < (IDLE_BEAT if status.is_idle() and self.written.is_idle() else BEAT):
                return False
            self._turn = self._limiter.reserve(now)
        return now >= self._turn
