"""Other ways to size the fleet. These are models of published formulas, not the programs."""

from dataclasses import dataclass, replace

from queuescaler.scaling.settings import Settings
from queuescaler.simulation.hpa import SCALE_DOWN, Behavior
from queuescaler.simulation.scaled_object import Metric, ScaledObject, Trigger
from queuescaler.simulation.world import World


@dataclass(frozen=True, slots=True)
class FixedFleet:
    replicas: int

    def attach(self, world: World, settings: Settings) -> None:
        world.cluster.scale(self.replicas)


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
