"""All that is remembered from one sample to the next, as one value, and the one pass that adds a sample to it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from queuescaler.scaling.decision import Estimates, Pressure
from queuescaler.scaling.estimate.arrivals import Arrivals, QueueEstimates, learn_each
from queuescaler.scaling.estimate.average import Average, Tally
from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.estimate.jobs import Jobs, Occupancy, abandoned_entries
from queuescaler.scaling.estimate.limit import Experiment, Quota
from queuescaler.scaling.estimate.reserve import Reserve
from queuescaler.scaling.estimate.service import SEVERAL, Concurrency, ServiceRate, Visibility
from queuescaler.scaling.estimate.startup import Startup
from queuescaler.scaling.estimate.work import GROWTH, Losses, Stall, Transient, Work
from queuescaler.scaling.report.account import Account, QueueAccount
from queuescaler.scaling.sample import OUTAGE_SUFFIX, Fleet, QueueKey, Reading
from queuescaler.scaling.settings import MIN_HISTORY_SECONDS, MIN_WINDOW_SECONDS, RETRY_SECONDS, Settings


class State(NamedTuple):
    # What was seen
    time: float = 0.0  # of the last sample in which the queue could be read
    queue: Reading | None = None  # its waiting messages are those that a new pod could take
    fleet: Fleet = Fleet(0, 0)
    occupancy: Occupancy = Occupancy()
    throughput: float = 0.0  # messages finished a second, since the sample before
    watched_since: float = 0.0  # with no gap or reset
    unmeasured_since: float | None = None
    reconnected_at: float = -math.inf  # by when workers have found Redis again
    last_work_at: float = 0.0
    last_wait_at: float = -math.inf
    outage: bool = False  # the workers say that nearly everything fails
    pod_names: tuple[tuple[str, str], ...] = ()  # as a consumer may spell each, for present and departed pods

    # What was learned
    arrivals: Arrivals = Arrivals()
    queues: Mapping[QueueKey, QueueEstimates] = {}
    startup: Startup = Startup()
    jobs: Jobs = Jobs()
    stall: Stall = Stall()
    transient: Transient = Transient()
    quota: Quota = Quota()
    visibility: Visibility = Visibility()
    concurrency: Concurrency = Concurrency()
    service: ServiceRate = ServiceRate()
    pace: Tally = Tally()  # what the pods have lately got through, while messages waited
    experiment: Experiment = Experiment()
    losses: Losses = Losses()
    account: Account = Account()
    reserve: Reserve = Reserve()

    # What was decided
    fleet_identity: str | None = None  # until the first sample
    last_desired: int = 0  # or, for a fleet that is new to us, its size
    recent_needs: tuple[tuple[float, int], ...] = ()  # when, and how many; each lower than the one before
    pressures: Mapping[QueueKey, Pressure] = {}

    @classmethod
    def starting_from(cls, known: Estimates, time: float) -> "State":
        """`known` holds the user's hints, or what the status says after a failover."""
        flow = Average() if known.arrival_rate is None else Average().add(Tally(known.arrival_rate, 1, 1))
        by_queue = {key: QueueAccount(0, 0, hour) for key, hour in known.hours_by_queue.items()}
        return cls(
            arrivals=Arrivals(flow=flow),
            startup=Startup.guessed(known.startup),
            jobs=Jobs(longest=known.longest_job),
            concurrency=Concurrency(known.concurrency or 1),
            service=ServiceRate.guessed(known.service_rate),
            experiment=Experiment(limit=known.limit, until=time + RETRY_SECONDS),  # on trial, until we have seen it
            reserve=known.reserve,
            account=Account(last_hour=known.last_hour, queues=by_queue),
        )

    def interrupted(self) -> "State":
        """For when the next reading's totals may not continue the last one's, as from a new sampler."""
        return self._replace(queue=self.queue and replace(self.queue, epoch=-1))

    def for_other_queues(self) -> "State":
        account = self.account.without_streams()
        return self._replace(queue=None, arrivals=Arrivals(), queues={}, losses=Losses(), account=account)


def learn(old: State, since_last: Interval, fleet: Fleet, settings: Settings) -> State:
    """Each estimator is fed once, after those that it depends on."""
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

    service, stretch = old.service, old.stall.work.then(work)
    # A limiter lets jobs through in lumps, which samples catch only by luck. They give a floor for μ at best.
    in_lumps = interval.after.claimed and not (interval.saturated or interval.after.slots)
    visible = visibility.holds(interval.after, concurrency, rate) and not in_lumps
    steady = time - old.stall.seconds >= transient.steady_from or (visible and jobs.holding_time < interval.seconds)
    misleading = (in_lumps and service.measured) or losses.suspected or old.stall.unusual or jobs.failing
    if credible := credible and work.paid.events and not misleading:
        # The fleet that is tried is as small as a mistake allows: the wait must be tolerable until pods are back.
        recovery = state.startup.seconds() + jobs.holding_time
        trial = max(1 / 2, recovery / (recovery + settings.tolerated_wait))
        exact = steady or (visible and (transient.drained_at >= transient.steady_from or not rate))
        service = service.learn(stretch, concurrency, trial, transient.full, exact, visible)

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
