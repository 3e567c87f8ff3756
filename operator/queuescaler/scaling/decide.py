"""Settings, a sample and the state in; a decision and the next state out."""

from queuescaler.resource.durations import show
from queuescaler.scaling.decision import Cap, Choice, Decision, Estimates, Floor, Reason, resolve
from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.estimate.jobs import abandoned_entries
from queuescaler.scaling.estimate.reserve import Lateness, Reserve
from queuescaler.scaling.estimate.startup import MIN_STUCK_SECONDS
from queuescaler.scaling.forecast import forecast
from queuescaler.scaling.guards import evidence, need, running_jobs
from queuescaler.scaling.inputs import Inputs, within_reach
from queuescaler.scaling.report.account import Account
from queuescaler.scaling.report.conditions import alarm
from queuescaler.scaling.report.pressure import highest, pressures
from queuescaler.scaling.sample import Problem, Reading, Sample, Unknown
from queuescaler.scaling.settings import MIN_HISTORY_SECONDS, TOLERATED, Settings
from queuescaler.scaling.state import State, learn


def decide(settings: Settings, sample: Sample, old: State) -> tuple[Decision, State]:
    time, fleet = sample.time, sample.fleet
    if fleet.identity != old.fleet_identity:  # decisions for other pods, or that nothing followed, don't bind these
        old = old.interrupted()._replace(fleet_identity=fleet.identity, last_desired=fleet.replicas, recent_needs=())
    if isinstance(sample.queue, Unknown):
        return _hold_unmeasured(settings, sample, old)
    queue = within_reach(sample.queue, old.queues)
    since_last = Interval(time, time - old.time if old.queue else 0, old.queue or queue, queue)
    state = learn(old, since_last, fleet, settings)
    state = state._replace(pod_names=running_jobs.names_with(state.pod_names, fleet.pods))
    inputs = Inputs(queue, sample.queue, state, settings)
    account = state.account.add(sample, settings, busy_pods=inputs.pods_in_use, acknowledging=state.jobs.acknowledging)
    clock = time + sample.clock_offset
    reserve = _learn_reserve(since_last, inputs, account, clock)
    spare = reserve.kept(clock, inputs.lead) if reserve.pods else 0

    needed = resolve(
        forecast(inputs),
        need.while_learning(inputs),
        need.no_more_pods_than_messages(inputs),
        need.at_the_pace(inputs),
        need.for_long_jobs(inputs),
        need.for_jobs_falling_due(inputs),
        need.spare_pods(inputs, spare),
        need.awake_or_asleep(inputs),
    )
    delay, needs = need.scale_down_delay(inputs, needed.replicas)
    jobs = running_jobs.running_jobs(inputs)
    possible = resolve(
        resolve(needed, delay),
        evidence.while_nothing_finishes(inputs),
        evidence.while_pods_dont_start(inputs),
        evidence.for_a_limit_downstream(inputs),
        evidence.for_what_is_unseen(inputs),
        running_jobs.until_idle(inputs, jobs),
    )
    choice = _within_spec(possible, sample, 0, settings)

    trouble = alarm(inputs, choice)
    told = pressures(inputs, choice, trouble)
    state = state._replace(
        account=account, reserve=reserve, last_desired=choice.replicas, recent_needs=needs, pressures=told
    )
    decision = Decision(
        *choice,
        _estimates(state, settings),
        spare,
        abandoned_entries(queue, fleet),
        trouble,
        jobs,
        highest(told),
        account,
        told,
    )
    return decision, state


def _within_spec(choice: Choice, sample: Sample, unmeasured_for: float, settings: Settings) -> Choice:
    """The third tier: the counts that the user has set, which outrank all else."""
    if settings.paused_at is not None:
        return Choice(settings.paused_at, Reason.PAUSED, f"Paused at {settings.paused_at}.")
    step, fleet = settings.max_step, sample.fleet
    most = max(fleet.replicas, fleet.ready + step) if step else settings.max_replicas
    at_once = Cap(most, Reason.MAX_STEP, f"scaleUp.maxStep lets {step} start at once")
    choice = resolve(
        choice,
        at_once if most < settings.max_replicas else None,
        Floor(settings.min_replicas, Reason.AT_MIN_REPLICAS, "minReplicas is higher"),
        Floor(settings.scheduled, Reason.SCHEDULED, "A schedule sets the floor") if settings.scheduled else None,
        _fallback(sample, unmeasured_for, settings.fallback_replicas),
    )
    return resolve(choice, Cap(settings.max_replicas, Reason.AT_MAX_REPLICAS, "maxReplicas is lower"))


