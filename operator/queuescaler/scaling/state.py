"""All that is remembered from one sample to the next, as one value."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from queuescaler.scaling.decision import Estimates, Pressure
from queuescaler.scaling.estimate.arrivals import Arrivals
from queuescaler.scaling.estimate.jobs import Jobs, Occupancy
from queuescaler.scaling.estimate.limit import Experiment
from queuescaler.scaling.estimate.losses import Losses
from queuescaler.scaling.estimate.queues import QueueEstimates
from queuescaler.scaling.estimate.service import Concurrency, ServiceRate
from queuescaler.scaling.estimate.startup import Startup
from queuescaler.scaling.estimate.work import Pauses, Settling, Silence
from queuescaler.scaling.report.account import Account, QueueAccount
from queuescaler.scaling.report.totals import Totals
from queuescaler.scaling.sample import Fleet, QueueKey, Reading
from queuescaler.scaling.settings import RETRY_SECONDS


class Measured(NamedTuple):
    """A sample in which the queue could be read."""

    time: float
    queue: Reading
    fleet: Fleet


class Need(NamedTuple):
    time: float
    replicas: int


class State(NamedTuple):
    # What was seen
    last: Measured | None = None
    occupancy: Occupancy = Occupancy()
    watched_since: float = 0.0  # with no gap or reset
    unmeasured_since: float | None = None
    last_work_at: float = 0.0
    outage: bool = False  # the workers say that nearly everything fails
    pod_names: tuple[tuple[str, str], ...] = ()  # as a consumer may spell each, for present and departed pods

    # What was learned
    arrivals: Arrivals = Arrivals()
    queues: Mapping[QueueKey, QueueEstimates] = {}
    startup: Startup = Startup()
    jobs: Jobs = Jobs()
    silence: Silence = Silence()
    settling: Settling = Settling()
    concurrency: Concurrency = Concurrency()
    service: ServiceRate = ServiceRate()
    pauses: Pauses = Pauses()
    experiment: Experiment = Experiment()
    losses: Losses = Losses()
    account: Account = Account()

    # What was decided
    fleet_identity: str = ""
    last_desired: int | None = None
    recent_needs: tuple[Need, ...] = ()  # each lower than the one before
    pressures: Mapping[QueueKey, Pressure] = {}

    @classmethod
    def starting_from(cls, known: Estimates, time: float) -> "State":
        """`known` holds the user's hints, or what the status says after a failover."""
        return cls(
            arrivals=Arrivals.guessed(known.arrival_rate),
            startup=Startup((known.startup,) if known.startup else ()),
            concurrency=Concurrency(known.concurrency or 1),
            service=ServiceRate.guessed(known.service_rate),
            experiment=Experiment(limit=known.limit, limit_until=time + RETRY_SECONDS, changed_at=time),
            account=Account(
                Totals(), known.last_hour, {key: QueueAccount(0, 0, hour) for key, hour in known.hours_by_queue.items()}
            ),
        )

    def interrupted(self) -> "State":
        """For when the next reading's totals may not continue the last one's, as from a new sampler."""
        last = self.last
        return self._replace(last=last and last._replace(queue=replace(last.queue, epoch=-1)))

    def for_other_queues(self) -> "State":
        return self._replace(
            last=None, arrivals=Arrivals(), queues={}, losses=Losses(), account=self.account.without_streams()
        )

    def for_fleet(self, identity: str) -> "State":
        """Decisions that were made for other pods, or that nothing followed, don't bind these."""
        if identity == self.fleet_identity:
            return self
        return self.interrupted()._replace(fleet_identity=identity, last_desired=None, recent_needs=())
