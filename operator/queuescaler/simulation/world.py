"""Joins the components, moves time from one event to the next, and shows what the operator would see."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from queuescaler.queues.streams.deliveries import Deliveries, Pending
from queuescaler.queues.streams.entries import EntryId
from queuescaler.scaling.sample import Fleet, Pod, Reading
from queuescaler.simulation.behaviour import Behaviour
from queuescaler.simulation.components.cluster import Cluster
from queuescaler.simulation.components.consumers import Consumers
from queuescaler.simulation.components.downstream import Downstream
from queuescaler.simulation.components.ledger import Ledger
from queuescaler.simulation.components.stream import Stream
from queuescaler.simulation.components.timers import Timers
from queuescaler.simulation.traffic import Message

EPOCH = 1_700_000_000  # the Unix time at which a simulation begins, since ids are times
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
        self._consumers = Consumers(behaviour, self.timers, self.stream, self._downstream, self.ledger, seed)
        self.cluster = Cluster(behaviour, self.timers, self._consumers, self.ledger, seed)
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
        return bool(running or queued or self._consumers.orphans or self.ledger.retries_due)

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
            self._consumers.resume(pod)

    def run_until(self, end: float) -> None:
        timers, downstream, consumers = self.timers, self._downstream, self._consumers
        while True:
            arrival = self._next_message.arrival
            if arrival > timers.now:  # a burst lands whole, as from a pipeline, before anyone reads from it
                consumers.deliver()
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
                consumers.finish(job)
                if job.pod.terminating and not job.pod.jobs:
                    self.cluster.delete(job.pod)
            else:
                timers.fire_next()

    def reading(self) -> Reading:
        """No more than Redis tells. The tracker is the sampler's own, so a lease or a buffer is as hard to see."""
        stream, now = self.stream, self.now
        overrun, self._trimmed_at_last_reading = stream.trimmed > self._trimmed_at_last_reading, stream.trimmed
        pending = [
            Pending(
                EntryId(round(1000 * (EPOCH + entry.arrived_at)), entry.sequence),
                entry.consumer,
                now - entry.last_renewal(now),
            )
            for entry in stream.pending.values()
        ]
        held, buffered, buffered_age = self._deliveries.update(EPOCH + now, pending)
        return Reading(
            waiting=stream.lag,
            in_flight=len(pending),
            oldest_age=now - stream.waiting[0].arrived_at if stream.waiting else None,
            arrived=stream.added,
            # Redis does not count acknowledgements. So a NOACK read, or a trim that left no proof, passes for one.
            completed=stream.added - stream.lag - len(pending) - stream.trimmed_with_proof,
            lost=stream.trimmed_with_proof,
            held=held,
            buffered=buffered,
            buffered_age=buffered_age,
            overrun=overrun,
        )

    def fleet(self) -> Fleet:
        """No more than the API server tells."""
        everyone, now = self.cluster.pods + self.cluster.terminating, self.now
        pods = tuple(
            Pod(pod.name, pod.ready_at <= now and not pod.terminating, pod.terminating, self.behaviour.grace)
            for pod in everyone
        )
        return Fleet(
            replicas=self.replicas,
            ready=sum(pod.ready for pod in pods),
            oldest_pod_age=now - min((pod.created_at for pod in everyone), default=now),
            pods=pods,
            removal=self.behaviour.removal,
        )
