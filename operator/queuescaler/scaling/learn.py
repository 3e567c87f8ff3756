"""Adds one sample to the state. Each estimator is fed after those that it depends on."""

import math

from queuescaler.scaling.estimate.average import Tally
from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.estimate.jobs import LONG, MAX_FIRST_JOB_SECONDS, MIN_LONG_SECONDS, Occupancy
from queuescaler.scaling.estimate.limit import Context
from queuescaler.scaling.estimate.outage import is_an_outage
from queuescaler.scaling.estimate.queues import QueueEstimates, learn_each
from queuescaler.scaling.estimate.service import SEVERAL, Concurrency
from queuescaler.scaling.estimate.work import Pauses, Silence, Work
from queuescaler.scaling.sample import ONLY_QUEUE
from queuescaler.scaling.settings import MIN_HISTORY_SECONDS, Settings
from queuescaler.scaling.state import Measured, State


def learn(state: State, now: Measured, settings: Settings) -> State:
    last, before = state.last, state.occupancy
    since_last = Interval(now.time, now.time - last.time, last.queue, now.queue) if last else None
    interval = since_last if since_last and since_last.is_comparable else None

    outage = is_an_outage(now.queue, now.fleet, interval, was_one=state.outage)
    if outage or state.outage:  # workers that have paused say nothing of what they can do
        interval = None
    if last and state.unmeasured_since is not None:
        state = state._replace(settling=state.settling.after_blind_spell(now.time, now.time - last.time))

    state = _learn_pods(_learn_queue(state, now, since_last, settings), now, interval)
    state = state._replace(last=now, unmeasured_since=None, outage=outage, experiment=state.experiment.at(now.time))
    if interval is None:
        return state._replace(watched_since=now.time, last_work_at=now.time, silence=Silence())
    if interval.arrivals or now.queue.waiting or now.queue.in_flight:
        state = state._replace(last_work_at=now.time)

    state, work = _learn_work(state, interval, before, settings)
    if not (interval.acknowledged if state.jobs.acknowledging else work.finished):
        return state._replace(silence=_silence_goes_on(state, interval, work, settings))
    return _learn_rates(state, interval, work, before, settings)


def _learn_queue(state: State, now: Measured, interval: Interval | None, settings: Settings) -> State:
    arrivals = state.arrivals.learn(interval, settings) if interval and interval.is_comparable else state.arrivals
    known = state.queues
    if len(now.queue.shares) <= 1:  # the only queue's arrivals are the total's
        known = {ONLY_QUEUE: known.get(ONLY_QUEUE, QueueEstimates())._replace(arrivals=arrivals)}
    return state._replace(arrivals=arrivals, queues=learn_each(known, now.time, now.queue, interval, settings))


def _learn_pods(state: State, now: Measured, interval: Interval | None) -> State:
    (time, queue, fleet), last = now, state.last or now
    jobs = state.jobs.learn(interval, last.fleet.ready, fleet.ready) if interval else state.jobs
    readers: tuple[int, float] = (0, math.inf)
    if interval:
        seen = jobs.occupancy(queue, fleet, fleet.ready, state.occupancy)
        least, most = state.concurrency.pods_reading(seen, backlogged=interval.backlogged)
        readers = (least if time >= state.settling.drained_at else 0, most)  # removed pods may hold some
    added = fleet.replicas - last.fleet.replicas
    startup = state.startup.learn(time, last.time if interval else time, added, fleet, readers)
    occupancy = jobs.occupancy(queue, fleet, fleet.replicas - len(startup.starts), state.occupancy)
    if time < state.settling.reconnected_at:  # what could not be acknowledged looks like a long job
        occupancy = occupancy.no_more_caught_than(state.occupancy)
    silence = state.silence if jobs.acknowledging == state.jobs.acknowledging else Silence()
    return state._replace(jobs=jobs, startup=startup, occupancy=occupancy, silence=silence)


def _learn_work(state: State, interval: Interval, before: Occupancy, settings: Settings) -> tuple[State, Work]:
    time, after, concurrency, job = interval.end, state.occupancy, state.concurrency, state.jobs.holding_time or 0
    age, visible = interval.after.oldest_age or 0, state.service.busy_time_is_visible(concurrency)
    # Messages also wait for pods that take small batches, but only until the next read.
    evidently_busy = age > settings.tolerated_wait or not after.in_progress or interval.read_partly_acknowledged
    full = interval.read_from_backlog or (interval.saturated and evidently_busy)
    settling = state.settling.follow_fleet(interval, before.working, after.working, job, visible=visible)
    settling = settling.follow_queue(interval, job if state.service.rate and not visible else 0, full=full)
    work = Work.of(interval, state.jobs.finished(interval), before, after, full=settling.is_full(time))

    if _starting_pods_are_at_work(state, time, work):
        settling = settling._replace(filled_at=max(settling.filled_at, time + interval.seconds))
    elif not state.jobs.acknowledging:
        concurrency = Concurrency(0, measured=True)
    elif work.pod_seconds and (work.finished or work.held_seconds) and time >= settling.drained_at:
        full = full or (interval.saturated and age > 2 * (job or MIN_LONG_SECONDS))  # they are too busy to read
        settled = time >= settling.filled_at and before.working == after.working
        concurrency = concurrency.learn(work.held_seconds / work.pod_seconds, full=full and settled)
    rate, trusted = state.service.rate, state.service.average.total.events > 5 * concurrency.slots
    losses = state.losses.learn(interval, rate * after.working if rate and trusted else None)
    service = state.service.glimpse(work)
    taken_one_by_one = all(held.entries <= 1 for held in interval.after.held)  # so they are not in a buffer
    if concurrency.several and state.service.busy_time_is_visible(state.concurrency) and taken_one_by_one:
        service = service.for_more_slots(concurrency.slots / state.concurrency.slots)
    return state._replace(settling=settling, concurrency=concurrency, service=service, losses=losses), work


