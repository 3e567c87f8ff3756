"""Adds one sample to the state, in one pass. Each estimator is fed once, after those that it depends on."""

from queuescaler.scaling.estimate.arrivals import learn_each
from queuescaler.scaling.estimate.average import Tally
from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.estimate.jobs import abandoned_entries
from queuescaler.scaling.estimate.service import SEVERAL, Concurrency
from queuescaler.scaling.estimate.work import GROWTH, Stall, Work
from queuescaler.scaling.sample import OUTAGE_SUFFIX, Fleet, Reading
from queuescaler.scaling.settings import MIN_HISTORY_SECONDS, MIN_WINDOW_SECONDS, Settings
from queuescaler.scaling.state import State


def learn(old: State, since_last: Interval, fleet: Fleet, settings: Settings) -> State:
    time, queue = since_last.end, since_last.after
    interval = since_last if since_last.is_comparable else None
    arrivals = old.arrivals.learn(interval, settings.drain_time) if interval else old.arrivals
    queues = learn_each(old.queues, since_last, arrivals, settings, fleet.ready)

    outage, reconnected_at = _is_an_outage(queue, fleet, interval, was_one=old.outage), old.reconnected_at
    if old.unmeasured_since is not None:  # with backoff, workers can take as long to find Redis as it was away
        reconnected_at = time + min(since_last.seconds, MIN_HISTORY_SECONDS)
    if outage or old.outage or time < reconnected_at:  # such workers say nothing of what they can do
        interval = None

    jobs = old.jobs.learn(interval, old.fleet.ready, fleet.ready) if interval else old.jobs
    added, reading = fleet.replicas - old.fleet.replicas, None
    if interval and (added or old.startup.starts) and (interval.backlogged or (queue.oldest_age or 0) > 1):
        if_all_read = jobs.occupancy(queue, fleet, fleet.ready, old.occupancy, judge=True)
        reading = old.concurrency.most_pods_reading(if_all_read)
    startup = old.startup.learn(time, old.time if interval else time, added, fleet, reading)
    occupancy = jobs.occupancy(queue, fleet, fleet.replicas - len(startup.starts), old.occupancy, judge=bool(interval))

    state = old._replace(time=time, queue=queue, fleet=fleet, occupancy=occupancy, unmeasured_since=None, outage=outage)
    state = state._replace(reconnected_at=reconnected_at, arrivals=arrivals, queues=queues, jobs=jobs, startup=startup)
    if interval is None:
        return state._replace(watched_since=time, last_work_at=time, stall=Stall(), pace=Tally(), throughput=0)
    if interval.arrivals or queue.waiting or queue.claimed or queue.in_flight:
        short = queue.waiting or (queue.claimed and queue.in_flight >= queue.slots * fleet.ready)
        state = state._replace(last_work_at=time, last_wait_at=time if short else old.last_wait_at)
    return _learn_rates(old, state, interval, settings)


def _learn_rates(old: State, state: State, interval: Interval, settings: Settings) -> State:
    time, before, after, jobs, rate = interval.end, old.occupancy, state.occupancy, state.jobs, old.service.rate
    work = Work.of(interval, jobs, before, after)
    transient = old.transient.learn(interval, before.working, after, jobs, settings.tolerated_wait)
    stall = old.stall.learn(interval, work, after, jobs.longest_stall(old.concurrency.slots, rate, interval.after))
    pace = old.pace.faded(seconds=max(MIN_WINDOW_SECONDS, jobs.holding_time)) if work.paid.events else old.pace
    resumed = old.stall.unusual and work.paid.events  # the pace of an outage that is over says nothing
    pace = pace.plus(work.paid) if interval.saturated and not resumed else Tally()
    losses = old.losses.learn(interval, rate * after.working if rate and old.service.measured else None)
    visibility = old.visibility.learn(interval)
    # With no pod at work before, the first came at an unknown moment.
    credible = before.working and work.done.exposure and not _starting_pods_are_at_work(state, work)

    concurrency = old.concurrency if jobs.acknowledging else Concurrency(0, measured=True)
    if jobs.acknowledging and credible and (work.done.events or work.held) and time >= transient.drained_at:
        settled = transient.full and before.working == after.working
        concurrency = concurrency.learn(work.held / work.done.pods, full=settled)
    concurrency = max(concurrency, concurrency._replace(entries=interval.after.slots))

    service, stretch, visible = (
        old.service,
        old.stall.work.then(work),
        visibility.holds(interval.after, concurrency, rate),
    )
    steady = time - old.stall.seconds >= transient.steady_from or (visible and jobs.holding_time < interval.seconds)
    # A limiter lets jobs through in lumps, which samples catch only by luck.
    in_lumps = interval.after.claimed and not (interval.saturated or interval.after.slots) and service.measured
    if (
        credible := credible
        and work.paid.events
        and not (in_lumps or losses.suspected or old.stall.unusual or jobs.failing)
    ):
        # The fleet that is tried is as small as a mistake allows: the wait must be tolerable until pods are back.
        recovery = state.startup.seconds() + jobs.holding_time
        trial = max(1 / 2, recovery / (recovery + settings.tolerated_wait))
        exact = steady or (visible and (transient.drained_at >= transient.steady_from or not rate))
        service = service.learn(stretch._replace(full=transient.full, steady=exact), concurrency, trial, visible)

    quota, cycle = old.quota.learn(time, work.paid, resumed=old.stall.ends_as_one(interval))
    experiment = old.experiment.at(time, backlog=interval.saturated)
    telling = credible and transient.full and steady and not after.caught and time >= quota.pausing_until
    if service.rate and interval.saturated and (cycle or telling):
        arriving = state.arrivals.rate(time, settings.drain_time)
        experiment = experiment.learn(time, stretch, service.average.total, arriving, cycle)

    state = state._replace(transient=transient, stall=stall, pace=pace, losses=losses, visibility=visibility)
    state = state._replace(concurrency=concurrency, service=service, quota=quota, experiment=experiment)
    return state._replace(throughput=work.paid.throughput)


def _is_an_outage(queue: Reading, fleet: Fleet, interval: Interval | None, *, was_one: bool) -> bool:
    """Workers say so in their consumer's name. While any pod finishes something, more pods may well help."""
    reports = [held.consumer.endswith(OUTAGE_SUFFIX) for held in queue.held if held.consumer]
    if not any(reports) or not fleet.ready or abandoned_entries(queue, fleet) >= queue.in_flight:
        return False
    # A pod that starts meanwhile takes a few messages to find out.
    return not (interval and interval.acknowledged) and (was_one or all(reports))


def _starting_pods_are_at_work(state: State, work: Work) -> bool:
    """On a busy node, pods read long before they are ready. What they do must not be put down to the others."""
    if not state.service.rate or not state.startup.starts or state.startup.stuck(state.last_work_at):
        return False
    slots, possible = state.concurrency.slots, state.service.rate * work.done.exposure
    held_too_many = state.concurrency.measured and work.held > GROWTH * slots * work.done.pods
    return held_too_many or work.done.events > SEVERAL * possible + slots
