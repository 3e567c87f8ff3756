"""A sample in, a decision out."""

from dataclasses import replace

from queuescaler.durations import show
from queuescaler.scaling import rules
from queuescaler.scaling.alarms import alarm
from queuescaler.scaling.decision import Choice, Decision, Reason
from queuescaler.scaling.knowledge import Knowledge
from queuescaler.scaling.patience import Patience
from queuescaler.scaling.sample import Sample, Unknown
from queuescaler.scaling.settings import Guesses, Settings
from queuescaler.scaling.situation import Situation
from queuescaler.scaling.sizing import size

FALLBACK_AFTER = 30.0  # seconds unmeasured


class Scaler:
    def __init__(self, guesses: Guesses) -> None:
        self._knowledge = Knowledge(guesses)
        self._patience = Patience()
        self._asked: int | None = None
        self._unknown_since: float | None = None

    def decide(self, sample: Sample, settings: Settings) -> Decision:
        asked = sample.fleet.replicas if self._asked is None else self._asked
        if isinstance(sample.queue, Unknown):
            decision = self._hold(sample.time, asked, settings)
        else:
            self._unknown_since = None
            decision = self._decide(self._knowledge.learn(sample.time, sample.queue, sample.fleet, asked, settings))
        self._asked = decision.replicas
        return decision

    def _decide(self, now: Situation) -> Decision:
        choice = size(now)
        for rule in (*rules.RULES, self._patience.hold, rules.stay_under_the_ceiling, self._patience.wake_or_sleep):
            choice = rule(now, choice)
        choice = rules.within_bounds(now.settings, choice)
        return Decision(*choice, self._knowledge.estimates(now.settings), now.abandoned, alarm(now, choice))

    def _hold(self, time: float, asked: int, settings: Settings) -> Decision:
        """Unknown is never zero. Workers often create the group, and may reach a Redis that we can't."""
        self._knowledge.interrupt()
        if self._unknown_since is None:
            self._unknown_since = time
        choice = Choice(asked, Reason.UNMEASURED, f"The queue can't be measured: keeping {asked}.")
        if time - self._unknown_since >= FALLBACK_AFTER:
            because = f"After {show(FALLBACK_AFTER)}, fallbackReplicas applies"
            choice = choice.at_least(settings.fallback_replicas, Reason.FALLBACK, because)
        estimates = replace(self._knowledge.estimates(settings), arrival_rate=None)
        return Decision(*rules.within_bounds(settings, choice), estimates)
