"""The life of pods, as a Deployment or a StatefulSet leads it, and the bill for them."""

import itertools
from collections.abc import Collection
from functools import partial
from random import Random

from queuescaler.scaling.sample import Removal
from queuescaler.simulation.behaviour import Behaviour
from queuescaler.simulation.ledger import Ledger
from queuescaler.simulation.nodes import Nodes
from queuescaler.simulation.pod import Pod
from queuescaler.simulation.timers import Timers
from queuescaler.simulation.workers import Workers

INITIAL_POD_AGE_SECONDS = 1000.0


class Cluster:
    def __init__(self, behaviour: Behaviour, timers: Timers, workers: Workers, ledger: Ledger, seed: int) -> None:
        self._behaviour, self._timers, self._workers, self._ledger = behaviour, timers, workers, ledger
        self._random = Random(f"cluster {seed}")
        self._nodes = Nodes(behaviour)
        self._numbers = itertools.count()
        self._unstarted: list[Pod] = []
        self._deleted_pod_seconds = 0.0
        self.pods: list[Pod] = []  # oldest first
        self.terminating: list[Pod] = []
        self.starts = 0

    @property
    def pod_seconds(self) -> float:
        """A pod is paid for from its creation until it is gone."""
        return self._deleted_pod_seconds + sum(map(self._paid_seconds, self.pods + self.terminating))

    def add_running(self, count: int) -> None:
        """Pods that were there before the run began."""
        for _ in range(count):
            pod = self._create(-INITIAL_POD_AGE_SECONDS)
            pod.ready_at = pod.reads_at = pod.created_at
            self._nodes.place(pod, self._timers.now, already_there=True)
            self._workers.resume(pod)

    def scale(self, replicas: int, busy: Collection[str] = (), grace: float | None = None) -> None:
        """`busy` names the pods that have a higher deletion cost. With `grace`, those that go are evicted."""
        while len(self.pods) < replicas:
            self._unstarted.append(self._create(self._timers.now))
            self.starts += 1
        self.start_pods()
        if replicas < len(self.pods):
            for pod in self._in_order_of_removal(busy)[: len(self.pods) - replicas]:
                self._terminate(pod, grace)

    def start_pods(self) -> None:
        behaviour = self._behaviour
        while self._unstarted and not behaviour.broken_image:
            pod = self._unstarted.pop(0)
            jitter = self._random.uniform(-behaviour.startup_jitter, behaviour.startup_jitter)
            started = self._nodes.place(pod, self._timers.now) + behaviour.startup * (1 + jitter)
            pod.ready_at = started + behaviour.ready_delay
            self._read_from(pod, started + behaviour.read_delay)

    def evict(self, share: float) -> None:
        """That share of the pods die with no grace period, and are replaced."""
        replicas = len(self.pods)
        for pod in self._random.sample(self.pods, round(share * replicas)):
            self._ledger.evicted += self._workers.kill(pod)
            self._terminate(pod)
        self.scale(replicas)

    def make_unready(self, pod: Pod, seconds: float, *, keeps_reading: bool = False) -> None:
        """It finishes what it holds. A failing probe does not itself stop a worker, hence `keeps_reading`."""
        pod.ready_at = self._timers.now + seconds
        if not keeps_reading:
            self._read_from(pod, pod.ready_at)

    def delete(self, pod: Pod) -> None:
        self.terminating.remove(pod)
        self._nodes.release(pod, self._timers.now)
        self._deleted_pod_seconds += self._paid_seconds(pod)

    def _create(self, created_at: float) -> Pod:
        self.pods.append(Pod(f"worker-{next(self._numbers)}", f"{self._random.getrandbits(64):016x}", created_at))
        return self.pods[-1]

    def _read_from(self, pod: Pod, time: float) -> None:
        pod.reads_at = time
        self._timers.at(time, partial(self._workers.resume, pod))

    def _in_order_of_removal(self, busy: Collection[str]) -> list[Pod]:
        """A ReplicaSet ranks by readiness, then by deletion cost, then by age. It does not know who is at work."""
        newest_first = self.pods[::-1]
        if self._behaviour.removal is Removal.LAST_FIRST:
            return newest_first
        spared = busy if self._behaviour.removal is Removal.IDLE_FIRST else ()
        return sorted(newest_first, key=lambda pod: (pod.ready_at <= self._timers.now, pod.name in spared))

    def _terminate(self, pod: Pod, grace: float | None = None) -> None:
        pod.terminating = True
        self.pods.remove(pod)
        self.terminating.append(pod)
        if pod in self._unstarted:
            self._unstarted.remove(pod)
        if pod.jobs:
            self._timers.at(self._timers.now + (grace or self._behaviour.grace), partial(self._end_grace, pod))
        else:
            self.delete(pod)

    def _end_grace(self, pod: Pod) -> None:
        if pod.jobs:
            self._ledger.killed += self._workers.kill(pod)
            self.delete(pod)

    def _paid_seconds(self, pod: Pod) -> float:
        return self._timers.now - max(0.0, pod.created_at)
