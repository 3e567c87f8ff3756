"""Settings, a sample and the state in; a decision and the next state out."""

from dataclasses import replace

from queuescaler.scaling.bounds import Choice, resolve
from queuescaler.scaling.decision import Decision, Estimates, QueueOutlook, Reason
from queuescaler.scaling.estimate.jobs import abandoned_entries
from queuescaler.scaling.forecast import forecast
from queuescaler.scaling.guards import (
    downstream_limit,
    growth,
    hold,
    long_jobs,
    other_work,
    running_jobs,
    spare_pods,
    spec,
)
from queuescaler.scaling.inputs import Inputs
from queuescaler.scaling.learn import learn
from queuescaler.scaling.report.conditions import alarm
from queuescaler.scaling.report.pressure import highest, pressures
from queuescaler.scaling.sample import ONLY_QUEUE, Sample, Unknown
from queuescaler.scaling.settings import Settings
from queuescaler.scaling.state import Measured, State

_GUARDS_OF_THE_NEED = (  # each outranks those before it
    long_jobs.no_more_pods_than_messages,
    other_work.for_each_queues_share,
    spare_pods.target_utilization,
    spare_pods.headroom_for_slow_starts,
    growth.while_the_rate_is_unproven,
    other_work.for_jobs_falling_due,
    long_jobs.one_more_if_nothing_moves,
    long_jobs.room_for_each_message_that_is_due,
    long_jobs.keep_pods_in_long_jobs,
    growth.while_no_job_has_finished,
    growth.while_workers_are_stalled,
    growth.during_an_outage,
    growth.while_pods_are_overdue,
    downstream_limit.until_growth_has_paid,
    growth.max_step,
)


def decide(settings: Settings, sample: Sample, state: State) -> tuple[Decision, State]:
    state = state.for_fleet(sample.fleet.identity)
    if isinstance(sample.queue, Unknown):
        return _hold_unmeasured(settings, sample, sample.queue, state)
    now = Measured(sample.time, sample.queue, sample.fleet)
    state = learn(state, now, settings)
    state = state._replace(pod_names=running_jobs.names_with(state.pod_names, now.fleet.pods or ()))
    inputs = Inputs.of(now, state, settings)
    state = _with_account(state, sample, settings, inputs.pods_in_use)

    need = resolve(forecast(inputs), (guard(inputs) for guard in _GUARDS_OF_THE_NEED))
    needs, protected = hold.needs_with(inputs, need.replicas), running_jobs.protected_pods(inputs)
    bounds = (
        hold.scale_down_delay(inputs, needs),
        downstream_limit.at_the_limit(inputs),
        protected.floor,
        other_work.awake_for_delayed_jobs(inputs) or hold.awake_or_asleep(inputs),
        other_work.for_what_is_unseen(inputs),
        spec.fallback_for_a_missing_group(now.queue, settings),
    )
    choice = spec.within_spec(resolve(need, bounds), settings)

    trouble = alarm(inputs, choice)
    told, account = pressures(inputs, choice, trouble), state.account
    decision = Decision(
        *choice,
        _estimates(state, now.time, settings),
        abandoned_entries(now.queue, now.fleet),
        trouble,
        protected.busy,
        highest(told),
        account.totals,
        account.knows_waits,
        {key: QueueOutlook(told[key], *account.queues[key][:2]) for key in told if key != ONLY_QUEUE},
    )
    return decision, state._replace(last_desired=choice.replicas, recent_needs=needs, pressures=told)


def _hold_unmeasured(settings: Settings, sample: Sample, queue: Unknown, state: State) -> tuple[Decision, State]:
    """Unknown is never zero."""
    state = _with_account(state, sample, settings, busy_pods=0)
    since = sample.time if state.unmeasured_since is None else state.unmeasured_since
    replicas = sample.fleet.replicas if state.last_desired is None else state.last_desired
    held = Choice(replicas, Reason.UNMEASURED, f"The queue can't be measured: keeping {replicas}.")
    choice = spec.within_spec(
        resolve(held, [spec.fallback_while_unmeasured(queue, sample.time - since, settings)]), settings
    )
    estimates = replace(_estimates(state, sample.time, settings), arrival_rate=None)
    decision = Decision(*choice, estimates, totals=state.account.totals)
    return decision, state.interrupted()._replace(unmeasured_since=since, last_desired=choice.replicas)


def _with_account(state: State, sample: Sample, settings: Settings, busy_pods: float) -> State:
    account = state.account.add(sample, settings, busy_pods=busy_pods, acknowledging=state.jobs.acknowledging)
    return state._replace(account=account)


def _estimates(state: State, time: float, settings: Settings) -> Estimates:
    arrival_rate = state.arrivals.estimate(time, settings)
    return Estimates(
        arrival_rate=arrival_rate.mean if arrival_rate else None,
        service_rate=settings.service_rate or state.service.rate,
        concurrency=state.concurrency.entries if state.concurrency.several else None,
        startup=state.startup.estimate().mean if state.startup.durations else None,
        limit=state.experiment.limit,
        last_hour=state.account.last_hour,
        hours_by_queue=state.account.hours_by_queue,
    )
