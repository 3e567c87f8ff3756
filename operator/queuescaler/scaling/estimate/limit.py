"""Finds a limit downstream, and the size that suits it.

Growth under a backlog is an experiment. If it buys no throughput, the fleet steps back. That is an experiment too:
if fewer pods then do less, there was no limit, and jobs had only become slower.
"""

import math
from typing import NamedTuple

from queuescaler.scaling.decision import DownstreamLimit
from queuescaler.scaling.estimate.average import Tally
from queuescaler.scaling.estimate.throughput import CROWDED, SAME_SIZE, TRIAL_JOBS, ThroughputBySize, pods, throughput
from queuescaler.scaling.settings import MIN_WINDOW_SECONDS, RETRY_SECONDS

PATIENCE_SECONDS = 40.0  # for crowded pods to speed up, as they do if they only have to warm up


class Context(NamedTuple):
    time: float
    service: Tally  # what μ rests on. Crowding lowers it, and pauses don't
    job: float  # seconds
    dispersion: float
    arrival_rate: float
    pausing: bool  # the whole fleet keeps pausing as one


class Experiment(NamedTuple):
    sizes: ThroughputBySize = ThroughputBySize()
    limit: DownstreamLimit | None = None
    limit_until: float = math.inf
    changed_at: float = 0.0  # when the limit last set a new size
    rate_before_probe: float | None = None  # of a pod, if the size was raised only to see
    on_trial: bool = False  # the first step back has not confirmed the limit yet

    def at(self, time: float) -> "Experiment":
        return Experiment() if self.limit and time > self.limit_until else self

    def without_sizes(self) -> "Experiment":
        return self._replace(sizes=ThroughputBySize())

    def spoiled(self) -> "Experiment":
        """A step back that can't be judged is given up, since the same cause may have prompted it."""
        return Experiment() if self.on_trial else self.without_sizes()

    def learn(self, tally: Tally, context: Context) -> "Experiment":
        sizes = self.sizes
        if not sizes.uncrowded.seconds:
            sizes = ThroughputBySize.starting_with(context.service, 1 if context.pausing else pods(tally))
        sizes = sizes.add(tally, context.dispersion)
        if self.limit:
            return self._replace(sizes=sizes)._check(self.limit, context)
        if sizes.jobs_have_changed(context.service.rate, pods(tally)):
            return Experiment()
        return _step_back(sizes, context) or Experiment(sizes)

    def _check(self, limit: DownstreamLimit, context: Context) -> "Experiment":
        """Judges the size that the limit has set. The last trial's result is dropped with its verdict."""
        latest = self.sizes.latest
        trial_seconds = max(shortest_trial(context.job), TRIAL_JOBS * context.dispersion / limit.throughput)
        if latest.seconds < trial_seconds or not 1 / SAME_SIZE <= pods(latest) / limit.replicas <= SAME_SIZE:
            return self
        # With a limit, the throughput stays. With none, it falls as the pods did. The line is drawn half way.
        at_most = throughput(latest) * (1 + 0.5 / math.sqrt(latest.events + 1))
        if at_most < limit.throughput * max(CROWDED, 0.95 * math.sqrt(pods(latest) / limit.tried)):
            return Experiment()

        knee = _knee(max(throughput(latest), limit.throughput), limit.uncrowded_rate)
        if knee * SAME_SIZE < limit.replicas and not self.rate_before_probe:
            return self._resize(limit, knee, context.time)
        confirmed = self._replace(on_trial=False)
        if latest.seconds < 3 * trial_seconds:  # a finer step needs more evidence
            return confirmed
        return confirmed._adjust(limit, latest.rate, knee, context.time)

    def _adjust(self, limit: DownstreamLimit, rate: float, knee: int, time: float) -> "Experiment":
        more = max(limit.replicas + 1, round(SAME_SIZE * limit.replicas))
        if self.rate_before_probe:
            growth = max(SAME_SIZE, limit.replicas / (limit.replicas - 1))
            if rate * math.sqrt(growth) < self.rate_before_probe:
                return self._resize(limit, min(knee, limit.replicas - 1), time)
            return self._resize(limit._replace(uncrowded_rate=rate), more, time)  # jobs have become that slow
        if rate >= 0.98 * limit.uncrowded_rate:  # no crowding, so the limit is higher, or gone
            return self._resize(limit, more, time)
        if time - self.changed_at > RETRY_SECONDS:
            return self._resize(limit, more, time)._replace(rate_before_probe=rate)
        return self.without_sizes()._replace(limit_until=time + RETRY_SECONDS)

    def _resize(self, limit: DownstreamLimit, replicas: int, time: float) -> "Experiment":
        if replicas > limit.tried:
            return Experiment()
        return Experiment(limit=limit._replace(replicas=replicas), limit_until=time + RETRY_SECONDS, changed_at=time)


def shortest_trial(job: float) -> float:
    return max(MIN_WINDOW_SECONDS, 2 * job)


def patience(job: float) -> float:
    return PATIENCE_SECONDS + 2 * job


def _step_back(sizes: ThroughputBySize, context: Context) -> Experiment | None:
    latest, shortest = sizes.latest, shortest_trial(context.job)
    if latest.seconds < shortest and sizes.history.total.seconds < 6 * shortest:
        return None
    falling_behind = throughput(latest) < context.arrival_rate and not context.pausing
    if falling_behind and latest.seconds < 2 * shortest:  # a wrong step back would cost far more
        return None
    if pair := sizes.as_good_with_fewer(context.dispersion):
        smaller, tried = pair
    elif _is_worth_trying_fewer(sizes, context):
        smaller, tried = sizes.uncrowded, latest
    else:
        return None
    replicas = min(_knee(throughput(tried), smaller.rate), max(1, math.floor(pods(tried) / SAME_SIZE)))
    if round(pods(tried)) - replicas < 2:  # one pod that is warming up looks the same, and one pod is cheap
        return None
    limit = DownstreamLimit(replicas, round(pods(tried)), throughput(tried), max(smaller.rate, sizes.uncrowded.rate))
    lapses_at = context.time + 4 * patience(context.job)  # unless the step back confirms it
    return Experiment(limit=limit, limit_until=lapses_at, changed_at=context.time, on_trial=True)


def _is_worth_trying_fewer(sizes: ThroughputBySize, context: Context) -> bool:
    """With no smaller size to compare, one is tried, if pods stay crowded and the backlog can afford it."""
    latest = sizes.latest
    stays_crowded = latest.seconds > patience(context.job) and sizes.is_crowded(math.sqrt(context.dispersion))
    affordable = context.pausing or throughput(latest) > context.arrival_rate
    return stays_crowded and affordable and latest.events > 0 and not sizes.is_rising()


def _knee(most: float, uncrowded_rate: float) -> int:
    """The fewest pods that can do that much, and a little more: too few lose more throughput than too many."""
    return max(1, math.ceil(1.03 * most / uncrowded_rate))
