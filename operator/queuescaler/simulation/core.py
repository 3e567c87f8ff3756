"""The only place where the simulator calls the real decision core."""

from dataclasses import replace

from queuescaler.scaling.decide import decide
from queuescaler.scaling.decision import Decision, Estimates
from queuescaler.scaling.sample import Reading, Sample
from queuescaler.scaling.settings import RETRY_SECONDS, Settings
from queuescaler.scaling.state import State
from queuescaler.simulation.world import World

MAX_CYCLE_SAMPLES = 4096
FADED_MESSAGES = 0.001  # the average forgets a message by degrees, and never wholly


class Core:
    """The core with its state, and what the runtime keeps of that across a break."""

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


class IdleSkippingCore:
    """Spares the core the samples of a long idle stretch, without changing a decision.

    Once every delay has run out, and any reserve and the last arrivals have faded, all that still changes in the state
    is how the empty intervals are grouped in the average of arrivals, and that goes round in a cycle. Whole cycles can
    be left out if the core's clock stops for them. Its account of waits and cost stops too, so take those from the
    world. The samples must be evenly spaced, and only messages and this core may change the world.
    """

    def __init__(self, hints: Estimates | None = None) -> None:
        self._core = Core(hints)
        self._last: tuple[Settings, Sample] | None = None  # the last that the core was asked about
        self._idle_since = self._stopped_seconds = 0.0
        self._seen: dict[tuple[float, ...], int] = {}
        self._cycle = 0  # samples; 0 until the state has repeated itself
        self._skipped, self._skipped_until = 0, 0.0

    def skips(self, settings: Settings, world: World) -> bool:
        """Whether the last decision stands, with no need even to take a sample. If so, the sample counts as skipped."""
        if not (self._cycle and self._last and settings is self._last[0]):
            return False
        sample = self._last[1]
        assert isinstance(sample.queue, Reading)
        if world.stream.added != sample.queue.arrived or world.replicas != sample.fleet.replicas:
            return False
        self._skipped, self._skipped_until = self._skipped + 1, world.now
        return True

    def decide(self, settings: Settings, sample: Sample) -> Decision:
        """For a sample that `skips` did not spare."""
        if self._cycle or not (self._last and settings is self._last[0] and _still_idle(self._last[1], sample)):
            self._catch_up()
            self._idle_since = sample.time
        decision = self._ask(settings, sample, sample.time)
        self._last = settings, sample
        delay = max(settings.scale_down_delay or 0, decision.estimates.startup or 0)
        if sample.time - self._idle_since > RETRY_SECONDS + 2 * delay and not decision.estimates.reserve.pods:
            self._look_for_a_cycle()
        return decision

    def _ask(self, settings: Settings, sample: Sample, time: float) -> Decision:
        return self._core.decide(
            settings, replace(sample, time=time - self._stopped_seconds, clock_offset=self._stopped_seconds)
        )

    def _look_for_a_cycle(self) -> None:
        arrivals = self._core.state.arrivals
        if arrivals.lumps or arrivals.flow.total.events > FADED_MESSAGES:
            return
        if len(self._seen) == MAX_CYCLE_SAMPLES:
            self._seen.clear()
        count = len(self._seen)
        self._cycle = count - self._seen.setdefault(tuple(each.seconds for each in arrivals.flow.tallies), count)

    def _catch_up(self) -> None:
        """Plays the part of a cycle that had passed when the stretch ended."""
        if self._last and self._skipped:
            settings, sample = self._last
            interval = (self._skipped_until - sample.time) / self._skipped
            left_out = self._skipped - self._skipped % self._cycle
            self._stopped_seconds += left_out * interval
            for number in range(left_out + 1, self._skipped + 1):
                self._ask(settings, sample, sample.time + number * interval)
        self._seen.clear()
        self._cycle = self._skipped = 0


def _still_idle(before: Sample, after: Sample) -> bool:
    queue, fleet = after.queue, after.fleet
    if not isinstance(queue, Reading) or queue.waiting or queue.in_flight or fleet.ready != fleet.replicas:
        return False
    return queue == before.queue and fleet.pods == before.fleet.pods
