"""When to try again, and how often the worker as a whole may."""

import random
from dataclasses import dataclass

SAVINGS = 10  # retries that time alone can save up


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
    """Retries that first attempts and time have earned. Times are arguments."""

    def __init__(self, share: float, least_rate: float, most_saved: float, now: float) -> None:
        self._share, self._least_rate, self._most_saved = share, least_rate, most_saved
        self._tokens, self._counted_at = float(SAVINGS), now

    def earn(self, first_attempts: int) -> None:
        self._tokens = min(self._most_saved, self._tokens + self._share * first_attempts)

    def seconds_until_available(self, now: float) -> float:
        by_time = min(SAVINGS, self._tokens + self._least_rate * (now - self._counted_at))
        self._tokens, self._counted_at = max(self._tokens, by_time), now
        return max(0, 1 - self._tokens) / self._least_rate

    def spend(self) -> None:
        self._tokens = max(0, self._tokens - 1)
