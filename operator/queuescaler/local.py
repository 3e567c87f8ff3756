"""Workers as local processes, for one server with no Kubernetes."""

import asyncio
import contextlib
import logging
import math
import os
import secrets
import signal
import time
from collections.abc import Callable, Sequence

from queuescaler.runtime.finishing import Finishing
from queuescaler.runtime.loop import Report
from queuescaler.scaling.sample import Fleet, Pod, Reading, Removal, Unknown

READY_AFTER = 1.0  # seconds alive
POLL = 0.05  # seconds
FIRST_BACKOFF, LONGEST_BACKOFF = 1.0, 60.0

log = logging.getLogger(__name__)


class Pool:
    """A set of workers that follows the decisions."""

    def __init__(self, name: str, command: Sequence[str], grace: float, on_report: Callable[[Report], None]) -> None:
        self._name, self._command, self._grace, self._on_report = name, command, grace, on_report
        self._workers: list[WorkerProcess] = []
        self._finishing, self._warned = Finishing(), set[str]()

    async def observe(self, queue: Reading | Unknown) -> Fleet:
        workers = self._workers = [worker for worker in self._workers if not worker.task.done()]
        return Fleet(
            replicas=sum(not worker.stopping for worker in workers),
            ready=sum(worker.ready for worker in workers),
            oldest_pod_age=max((worker.age for worker in workers), default=0),
            pods=tuple(
                Pod(each.name, each.ready, each.stopping, self._grace, str(each.pid), each.overstay) for each in workers
            ),
            removal=Removal.IDLE_FIRST,
            grace=self._grace,
        )

    async def act(self, report: Report) -> None:
        wanted, busy = report.decision.replicas, report.decision.busy_pods
        staying = [worker for worker in self._workers if not worker.stopping]
        for _ in range(wanted - len(staying)):
            self._workers.append(WorkerProcess(f"{self._name}-{secrets.token_hex(4)}", self._command, self._grace))
        staying.sort(key=lambda worker: (worker.name in busy, worker.ready, worker.age), reverse=True)
        for worker in staying[wanted:]:
            worker.stop(None if report.decision.is_the_users_word else report.decision.jobs.grace)
        for (name, *_), _, is_idle, message in self._finishing.lingering(report):
            if name not in self._warned:
                log.warning("%s", message)
            self._warned = {*self._warned, name} & {worker.name for worker in self._workers}
            for worker in self._workers:
                if is_idle and worker.name == name:
                    worker.stop(0)
        self._on_report(report)

    async def aclose(self) -> None:
        for worker in self._workers:
            worker.stop()
        await asyncio.gather(*(worker.task for worker in self._workers))


class WorkerProcess:
    """One replica: a command that is kept running, and started again with backoff when it ends."""

    def __init__(self, name: str, command: Sequence[str], grace: float) -> None:
        self.name, self.pid = name, 0
        self._command, self._grace = command, grace
        self._started_at: float | None = None
        self._stop, self._stopped_at, self._deadline = asyncio.Event(), math.inf, math.inf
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

    @property
    def overstay(self) -> float:
        return max(0, time.monotonic() - self._stopped_at - self._grace)

    def stop(self, grace: float | None = None) -> None:
        """SIGTERM, and SIGKILL after that many seconds, or its own. `task` ends when nothing of it is left."""
        self._stopped_at = min(self._stopped_at, now := time.monotonic())
        self._deadline = min(self._deadline, now + (self._grace if grace is None else grace))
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
            # As in a pod, it is for the first process to stop its children. Celery's would drop their tasks.
            with contextlib.suppress(ProcessLookupError):
                process.terminate()
            while not ended.done() and time.monotonic() < self._deadline:  # which may come nearer meanwhile
                await asyncio.wait([ended], timeout=POLL)
            self._signal(signal.SIGTERM)
            limit = math.inf if self.stopping else time.monotonic() + self._grace
            while self._signal(0) and time.monotonic() < min(limit, self._deadline):  # noqa: ASYNC110 (a group can't be awaited)
                await asyncio.sleep(POLL)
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
