"""Other ways to size the fleet. These are models of published formulas, not the programs."""

from dataclasses import dataclass

from queuescaler.scaling.settings import Settings
from queuescaler.simulation.hpa import SYNC_SECONDS, Hpa
from queuescaler.simulation.world import World


@dataclass(frozen=True, slots=True)
class FixedFleet:
    replicas: int

    def attach(self, world: World, settings: Settings) -> None:
        world.cluster.scale(self.replicas)


@dataclass(frozen=True, slots=True)
class Keda:
    """A pod for each `threshold` messages. KEDA goes to and from zero, and its HPA does the rest. Stock timings."""

    threshold: float = 5
    counts_pending: bool = False  # false: lagCount; true: streamLength, with workers that delete what they finish
    stabilization_window: float = 300.0
    limits_scale_up: bool = True
    polling_interval: float = 30.0
    cooldown_period: float = 300.0
    max_replicas: int | None = None  # in place of the workload's, to spare something downstream

    def attach(self, world: World, settings: Settings) -> None:
        hpa = Hpa(self.stabilization_window, limits_scale_up=self.limits_scale_up)
        least, most = max(1, settings.min_replicas), self.max_replicas or settings.max_replicas
        active_at = world.now

        def length() -> int:
            return world.stream.lag + self.counts_pending * len(world.stream.pending)

        def poll() -> None:
            nonlocal active_at
            if length() or settings.min_replicas:
                active_at = world.now
                world.cluster.scale(max(world.replicas, least))
            elif world.now - active_at >= self.cooldown_period:
                world.cluster.scale(0)

        def sync() -> None:
            if world.replicas:
                desired = hpa.sync(world.now, world.replicas, length() / self.threshold)
                world.cluster.scale(min(most, max(least, desired)))

        world.timers.every(self.polling_interval, poll)
        world.timers.every(SYNC_SECONDS, sync)