def _fallback(sample: Sample, unmeasured_for: float, replicas: int) -> Floor | None:
    """Workers often create the group, and may reach a Redis that we can't."""
    if isinstance(queue := sample.queue, Reading):
        missing = any(share.problem is Problem.GROUP_MISSING for share in queue.shares)
        return Floor(replicas * missing, Reason.FALLBACK, "A stream has no group yet, and fallbackReplicas applies")
    if unmeasured_for >= MIN_HISTORY_SECONDS and replicas:
        return Floor(replicas, Reason.FALLBACK, f"After {show(MIN_HISTORY_SECONDS)}, fallbackReplicas applies")
    return Floor(1, Reason.AWAKE, "The stream has entries, and no group yet") if queue.entries else None


def _learn_reserve(interval: Interval, inputs: Inputs, account: Account, clock: float) -> Reserve:
    """Only lateness that more pods would have saved counts."""
    time, fleet, settings, state = inputs.time, inputs.fleet, inputs.settings, inputs.state
    if not settings.on_time_target:
        return Reserve()
    urgent, new, blind = inputs.most_urgent, account.totals.since(state.account.totals), state.watched_since == time
    used = urgent.age / urgent.drain_time
    held_back = state.stall.lasting or any(each.allowed is not None for each in inputs.queues)
    stuck = fleet.obstacle or state.startup.stuck(time - MIN_STUCK_SECONDS)  # so a start that is only slow still counts
    excused = bool(blind or held_back or stuck or state.experiment.limit or settings.paused_at is not None)
    could_grow = state.occupancy.working < settings.max_replicas and fleet.replicas >= state.last_desired
    pods_were_short = time - state.last_wait_at <= max(urgent.drain_time, state.jobs.long_after)
    share = 1 / max(state.concurrency.slots, (inputs.service_rate or 0) * urgent.drain_time)
    late = share * new.late if could_grow and pods_were_short else 0
    allowed = share * (new.started - new.late) * (1 - settings.on_time_target / 100)
    lateness = Lateness(late, allowed, used > 1, excused and (used > TOLERATED or new.late > 0))
    arrived = inputs.queue.waiting * (interval.seconds == 0) if blind else interval.arrivals
    return state.reserve.learn(clock, interval.seconds, arrived, lateness, max(settings.drain_time, inputs.startup))


def _hold_unmeasured(settings: Settings, sample: Sample, state: State) -> tuple[Decision, State]:
    """Unknown is never zero."""
    account = state.account.add(sample, settings, busy_pods=0, acknowledging=state.jobs.acknowledging)
    since = sample.time if state.unmeasured_since is None else state.unmeasured_since
    held = Choice(state.last_desired, Reason.UNMEASURED, f"The queue can't be measured: keeping {state.last_desired}.")
    choice = _within_spec(held, sample, sample.time - since, settings)
    state = state.interrupted()._replace(account=account, unmeasured_since=since, last_desired=choice.replicas)
    return Decision(*choice, _estimates(state, settings), account=account), state


def _estimates(state: State, settings: Settings) -> Estimates:
    knows_arrivals = state.arrivals.flow.tallies and state.unmeasured_since is None
    return Estimates(
        arrival_rate=state.arrivals.rate(state.time, settings.drain_time) if knows_arrivals else None,
        service_rate=settings.service_rate or state.service.rate,
        concurrency=state.concurrency.entries if state.concurrency.several else None,
        startup=state.startup.seconds() if state.startup.curve.longest else None,
        limit=state.experiment.limit if state.experiment.confirmed else None,
        reserve=state.reserve,
        last_hour=state.account.last_hour,
        hours_by_queue=state.account.hours_by_queue,
        longest_job=state.jobs.longest,
    )
