"""The life of pods, as a Deployment or a StatefulSet leads it, and the bill for them."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from random import Random

from queuescaler.scaling.sample import Removal
from queuescaler.simulation.behaviour import Behaviour
from queuescaler.simulation.components.consumers import Consumers
from queuescaler.simulation.components.ledger import Ledger
from queuescaler.simulation.components.pod import Pod
from queuescaler.simulation.components.timers import Timers

INITIAL_POD_AGE_SECONDS = 1000.0
EMPTY_NODE_SECONDS = 600.0  # the Cluster Autoscaler's default --scale-down-unneeded-time


class Cluster:
    def __init__(self, behaviour: Behaviour, timers: Timers, consumers: Consumers, ledger: Ledger, seed: int) -> None:
        self._behaviour, self._timers, self._consumers, self._ledger = behaviour, timers, consumers, ledger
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
            self._consumers.resume(pod)

    def scale(self, replicas: int, holders: Mapping[str | None, float] = {}, grace: float | None = None) -> None:
        """`holders` has the age of each busy pod's job. With `grace`, the pods that go are evicted."""
        while len(self.pods) < replicas:
            self._unstarted.append(self._create(self._timers.now))
            self.starts += 1
        self.start_pods()
        if replicas < len(self.pods):
            for pod in self._in_order_of_removal(holders, evicting=bool(grace))[: len(self.pods) - replicas]:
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
            self._ledger.evicted += self._consumers.kill(pod)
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
        self._timers.at(time, partial(self._consumers.resume, pod))

    def _in_order_of_removal(self, holders: Mapping[str | None, float], *, evicting: bool) -> list[Pod]:
        """A ReplicaSet ranks by readiness, then by deletion cost, then by age. The operator evicts old jobs last."""
        newest_first = self.pods[::-1]
        if self._behaviour.removal is Removal.LAST_FIRST:
            return newest_first
        marked = holders if self._behaviour.removal is Removal.IDLE_FIRST else {}
        costs = holders if evicting else dict.fromkeys(marked, 0.0)
        return sorted(newest_first, key=lambda pod: (pod.ready_at <= self._timers.now, costs.get(pod.name, -1)))

    def _terminate(self, pod: Pod, grace: float | None = None) -> None:
        pod.terminating = True
        self.pods.remove(pod)
        self.terminating.append(pod)
        if pod in self._unstarted:
            self._unstarted.remove(pod)
        self._consumers.resume(pod)
        if pod.jobs:
            self._timers.at(self._timers.now + (grace or self._behaviour.grace), partial(self._end_grace, pod))
        else:
            self.delete(pod)

    def _end_grace(self, pod: Pod) -> None:
        if pod.jobs:
            self._ledger.killed += self._consumers.kill(pod)
            self.delete(pod)

    def _paid_seconds(self, pod: Pod) -> float:
        return self._timers.now - max(0.0, pod.created_at)


@dataclass(slots=True)
class Node:
    ready_at: float
    pods: set[Pod] = field(default_factory=set)
    last_left_at: float = 0.0


class Nodes:
    """One is added when a pod does not fit, and removed once it has stood empty."""

    def __init__(self, behaviour: Behaviour) -> None:
        self._behaviour = behaviour
        self._nodes: list[Node] = []
        self._node_of: dict[Pod, Node] = {}

    def place(self, pod: Pod, now: float, *, already_there: bool = False) -> float:
        """Returns when the pod can begin to start."""
        self._nodes = [node for node in self._nodes if node.pods or now - node.last_left_at < EMPTY_NODE_SECONDS]
        node = next((node for node in self._nodes if len(node.pods) < self._behaviour.pods_per_node), None)
        if node is None:
            node = Node(now if already_there else now + self._behaviour.node_startup)
            self._nodes.append(node)
        node.pods.add(pod)
        self._node_of[pod] = node
        return max(now, node.ready_at)

    def release(self, pod: Pod, now: float) -> None:
        if node := self._node_of.pop(pod, None):
            node.pods.remove(pod)
            node.last_left_at = now
