"""Sample, decide, act: the one loop, whatever is being scaled."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NoReturn, Protocol

from queuescaler.resource.spec import Spec
from queuescaler.runtime.pacer import Pacer
from queuescaler.runtime.schedules import Schedules
from queuescaler.scaling.decide import decide
from queuescaler.scaling.decision import Decision, Estimates
from queuescaler.scaling.sample import Fleet, Reading, Sample, Unknown, UnmeasurableError
from queuescaler.scaling.settings import Settings
from queuescaler.scaling.state import State

# Loops that wake together run the same code back to back, which takes less CPU. No producer's timer has this beat.
TICK = 0.23  # seconds
JITTER = 0.2  # of the interval. Samples in step with a producer's timer would always see the same moment of its work

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Report:
    """One turn of the loop."""

    spec: Spec
    sample: Sample
    decision: Decision
    late: float = 0  # seconds from when the sample was due until it was complete


class ActionError(Exception):
    """An expected failure to see or change the workload. The next turn tries again."""


class Source(Protocol):
    async def read(self) -> Reading:
        """Raises UnmeasurableError."""


class Workload(Protocol):
    async def observe(self, queue: Reading | Unknown) -> Fleet: ...

    async def act(self, report: Report) -> None: ...


def settings_for(spec: Spec, paused_at: int | None = None) -> Settings:
    return Settings(
        on_time_target=0 if spec.mode == "Advise" else spec.on_time_target,  # then someone else sizes the fleet
        drain_time=min(spec.drain_times().values()),
        drain_times=spec.drain_times(),
        min_replicas=spec.min_replicas,
        max_replicas=spec.max_replicas,
        fallback_replicas=spec.fallback_replicas,
        target_utilization=spec.target_utilization,
        service_rate=spec.service_rate,
        scale_down_delay=spec.scale_down.delay,
        wait_for_idle=spec.scale_down.wait_for_idle,
        concurrency=spec.workers.concurrency,
        max_step=spec.scale_up.max_step,
        paused_at=paused_at,
    )


def with_hints(learned: Estimates, spec: Spec) -> Estimates:
    """What was measured before outranks the user's hints."""
    hints = spec.workers
    hinted_rate = (hints.concurrency or 1) / hints.job_duration if hints.job_duration else None
    return replace(
        learned,
        service_rate=learned.service_rate or hinted_rate,
        concurrency=learned.concurrency or hints.concurrency,
        startup=learned.startup or hints.startup_time,
    )


class Loop:
    def __init__(
        self,
        name: str,
        spec: Spec,
        queue: Source,
        workload: Workload,
        learned: State | Estimates,
        *,
        paused_at: int | None = None,
        pacer: Pacer | None = None,
        on_error: Callable[[Exception], Awaitable[None]] | None = None,
    ) -> None:
        """`learned` is the state of the loop that this one follows, or else what a status remembers of it."""
        self.name = name
        if isinstance(learned, State):
            self.state = learned.interrupted()
        else:
            self.state = State.starting_from(with_hints(learned, spec), time.monotonic())
        self._spec, self._queue, self._workload = spec, queue, workload
        self._settings = settings_for(spec, paused_at)
        self._schedules = Schedules(spec.schedules)
        self._pacer = pacer or Pacer()
        self._on_error = on_error
        self._last_failure = ""
        self.turned_at = time.monotonic()

    async def run(self) -> NoReturn:
        due = time.monotonic()
        wait = self._spec.interval * random.uniform(0.5, 1.5)  # so that loops which start together spread out
        while True:
            try:
                await self._turn(due)
                self._last_failure = ""
            except Exception as error:  # a broken QueueScaler harms only itself
                self._log_once(error)
                await self._report(error)
            self.turned_at = time.monotonic()
            due, wait = max(due + wait, self.turned_at), self._spec.interval * random.uniform(1 - JITTER, 1 + JITTER)
            await asyncio.sleep(due - self.turned_at + -due % TICK)

    async def _turn(self, due: float) -> None:
        queue: Reading | Unknown
        await self._pacer.start()
        try:
            queue = await self._queue.read()
        except UnmeasurableError as error:
            queue = Unknown(error.problem, str(error), error.entries)
        read_at = time.monotonic()
        await self._pacer.decide()
        sample = Sample(read_at, queue, await self._workload.observe(queue), time.time() - time.monotonic())
        if (floor := self._schedules.floor(datetime.now(UTC))) != self._settings.scheduled:
            self._settings = replace(self._settings, scheduled=floor)
        decision, self.state = decide(self._settings, sample, self.state)
        await self._pacer.act()
        await self._workload.act(Report(self._spec, sample, decision, sample.time - due))

    async def _report(self, error: Exception) -> None:
        if self._on_error and not isinstance(error, ActionError):
            try:
                await self._on_error(error)
            except Exception:
                log.debug("%s: its failure could not be reported", self.name, exc_info=True)

    def _log_once(self, error: Exception) -> None:
        if repr(error) != self._last_failure:
            log.warning("%s: %s", self.name, error, exc_info=not isinstance(error, ActionError))
        self._last_failure = repr(error)
