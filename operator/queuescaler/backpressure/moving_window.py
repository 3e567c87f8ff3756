"""Counts each client's requests over a moving window, in this process or in a shared storage."""

import time
from collections import OrderedDict, deque
from collections.abc import Callable

from limits import RateLimitItem
from limits.aio.storage import Storage
from limits.aio.strategies import MovingWindowRateLimiter


class LocalWindow:
    """Used in place of limits' MemoryStorage, which visits every client, each through a thread, after a request."""

    def __init__(self, limit: RateLimitItem, clock: Callable[[], float] = time.monotonic) -> None:
        self._amount, self._seconds, self._clock = limit.amount, limit.get_expiry(), clock
        # When each admitted request leaves the window. The client admitted longest ago is first.
        self._expiries: OrderedDict[str, deque[float]] = OrderedDict()

    def __len__(self) -> int:
        """How many clients are remembered."""
        return len(self._expiries)

    async def hit(self, client: str) -> float | None:
        """Counts a request and returns None, or refuses it and returns the seconds until there is room."""
        now = self._clock()
        self._forget_idle_clients(now)
        expiries = self._expiries.get(client) or deque()
        while expiries and expiries[0] <= now:
            expiries.popleft()
        if len(expiries) >= self._amount:
            return expiries[0] - now if expiries else self._seconds  # a limit of 0 never has room
        expiries.append(now + self._seconds)
        self._expiries[client] = expiries
        self._expiries.move_to_end(client)
        return None

    def _forget_idle_clients(self, now: float) -> None:
        while self._expiries and next(iter(self._expiries.values()))[-1] <= now:
            self._expiries.popitem(last=False)


class SharedWindow:
    def __init__(self, limit: RateLimitItem, storage: Storage) -> None:
        self._limit, self._limiter = limit, MovingWindowRateLimiter(storage)

    async def hit(self, client: str) -> float | None:
        """As LocalWindow's."""
        if await self._limiter.hit(self._limit, client):
            return None
        return (await self._limiter.get_window_stats(self._limit, client)).reset_time - time.time()
