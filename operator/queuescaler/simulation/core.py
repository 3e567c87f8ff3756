"""The only place where the simulator calls the real decision core, and what the runtime keeps of it across a break."""

from queuescaler.scaling.decide import decide
from queuescaler.scaling.decision import Decision, Estimates
from queuescaler.scaling.sample import Sample
from queuescaler.scaling.settings import Settings
from queuescaler.scaling.state import State


class Core:
    def __init__(self, hints: Estimates | None = None) -> None:
        self._hints = hints or Estimates()
        self.state = State()
        self.restart()

    def decide(self, settings: Settings, sample: Sample) -> Decision:
        decision, self.state = decide(settings, sample, self.state)
        self._status, self._time = decision.estimates, sample.time
        return decision

    def restart(self) -> None:
        """Keeps nothing that was learned."""
        self._status, self._time = self._hints, 0.0
        self.fail_over()

    def fail_over(self) -> None:
        """Keeps only what the resource's status holds."""
        self.state = State.starting_from(self._status, self._time)

    def edit(self) -> None:
        """The runtime starts a new loop when the spec or the pause changes, and hands it the state."""
        self.state = self.state.interrupted()
