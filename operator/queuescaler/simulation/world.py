"""Joins the parts, and moves time from one event to the next."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from queuescaler.queues.streams.deliveries import Deliveries
from queuescaler.scaling.sample import Fleet, Reading
from queuescaler.simulation.behaviour import Behaviour
from queuescaler.simulation.cluster import Cluster
from queuescaler.simulation.downstream import Downstream
from queuescaler.simulation.ledger import Ledger
from queuescaler.simulation.observation import fleet_of, reading_of
from queuescaler.simulation.stream import Stream
from queuescaler.simulation.timers import Timers
from queuescaler.simulation.traffic import Message
from queuescaler.simulation.workers import Workers

_NEVER = Message(math.inf)


class World:
    def __init__(
        self,
        behaviour: Behaviour,
        *,
        replicas: int,
        drain_time: float,
        seed: int,
        keep_waits: bool = False,
        new_stream: Callable[[Behaviour], Stream] = Stream,
    ) -> None:
        self.behaviour = behaviour = replace(behaviour)  # a copy, which the parts share and `change` alters
        self.timers = Timers()
        self.ledger = Ledger(drain_time, [] if keep_waits else None)
        self.stream = new_stream(behaviour)
        self._downstream = Downstream(behaviour, self.timers)
        self._workers = Workers(behaviour, self.timers, self.stream, self._downstream, self.ledger, seed)
        self.cluster = Cluster(behaviour, self.timers, self._workers, self.ledger, seed)
        self.cluster.add_running(replicas)
        self._messages: Iterator[Message] = iter(())
        self._next_message = _NEVER
        self._trimmed_at_last_reading = 0
        self._deliveries = Deliveries()

    @property
    def now(self) -> float:
        return self.timers.now

    @property
    def replicas(self) -> int:
        return len(self.cluster.pods)

    @property
    def next_arrival(self) -> float | None:
        return None if self._next_message is _NEVER else self._next_message.arrival

    @property
    def has_work(self) -> bool:
        """Whether any message has yet to begin or to end. A job that hangs will never end, and so does not count."""
        pods = self.cluster.pods + self.cluster.terminating
        running = any(job.seconds < math.inf for pod in pods for job in pod.jobs.values())
        queued = self.stream.waiting or self.stream.claimable or any(pod.buffer for pod in pods)
        return bool(running or queued or self._workers.orphans or self.ledger.retries_due)

    def feed(self, messages: Iterable[Message]) -> None:
        """In order of arrival. Each is drawn only when the one before it arrives. They replace any still to come."""
        self._messages = iter(messages)
        self._next_message = next(self._messages, _NEVER)

    def send(self, size: float = 1.0) -> None:
        """One message, now. No worker sees it until time runs again."""
        behaviour = self.behaviour
        self.stream.add(self.timers.now, size)
        least = size * behaviour.job + behaviour.batch_overhead / behaviour.batch
        self.ledger.work_seconds += least / behaviour.slots

    def change(self, **fields: Any) -> None:
        """Sets fields of the behaviour. Jobs and starts that are under way keep the length they were given."""
        checked = replace(self.behaviour, **fields)
        for name in fields:
            setattr(self.behaviour, name, getattr(checked, name))
        self._downstream.reschedule()
        self.cluster.start_pods()
        for pod in self.cluster.pods:
            self._workers.resume(pod)

    def run_until(self, end: float) -> None:
        timers, downstream, workers = self.timers, self._downstream, self._workers
        while True:
            arrival = self._next_message.arrival
            if arrival > timers.now:  # a burst lands whole, as from a pipeline, before anyone reads from it
                workers.deliver()
            time = min(arrival, downstream.next_finish, timers.next_due)
            if time > end:
                timers.now = max(timers.now, end)
                return
            if time < timers.now:
                raise ValueError(f"A message arrives at {time} s, out of order: it is already {timers.now} s")
            timers.now = time
            if time == arrival:
                self.send(self._next_message.size)
                self._next_message = next(self._messages, _NEVER)
            elif time == downstream.next_finish:
                job = downstream.finish_next()
                workers.finish(job)
                if job.pod.terminating and not job.pod.jobs:
                    self.cluster.delete(job.pod)
            else:
                timers.fire_next()

    def reading(self) -> Reading:
        overrun, self._trimmed_at_last_reading = (
            self.stream.trimmed > self._trimmed_at_last_reading,
            self.stream.trimmed,
        )
        return reading_of(self.stream, self._deliveries, self.now, overrun=overrun)

    def fleet(self) -> Fleet:
        return fleet_of(self.cluster, self.behaviour, self.now)
