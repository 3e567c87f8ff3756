"""The only place where the simulator calls the real decision core, and what the runtime keeps of it across a break."""

from queuescaler.scaling.decision import Decision, Estimates
from queuescaler.scaling.sample import Sample
from queuescaler.scaling.scaler import Scaler
from queuescaler.scaling.settings import Guesses, Settings


class Core:
    def __init__(self, hints: Guesses | None = None) -> None:
        self._hints = hints or Guesses()
        self.restart()

    def decide(self, settings: Settings, sample: Sample) -> Decision:
        decision = self._scaler.decide(sample, settings)
        self._status = decision.estimates
        return decision

    def restart(self) -> None:
        """Keeps nothing that was learned."""
        self._scaler, self._status = Scaler(self._hints), Estimates()

    def fail_over(self) -> None:
        """Keeps only what the resource's status holds."""
        status, hints = self._status, self._hints
        self._scaler = Scaler(
            Guesses(
                service_rate=status.service_rate or hints.service_rate,
                concurrency=status.concurrency or hints.concurrency,
                startup=status.startup or hints.startup,
            )
        )

    def edit(self) -> None:
        """Keeps what the runtime keeps when the spec or the pause changes: it starts a new loop from the status."""
        self.fail_over()
