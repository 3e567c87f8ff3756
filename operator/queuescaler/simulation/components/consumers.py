"""The program in the pods: it reads, runs jobs and acknowledges."""

import math
from collections import deque
from functools import partial
from random import Random

from queuescaler.simulation.behaviour import Behaviour, ConsumerNames
from queuescaler.simulation.components.downstream import Downstream
from queuescaler.simulation.components.ledger import Ledger
from queuescaler.simulation.components.pod import Job, Pod
from queuescaler.simulation.components.stream import Entry, Stream
from queuescaler.simulation.components.timers import Timers


class Consumers:
    def __init__(
        self, behaviour: Behaviour, timers: Timers, stream: Stream, downstream: Downstream, ledger: Ledger, seed: int
    ) -> None:
        self._behaviour, self._timers, self._ledger = behaviour, timers, ledger
        self._stream, self._downstream = stream, downstream
        self._random = Random(f"workers {seed}")
        self._blocked: deque[Pod] = deque()  # Redis answers the read that has waited longest
        self.orphans = 0  # dead pods' entries that can't be claimed yet

    def deliver(self) -> None:
        """Answers blocked reads for as long as there is something to answer them with."""
        behaviour, stream, now = self._behaviour, self._stream, self._timers.now
        while self._blocked and (stream.waiting or stream.claimable) and behaviour.reading:
            pod = self._blocked.popleft()
            pod.blocked = False
            if self._can_read(pod):
                stream.read(now, self._consumer(pod), max(behaviour.prefetch, behaviour.batch), pod.buffer)
                self.resume(pod)

    def resume(self, pod: Pod) -> None:
        """Fills the pod's free slots from its buffer, and reads if one is left."""
        while pod.buffer and len(pod.jobs) < self._behaviour.slots and self._take_turn(pod):
            self._begin(pod)
        if not pod.blocked and not pod.buffer and self._can_read(pod):
            pod.blocked = True
            self._blocked.append(pod)

    def finish(self, job: Job) -> None:
        behaviour, ledger, now = self._behaviour, self._ledger, self._timers.now
        for entry in job.entries:
            if self._happens(behaviour.left_pending_share):
                entry.stop_renewing(now)
            else:
                self._stream.acknowledge(entry)
            if job.fails:
                ledger.failed += 1
                ledger.retries_due += 1
                self._timers.at(now + behaviour.retry_delay, partial(self._retry, entry.size))
            else:
                ledger.succeeded += 1
        del job.pod.jobs[job.slot]
        job.pod.freed_slots.append(job.slot)
        self.resume(job.pod)

    def kill(self, pod: Pod) -> int:
        """Leaves what the pod holds for others to claim. Returns how many messages were in progress."""
        in_progress = [entry for job in pod.jobs.values() for entry in job.entries]
        for entry in (*in_progress, *pod.buffer):
            if entry.sequence in self._stream.pending:
                entry.stop_renewing(self._timers.now)
                self.orphans += 1
                self._timers.at(entry.renewed_at + self._behaviour.claim_after, partial(self._offer, entry))
            else:
                self._ledger.dropped += not entry.begun
        for job in pod.jobs.values():
            job.killed = True
        pod.jobs.clear()
        pod.buffer.clear()
        self._downstream.drop_killed()
        return len(in_progress)

    def _take_turn(self, pod: Pod) -> bool:
        """A pod that is stopping has no limit, since it is deleted as soon as it has no job."""
        limit, now = self._behaviour.pod_rate_limit, self._timers.now
        if limit == math.inf or pod.terminating:
            return True
        if now < pod.next_turn:
            return False
        pod.next_turn = now + 1 / limit
        self._timers.at(pod.next_turn, partial(self.resume, pod))
        return True

    def _can_read(self, pod: Pod) -> bool:
        return len(pod.jobs) < self._behaviour.slots and not pod.terminating and pod.reads_at <= self._timers.now

    def _consumer(self, pod: Pod) -> str:
        match self._behaviour.consumer_names:
            case ConsumerNames.POD:
                return pod.name
            case ConsumerNames.SLOT:
                return f"{pod.name}#{pod.next_slot}"
            case ConsumerNames.RANDOM:
                return pod.random_name
            case ConsumerNames.SHARED:
                return "consumer"

    def _begin(self, pod: Pod) -> None:
        behaviour, now = self._behaviour, self._timers.now
        entries: list[Entry] = []
        size = 0.0
        while pod.buffer and len(entries) < behaviour.batch:
            entry = pod.buffer.popleft()
            entries.append(entry)
            size += entry.size
            if not entry.begun:
                entry.begun = True
                self._ledger.record_wait(now - entry.arrived_at)
        fails = self._happens(behaviour.failure_share)
        seconds = behaviour.failure_time if fails else self._job_length(pod, size)
        slot = pod.freed_slots.pop() if pod.freed_slots else len(pod.jobs)
        job = pod.jobs[slot] = Job(pod, slot, entries, seconds, fails)
        self._downstream.call(job)

    def _job_length(self, pod: Pod, size: float) -> float:
        behaviour = self._behaviour
        if self._happens(behaviour.hang_share):
            return math.inf
        seconds = behaviour.batch_overhead + size * behaviour.job
        if behaviour.warm_up:
            coldness = min(1.0, max(0.0, 1 - (self._timers.now - pod.reads_at) / behaviour.warm_up))
            seconds *= 1 + coldness * (behaviour.cold_slowdown - 1)
        return seconds

    def _happens(self, share: float) -> bool:
        return share > 0 and self._random.random() < share

    def _retry(self, size: float) -> None:
        self._ledger.retries_due -= 1
        self._stream.add(self._timers.now, size)

    def _offer(self, entry: Entry) -> None:
        self.orphans -= 1
        self._stream.claimable.append(entry)
