"""When to try again, and how often the worker as a whole may."""

import asyncio
import random
import time
from dataclasses import dataclass

SAVINGS = 10  # retries that may be saved up


@dataclass(frozen=True)
class Retries:
    attempts: int = 5  # the first included; a delivery to a worker that died counts as one
    first_delay: float = 1.0  # seconds, doubling
    longest_delay: float = 60.0
    budget: float = 0.2  # retries earned by each first attempt
    least_rate: float = 1.0  # and by each second

    def __post_init__(self) -> None:
        if self.attempts < 1 or self.least_rate <= 0 or min(self.first_delay, self.longest_delay, self.budget) < 0:
            raise ValueError("attempts and least_rate must be positive, and no delay or budget negative")

    def delay_after(self, attempt: int) -> float:
        return self._longest_after(attempt) * random.uniform(0.5, 1)

    def total_delay(self) -> float:
        return sum(map(self._longest_after, range(1, self.attempts)))

    def _longest_after(self, attempt: int) -> float:
        return min(self.first_delay * 2.0 ** min(attempt - 1, 64), self.longest_delay)


class Budget:
    """Keeps retries from multiplying the load on something that is failing. One over the budget waits."""

    def __init__(self, retries: Retries) -> None:
        self._retries = retries
        self._tokens, self._counted_at = float(SAVINGS), time.monotonic()
        self._queue = asyncio.Lock()

    def earn(self, first_attempts: int) -> None:
        self._tokens = min(SAVINGS, self._tokens + self._retries.budget * first_attempts)

    async def spend(self) -> None:
        async with self._queue:
            while self._available() < 1:  # noqa: ASYNC110 (time itself earns tokens)
                await asyncio.sleep(0.05)
            self._tokens -= 1

    def _available(self) -> float:
        elapsed, self._counted_at = time.monotonic() - self._counted_at, time.monotonic()
        self._tokens = min(SAVINGS, self._tokens + self._retries.least_rate * elapsed)
        return self._tokens
