"""A model of one KEDA ScaledObject with Redis triggers. KEDA goes to and from zero; its HPA does the rest."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from queuescaler.scaling.settings import Settings
from queuescaler.simulation.autoscalers.hpa import SCALE_DOWN, SYNC_SECONDS, Behavior, Hpa
from queuescaler.simulation.components.stream import Stream
from queuescaler.simulation.world import World


class Metric(StrEnum):
    LAG = "lagCount"
    PENDING = "pendingEntriesCount"
    LENGTH = "streamLength"  # with workers that delete what they finish
    LIST = "listLength"
    RUNNING = "running jobs' listLength"


class Trigger(NamedTuple):
    metric: Metric
    threshold: float
    activation: float = 0
    per_pod: bool = True  # the metricType AverageValue, and not Value
    share: float = 1.0  # of the world's one stream, which may stand for several

    def measure(self, stream: Stream) -> float:
        waiting = 0 if self.metric in (Metric.PENDING, Metric.RUNNING) else stream.lag
        pending = 0 if self.metric in (Metric.LAG, Metric.LIST) else len(stream.pending)
        return self.share * (waiting + pending)

    def wanted(self, world: World) -> float:
        pods = 1 if self.per_pod else sum(pod.ready_at <= world.now for pod in world.cluster.pods)
        return pods * self.measure(world.stream) / self.threshold


@dataclass(frozen=True, slots=True)
class ScaledObject:
    """The defaults are KEDA's."""

    triggers: tuple[Trigger, ...]
    polling_interval: float = 30.0
    cooldown_period: float = 300.0
    min_replicas: int = 0
    max_replicas: int = 100
    idle_replicas: int | None = None
    behavior: Behavior | None = None

    def attach(self, world: World, settings: Settings) -> None:
        least = max(1, self.min_replicas)
        at_rest = self.min_replicas if self.idle_replicas is None else self.idle_replicas
        hpa = Hpa(self.behavior, least, self.max_replicas)
        active_at = world.now

        def poll() -> None:
            nonlocal active_at
            if any(trigger.measure(world.stream) > trigger.activation for trigger in self.triggers):
                active_at = world.now
                world.cluster.scale(max(world.replicas, least))
            elif at_rest >= least:
                world.cluster.scale(max(world.replicas, least))
            elif world.now - active_at >= self.cooldown_period:
                world.cluster.scale(min(world.replicas, at_rest))

        def sync() -> None:
            if world.replicas:
                wanted = max(trigger.wanted(world) for trigger in self.triggers)
                world.cluster.scale(hpa.sync(world.now, world.replicas, wanted))

        world.timers.every(self.polling_interval, poll)
        world.timers.every(SYNC_SECONDS, sync)


@dataclass(frozen=True, slots=True)
class Keda:
    """A ScaledObject with one trigger, within the workload's bounds. The defaults are KEDA's."""

    threshold: float = 5
    counts_pending: bool = False  # false: lagCount; true: streamLength, with workers that delete what they finish
    stabilization_window: float | None = None  # None: the HPA has no `behavior`
    polling_interval: float = 30.0
    cooldown_period: float = 300.0
    max_replicas: int | None = None  # in place of the workload's, to spare something downstream

    def attach(self, world: World, settings: Settings) -> None:
        window = self.stabilization_window
        ScaledObject(
            (Trigger(Metric.LENGTH if self.counts_pending else Metric.LAG, self.threshold),),
            self.polling_interval,
            self.cooldown_period,
            settings.min_replicas,
            self.max_replicas or settings.max_replicas,
            behavior=None if window is None else Behavior(down=replace(SCALE_DOWN, window=window)),
        ).attach(world, settings)
