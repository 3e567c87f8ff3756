"""How many handlers may run at once, and the tasks in which they run."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

SHORTEST_ROUND = 10  # calls
LOOK_AGAIN_AFTER = 0.5  # seconds, during a slow start
FAILING = 0.2  # of a round's calls; fewer are put down to bad messages
CANCEL_PATIENCE_SECONDS = 1.0  # a handler may ignore its cancellation


@dataclass(frozen=True)
class Aimd:
    """Adds a slot after each good round of calls, and cuts back after one that was slow or failing."""

    tolerance: float = 1.2  # a round is slow if its calls took this many times as long as the best round's
    decrease: float = 0.85

    def __post_init__(self) -> None:
        if not 0 < self.decrease < 1 < self.tolerance:
            raise ValueError("decrease must be between 0 and 1, and tolerance above 1")


class AimdLimit:
    def __init__(self, aimd: Aimd, most: int) -> None:
        self.limit = 1
        self._aimd, self._most = aimd, most
        self._best = math.inf
        self._begin_round()

    def record(self, seconds: float, *, failed: bool) -> None:
        self._calls += 1
        if self._calls <= 0:  # it began under the previous limit
            return
        self._failures += failed
        self._seconds += 0 if failed else seconds
        if self._calls < max(self.limit, SHORTEST_ROUND):
            return
        failing, before = self._failures > FAILING * self._calls, self.limit
        if not failing:
            latency = self._seconds / (self._calls - self._failures)
            # With one slot, nothing can be blamed on us: calls have simply become slower.
            self._best = latency if self.limit == 1 else min(self._best, latency)
        if failing or latency > self._aimd.tolerance * self._best:
            self.limit = max(1, int(self.limit * self._aimd.decrease))
        else:
            self.limit = min(self._most, self.limit + 1)
        self._begin_round(skip=before if self.limit < before else 0)

    def _begin_round(self, skip: int = 0) -> None:
        self._calls, self._failures, self._seconds = -skip, 0, 0.0


class Slots:
    def __init__(self, most: int, aimd: Aimd | None, slow_start: float) -> None:
        self.adaptive = AimdLimit(aimd, most) if aimd else None
        self.used = 0
        self._most, self._slow_start = most, slow_start
        self._began: float | None = None
        self._released = asyncio.Event()

    @property
    def free(self) -> int:
        limit = self.adaptive.limit if self.adaptive else self._most
        if self._slow_start:
            self._began = self._began or time.monotonic()
            limit = min(limit, 1 + int((self._most - 1) * (time.monotonic() - self._began) / self._slow_start))
        return limit - self.used

    def release(self, count: int) -> None:
        self.used -= count
        self._released.set()

    async def changed(self, within: float = math.inf) -> None:
        """Returns at the next release, or after that many seconds."""
        self._released.clear()
        within = min(within, LOOK_AGAIN_AFTER) if self._slow_start else within  # which frees slots with no release
        timer = None if math.isinf(within) else asyncio.get_running_loop().call_later(within, self._released.set)
        await self._released.wait()
        if timer:
            timer.cancel()


class Tasks:
    """Their errors reach their owner as they are. A TaskGroup would wrap them in an ExceptionGroup."""

    def __init__(self, on_end: Callable[[], None]) -> None:
        self.running: set[asyncio.Task[None]] = set()
        self._on_end = on_end
        self._error: BaseException | None = None

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self.running.add(task)
        task.add_done_callback(self._ended)

    def raise_any_error(self) -> None:
        if error := self._error:
            self._error = None
            raise error

    async def cancel(self) -> None:
        for task in self.running:
            task.cancel()
        if self.running:
            await asyncio.wait(self.running, timeout=CANCEL_PATIENCE_SECONDS)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self.running.discard(task)
        self._error = self._error or (None if task.cancelled() else task.exception())
        self._on_end()
