"""A sample in, a decision out."""

from dataclasses import replace

from queuescaler.resource.durations import show
from queuescaler.scaling import rules
from queuescaler.scaling.alarms import alarm
from queuescaler.scaling.decision import Choice, Decision, Reason
from queuescaler.scaling.knowledge import Knowledge
from queuescaler.scaling.patience import Patience
from queuescaler.scaling.pressure import Gauge
from queuescaler.scaling.sample import Sample, Unknown
from queuescaler.scaling.settings import Guesses, Settings
from queuescaler.scaling.situation import Situation
from queuescaler.scaling.sizing import size

FALLBACK_AFTER = 30.0  # seconds unmeasured


class Scaler:
    def __init__(self, guesses: Guesses) -> None:
        self._knowledge = Knowledge(guesses)
        self._gauge = Gauge()
        patience = Patience()
        self._rules = (  # each outranks those before it
            rules.a_pod_for_each_message_that_is_due,
            rules.no_more_pods_than_messages,
            rules.shrink_only_beyond_doubt,
            rules.keep_target_utilization,
            rules.keep_headroom_for_slow_starts,
            rules.grow_slowly_on_a_guess,
            rules.keep_pods_in_long_jobs,
            rules.stop_growing_while_stalled,
            rules.stop_growing_while_pods_are_overdue,
            rules.limit_pods_starting,
            patience.hold,
            rules.stay_under_the_ceiling,
            rules.wait_for_idle,
            patience.wake_or_sleep,
            rules.let_workers_create_a_missing_group,
        )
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
        for rule in self._rules:
            choice = rule(now, choice)
        choice = rules.within_bounds(now.settings, choice)
        estimates, trouble = self._knowledge.estimates(now.settings), alarm(now, choice)
        pressure = self._gauge.read(now, choice, trouble)
        return Decision(*choice, estimates, now.abandoned, trouble, now.exposure.busy, pressure)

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
