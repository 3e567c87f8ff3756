"""A set of workers that follows the decisions."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Sequence

from queuescaler.local.worker import Worker
from queuescaler.runtime.finishing import Finishing
from queuescaler.runtime.loop import Report
from queuescaler.scaling.sample import Fleet, Pod, Reading, Removal, Unknown

log = logging.getLogger(__name__)


class Pool:
    def __init__(self, name: str, command: Sequence[str], grace: float, on_report: Callable[[Report], None]) -> None:
        self._name, self._command, self._grace, self._on_report = name, command, grace, on_report
        self._workers: list[Worker] = []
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
            self._workers.append(Worker(f"{self._name}-{secrets.token_hex(4)}", self._command, self._grace))
        staying.sort(key=lambda worker: (worker.name in busy, worker.ready, worker.age), reverse=True)
        for worker in staying[wanted:]:
            worker.stop(None if report.decision.is_the_users_word else report.decision.jobs.grace)
        for name, _, is_idle, message in self._finishing.lingering(report):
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
