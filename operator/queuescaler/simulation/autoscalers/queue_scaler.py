"""QueueScaler in the world: it samples, asks the real core, and applies the answer."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from queuescaler.scaling.decision import Decision, Estimates
from queuescaler.scaling.sample import Sample
from queuescaler.scaling.settings import Settings
from queuescaler.simulation.autoscalers.hpa import SYNC_SECONDS, within_tolerance
from queuescaler.simulation.core import Core, IdleSkippingCore
from queuescaler.simulation.world import World


@dataclass(frozen=True, slots=True)
class QueueScaler:
    hints: Estimates | None = None
    interval: float = 2.0
    through_hpa: bool = True  # most scale-downs then wait for the HPA's next sync
    on_decision: Callable[[Sample, Decision], None] | None = None
    scheduled: Callable[[float], int] | None = None  # the schedules' floor at a time
    skips_idle_time: bool = False  # `on_decision` then hears nothing while the last decision stands

    def attach(self, world: World, settings: Settings) -> None:
        core = IdleSkippingCore(self.hints) if self.skips_idle_time else Core(self.hints)
        desired = world.replicas

        def turn() -> None:
            nonlocal desired, settings
            if self.scheduled and (floor := self.scheduled(world.now)) != settings.scheduled:
                settings = replace(settings, scheduled=floor)
            if isinstance(core, IdleSkippingCore) and core.skips(settings, world):
                return
            sample = Sample(world.now, world.reading(), world.fleet())
            decision = core.decide(settings, sample)
            desired = decision.replicas
            if not (self.through_hpa and _left_to_the_hpa(decision, world.replicas)):
                world.cluster.scale(desired, *decision.jobs)
            if self.on_decision:
                self.on_decision(sample, decision)

        world.timers.every(self.interval, turn)
        if self.through_hpa:
            world.timers.every(SYNC_SECONDS, lambda: world.cluster.scale(desired))


def _left_to_the_hpa(decision: Decision, replicas: int) -> bool:
    """The operator writes the rest itself: a rise, zero, a step that the HPA would ignore, and sparing busy pods."""
    desired = decision.replicas
    return 0 < desired < replicas and not within_tolerance(desired, replicas) and not any(decision.jobs)
