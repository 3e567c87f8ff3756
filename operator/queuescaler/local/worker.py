"""One replica: a command that is kept running, and started again with backoff when it ends."""

import asyncio
import contextlib
import logging
import os
import signal
import time
from collections.abc import Sequence

READY_AFTER = 1.0  # seconds alive
FIRST_BACKOFF, LONGEST_BACKOFF = 1.0, 60.0

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, name: str, command: Sequence[str], grace: float) -> None:
        self.name, self.pid = name, 0
        self._command, self._grace = command, grace
        self._started_at: float | None = None
        self._stop = asyncio.Event()
        self.task = asyncio.create_task(self._keep_running())

    @property
    def age(self) -> float:
        return 0 if self._started_at is None else time.monotonic() - self._started_at

    @property
    def stopping(self) -> bool:
        return self._stop.is_set()

    @property
    def ready(self) -> bool:
        return self.age >= READY_AFTER and not self.stopping

    def stop(self) -> None:
        """SIGTERM, and after the grace period SIGKILL. `task` ends when nothing of it is left."""
        self._stop.set()

    async def _keep_running(self) -> None:
        backoff = FIRST_BACKOFF
        while not self.stopping:
            began = time.monotonic()
            try:
                ending = f"ended with status {await self._run_once()}"
            except OSError as error:
                ending = f"could not start: {error.strerror}"
            if self.stopping:
                return
            backoff = FIRST_BACKOFF if time.monotonic() - began > LONGEST_BACKOFF else backoff
            log.warning("%s %s; starting it again in %gs", self.name, ending, backoff)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stop.wait(), backoff)
            backoff = min(2 * backoff, LONGEST_BACKOFF)

    async def _run_once(self) -> int:
        # In a session of its own, so that its children can be found, and Ctrl-C reaches only us.
        process = await asyncio.create_subprocess_exec(
            *self._command,
            stdin=asyncio.subprocess.DEVNULL,
            env=os.environ | {"POD_NAME": self.name},
            start_new_session=True,
        )
        self.pid, self._started_at = process.pid, time.monotonic()
        ended, asked = asyncio.create_task(process.wait()), asyncio.create_task(self._stop.wait())
        try:
            await asyncio.wait((ended, asked), return_when=asyncio.FIRST_COMPLETED)
            deadline = time.monotonic() + self._grace
            # As in a pod, it is for the first process to stop its children. Celery's would drop their tasks.
            with contextlib.suppress(ProcessLookupError):
                process.terminate()
            await asyncio.wait([ended], timeout=self._grace)
            self._signal(signal.SIGTERM)
            while self._signal(0) and time.monotonic() < deadline:  # noqa: ASYNC110 (a group can't be awaited)
                await asyncio.sleep(0.05)
        finally:
            asked.cancel()
            self._signal(signal.SIGKILL)
            self._started_at = None
        return await ended

    def _signal(self, number: int) -> bool:
        """Whether any process of the group is left."""
        try:
            os.killpg(self.pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True
