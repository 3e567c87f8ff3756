"""Finds a limit downstream, and the size that suits it.

Pods that slow down as the fleet grows raise a suspicion, and no more: jobs may have become slower, or new pods may be
cold. So more pods are tried. If they buy nothing, the fleet steps back, and that is a trial too: the limit is confirmed
only if fewer pods do as much.
"""

import math
from typing import NamedTuple

from queuescaler.scaling.decision import DownstreamLimit
from queuescaler.scaling.estimate.average import Tally
from queuescaler.scaling.estimate.service import MIN_JOBS
from queuescaler.scaling.estimate.work import Work
from queuescaler.scaling.settings import MIN_WINDOW_SECONDS, RETRY_SECONDS

SAME_SIZE = 1.1  # fleets within this factor count as one size
TRIAL_SIZE = 1.5  # the gain from a smaller step would be lost in the noise
CROWDED = 0.85  # pods that do less than this share of their former rate
WORTHWHILE = 0.33  # of a pod's rate: even a pod that is still warming up adds that much
TRIAL_JOBS = 100
PATIENCE, LAPSE = 5, 10  # trials' lengths: until fewer pods are tried anyway, and until a trial is given up
MAX_CYCLE_SECONDS = 120.0  # pauses that are further apart are separate outages


class Quota(NamedTuple):
    """A fleet that keeps pausing as one, as under a quota for each minute, is judged on whole cycles."""

    pausing_until: float = -math.inf
    cycle: Tally = Tally()  # since it last resumed

    def learn(self, time: float, done: Tally, *, resumed: bool) -> tuple["Quota", Tally | None]:
        """Also returns a cycle that has ended. A single pause is an outage, and says nothing."""
        cycle = self.cycle.plus(done) if time < self.pausing_until else None
        if resumed:
            return Quota(time + MAX_CYCLE_SECONDS), cycle
        return Quota(self.pausing_until, cycle) if cycle else self, None


class Experiment(NamedTuple):
    """Each tally is what full pods did at one size, under the present backlog."""

    uncrowded: Tally = Tally()
    suspected: Tally | None = None  # the size at which pods were slower than that
    latest: Tally = Tally()
    limit: DownstreamLimit | None = None
    confirmed: bool = False
    until: float = math.inf  # when a trial that could not be judged is given up, or a limit is tried again

    def at(self, time: float, *, backlog: bool) -> "Experiment":
        if time > self.until:
            return self._try_more(self.limit, time) if self.limit and self.confirmed and backlog else Experiment()
        return self if backlog or self.limit else Experiment()

    def learn(self, time: float, work: Work, known: Tally, arrival_rate: float, cycle: Tally | None) -> "Experiment":
        """`known` is what μ rests on. Crowding lowers it, and pauses don't."""
        done, uncrowded, suspected, limit = cycle or work.done, self.uncrowded, self.suspected, self.limit
        latest = self.latest.plus(done) if self.latest.seconds and _same_size(done.pods, self.latest.pods) else done
        learned, trial = self._replace(latest=latest), max(MIN_WINDOW_SECONDS, 2 * work.job)
        trials, until = latest.seconds / trial, time + (RETRY_SECONDS if cycle else LAPSE * trial)
        if limit and not (cycle and known.rate > TRIAL_SIZE * limit.uncrowded_rate):  # a far higher μ sizes it anew
            enough = trials >= 1 and limit.throughput * latest.seconds >= TRIAL_JOBS
            return learned._judge(limit, time) if enough and _same_size(latest.pods, limit.replicas) else learned
        if cycle:  # pods that pause are not warming up, so even the present size is worth holding
            return learned._step_back(max(each.rate for each in (known, uncrowded) if each.exposure), until, least=0)
        if suspected and suspected.events >= MIN_JOBS and latest.pods > SAME_SIZE * suspected.pods:
            worthwhile = suspected.throughput * (1 + WORTHWHILE * (latest.pods / suspected.pods - 1))
            if trials >= 1 and latest.throughput * _noise(latest, suspected) < worthwhile:
                return learned._step_back(uncrowded.rate, until)
            return Experiment() if latest.throughput > worthwhile * _noise(latest, suspected) else learned
        if not uncrowded.seconds or (latest.pods < SAME_SIZE * uncrowded.pods and not suspected):
            known, size = known.faded(TRIAL_JOBS), min(each.pods for each in (latest, uncrowded) if each.seconds)
            return learned._replace(uncrowded=known._replace(seconds=known.exposure / size))
        if latest.throughput * latest.pods < CROWDED * uncrowded.throughput * uncrowded.pods:
            return Experiment() if trials >= 1 else learned  # the throughput fell by more than growth can explain
        if latest.rate * _noise(latest, uncrowded) >= CROWDED * uncrowded.rate:
            return Experiment() if trials >= PATIENCE and not suspected else learned
        if trials >= PATIENCE and latest.events >= TRIAL_JOBS and latest.throughput > arrival_rate:
            return learned._step_back(uncrowded.rate, until)  # no more pods were needed, or allowed
        return learned._replace(suspected=latest, until=until)

    def _step_back(self, uncrowded_rate: float, until: float, least: int = 2) -> "Experiment":
        tried, most = round(self.latest.pods), self.latest.throughput
        knee = math.ceil(math.sqrt(SAME_SIZE) * most / uncrowded_rate)  # too few lose more throughput than too many
        if not 0 < knee <= tried - least:  # one pod that is warming up looks the same, and one pod is cheap
            return Experiment()
        return Experiment(limit=DownstreamLimit(knee, tried, most, uncrowded_rate), until=until)

    def _judge(self, limit: DownstreamLimit, time: float) -> "Experiment":
        """With a limit, the throughput stays. With none, it falls as the pods did."""
        if self.latest.throughput < limit.throughput * max(CROWDED, math.sqrt(limit.replicas / limit.tried)):
            return Experiment()
        if self.latest.rate > limit.uncrowded_rate:  # it is higher, or gone
            return self._try_more(limit, time)
        return self if self.confirmed else self._replace(confirmed=True, until=time + RETRY_SECONDS)

    def _try_more(self, limit: DownstreamLimit, time: float) -> "Experiment":
        seconds = TRIAL_JOBS / limit.uncrowded_rate
        return Experiment(Tally(TRIAL_JOBS, seconds, seconds), self.latest, until=time + RETRY_SECONDS)


def _same_size(pods: float, other: float) -> bool:
    return other / SAME_SIZE <= pods <= other * SAME_SIZE


def _noise(*tallies: Tally) -> float:
    """The factor by which two rates differ by chance: one standard deviation."""
    return 1 + math.sqrt(sum(1 / (each.events + 1) for each in tallies))
