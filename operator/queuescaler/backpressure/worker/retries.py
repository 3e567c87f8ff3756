"""What becomes of a call that failed: it is split, tried again, or given up. Times are arguments."""

import heapq
import math
import random
import sys
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from queuescaler.backpressure.schema import Message
from queuescaler.backpressure.worker.breaker import OPEN_AFTER, Cause, CircuitBreaker

SAVINGS = 10  # retries that time alone can save up
MAX_MESSAGES, MAX_BYTES = 10_000, 128 * 2**20  # that await a retry; past that, new ones are safer in the stream
SHARE_OF_A_BUSY_WORKER = 0.02  # retries for each first attempt, while new messages wait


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


class RetryBudget:
    """Retries that first attempts and time have earned."""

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


@dataclass(slots=True, order=True)
class Call:
    """Messages that go to the handler together."""

    messages: Sequence[Message] = field(compare=False)
    first_failed_at: float | None = field(default=None, compare=False)  # in this worker
    due: float = 0.0
    size: int = field(default=0, compare=False)  # bytes, while it awaits a retry


class Failures:
    def __init__(self, retries: Retries, now: float) -> None:
        self.breaker = CircuitBreaker()
        self._retries = retries
        self._budget = RetryBudget(retries.budget, retries.least_rate, MAX_MESSAGES, now)
        self._budget_while_busy = RetryBudget(SHARE_OF_A_BUSY_WORKER, retries.least_rate, SAVINGS, now)
        self._delayed: list[Call] = []  # a heap
        self._ready: deque[Call] = deque()  # halves, and calls that failed in an outage: these need no delay or budget
        self._bytes = 0
        self._latest: deque[tuple[Message, int]] = deque(maxlen=OPEN_AFTER - 1)  # first failures, and their attempts

    @property
    def full(self) -> bool:
        return len(self._delayed) + len(self._ready) >= MAX_MESSAGES or self._bytes >= MAX_BYTES

    def note_first_attempts(self, count: int) -> None:
        self._budget.earn(count)
        self._budget_while_busy.earn(count)

    def keep(self, call: Call, cause: Cause, now: float) -> bool:
        """False if its one message has had its last attempt."""
        if call.first_failed_at is None:
            call.first_failed_at = now
            self._note_first_failure(call, cause, now)
        if middle := len(call.messages) // 2:  # halves find a bad message in a few calls
            self._ready.extendleft(
                self._weighed(Call(half)) for half in (call.messages[middle:], call.messages[:middle])
            )
            return True
        (message,) = call.messages
        last_attempt = message.attempt >= self._retries.attempts
        if self.breaker.open:
            self._ready.append(self._weighed(call))
            return True
        call.due = now + self._retries.delay_after(message.attempt)
        if not self.breaker.excuses(call.first_failed_at, last_attempt=last_attempt):
            if last_attempt:
                return False
            message.attempt += 1
        heapq.heappush(self._delayed, self._weighed(call))
        return True

    def seconds_until_next(self, now: float, *, busy: bool) -> float:
        """`busy` says that new messages wait."""
        if self._ready or not self._delayed:
            return 0 if self._ready else math.inf
        # When no more can be held, retries come in place of new messages, and so add no load.
        budgets = () if self.full else (self._budget, self._budget_while_busy) if busy else (self._budget,)
        return max(0, self._delayed[0].due - now, *(budget.seconds_until_available(now) for budget in budgets))

    def take_next(self) -> Call:
        if call := self.take_ready():
            return call
        self._budget.spend()
        self._budget_while_busy.spend()
        self._bytes -= self._delayed[0].size
        return heapq.heappop(self._delayed)

    def take_ready(self) -> Call | None:
        if not self._ready:
            return None
        self._bytes -= self._ready[0].size
        return self._ready.popleft()

    def _weighed(self, call: Call) -> Call:
        call.size = sum(map(sys.getsizeof, (value for message in call.messages for value in message.fields.values())))
        self._bytes += call.size
        return call

    def _note_first_failure(self, call: Call, cause: Cause, now: float) -> None:
        was_open = self.breaker.open
        self.breaker.note_first_failure(now, cause)
        if self.breaker.open and not was_open:  # the outage began with the failures before this one
            while self._latest:
                message, attempt = self._latest.pop()
                message.attempt = attempt
        elif not was_open:
            self._latest.append((call.messages[0], call.messages[0].attempt))