def _starting_pods_are_at_work(state: State, time: float, work: Work) -> bool:
    """Far more is done than the known pods could do. It must not be put down to them."""
    if not state.service.rate or not state.startup.on_their_way(time):
        return False
    concurrency = state.concurrency
    held_too_many = concurrency.measured and work.held_seconds > 1.25 * concurrency.slots * work.pod_seconds
    possible = state.service.rate * (work.pod_seconds + state.silence.work.pod_seconds)
    return held_too_many or work.finished > SEVERAL * possible + concurrency.slots


def _silence_goes_on(state: State, interval: Interval, work: Work, settings: Settings) -> Silence:
    silence, working, rate = state.silence, state.occupancy.working, state.service.rate
    has_work = interval.saturated or (interval.after.in_flight and (work.held_seconds or silence.pods))
    if not (has_work and working):
        return Silence(stalls_recur=silence.stalls_recur)
    if job := max(state.jobs.holding_time or 0, state.concurrency.slots / rate if rate else 0):
        return silence.goes_on(work, working, max(LONG * job, MIN_LONG_SECONDS))
    first_job = max(MAX_FIRST_JOB_SECONDS, settings.drain_time)
    return silence.goes_on(work, working, first_job if interval.after.in_flight else MIN_HISTORY_SECONDS)


def _learn_rates(state: State, interval: Interval, work: Work, before: Occupancy, settings: Settings) -> State:
    """For an interval in which something finished, together with the silence before it."""
    silence, long_jobs = state.silence, 0
    if silence.stalled or silence.stalls_recur:
        long_after = max(MIN_LONG_SECONDS, min(silence.work.seconds, state.jobs.long_after))
        long_jobs = sum(entries for age, entries in interval.ended() if age > long_after)
    after, usable = silence.ends(work, only_long_jobs=interval.acknowledged <= long_jobs)
    state = state._replace(silence=after)
    if state.losses.suspected or not before.working:  # the first pod came at an unknown moment
        return state
    if usable:
        state = _learn_service_rate(state, interval.end, usable, settings)
    resumed = silence.stalled and 2 * long_jobs >= silence.pods
    return _learn_limit(state, interval.end, silence.work.then(work), stalled=silence.stalled, resumed=resumed)


def _learn_service_rate(state: State, time: float, work: Work, settings: Settings) -> State:
    service, concurrency, job = state.service, state.concurrency, state.jobs.holding_time or 0
    filling, draining = time < state.settling.filled_at, time < state.settling.drained_at
    if (filling and service.rate) or (draining and not service.busy_time_is_visible(concurrency)):
        return state
    # The fleet that is tried is as small as a mistake allows: the wait must be tolerable until the pods are back.
    recovery = state.startup.estimate().mean + job
    trial = max(0.5, recovery / (recovery + settings.tolerated_wait))
    service = service.measure(work, concurrency, job, _dispersion(state))
    return state._replace(service=service.raise_floor(work, concurrency, job, trial))


def _learn_limit(state: State, time: float, work: Work, *, stalled: bool, resumed: bool) -> State:
    pauses, experiment, occupancy, rate = state.pauses, state.experiment, state.occupancy, state.service.rate
    job, pausing = state.jobs.holding_time or 0, pauses.recur(time)
    if not work.saturated or not rate:
        return state._replace(pauses=Pauses(), experiment=experiment.without_sizes())
    done: Work | None = work
    if resumed or pausing:
        pauses, done = pauses.learn(time, work._replace(pod_seconds=work.seconds * occupancy.working), resumed=resumed)
        experiment = experiment if pausing else experiment.without_sizes()
    elif stalled:
        return state._replace(experiment=experiment.without_sizes())
    elif occupancy.caught > occupancy.working / 10:  # long jobs set the throughput, and not the size
        return state._replace(experiment=experiment.spoiled())
    else:
        settles_at_once = job <= work.seconds / 2 and state.service.busy_time_is_visible(state.concurrency)
        settled = settles_at_once or time >= max(state.settling.filled_at, state.settling.drained_at)
        done = work if work.full and settled else None
    if done and done.pod_seconds:
        events, flow = state.service.average.total.events, state.arrivals.flow.total
        arriving = flow.rate if flow.exposure else 0
        context = Context(time, Tally(events, events / rate), job, _dispersion(state), arriving, pausing)
        experiment = experiment.learn(done.tally, context)
    return state._replace(pauses=pauses, experiment=experiment)


def _dispersion(state: State) -> float:
    """Jobs finish in clumps if a pod holds many, or if a few are far longer than the rest."""
    jobs, slots = state.jobs, state.concurrency.slots
    jobs_in_a_long_one = jobs.long_after * (state.service.rate or 0) / slots if jobs.long_share else 0
    return max(math.sqrt(slots), 1 + jobs.long_share * jobs_in_a_long_one**2)
