"""Background tasks whose errors reach their owner as they are. A TaskGroup would wrap them in an ExceptionGroup."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

CANCEL_PATIENCE_SECONDS = 1.0  # a handler may ignore its cancellation


class Tasks:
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
