"""All that is remembered from one sample to the next, as one value."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from queuescaler.scaling.decision import Estimates, Pressure
from queuescaler.scaling.estimate.arrivals import Arrivals, QueueEstimates
from queuescaler.scaling.estimate.average import Average, Tally
from queuescaler.scaling.estimate.jobs import Jobs, Occupancy
from queuescaler.scaling.estimate.limit import Experiment, Quota
from queuescaler.scaling.estimate.reserve import Reserve
from queuescaler.scaling.estimate.service import Concurrency, ServiceRate, Visibility
from queuescaler.scaling.estimate.startup import Startup
from queuescaler.scaling.estimate.work import Losses, Stall, Transient
from queuescaler.scaling.report.account import Account, QueueAccount
from queuescaler.scaling.sample import Fleet, QueueKey, Reading
from queuescaler.scaling.settings import RETRY_SECONDS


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
    fleet_identity: str | None = None
    last_desired: int = 0  # for new pods, as many as there are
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

    def for_fleet(self, fleet: Fleet) -> "State":
        """Decisions that were made for other pods, or that nothing followed, don't bind these."""
        if fleet.identity == self.fleet_identity:
            return self
        return self.interrupted()._replace(fleet_identity=fleet.identity, last_desired=fleet.replicas, recent_needs=())
