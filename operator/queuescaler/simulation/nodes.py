"""Nodes that are added when pods don't fit, and removed once they have stood empty."""

from dataclasses import dataclass, field

from queuescaler.simulation.behaviour import Behaviour
from queuescaler.simulation.pod import Pod

EMPTY_NODE_SECONDS = 600.0  # the Cluster Autoscaler's default --scale-down-unneeded-time


@dataclass(slots=True)
class Node:
    ready_at: float
    pods: set[Pod] = field(default_factory=set)
    last_left_at: float = 0.0


class Nodes:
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
