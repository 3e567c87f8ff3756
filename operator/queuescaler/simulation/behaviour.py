"""Everything about the workers and their surroundings that can be varied. Times are in seconds."""

import math
from dataclasses import dataclass
from enum import StrEnum

from queuescaler.scaling.sample import Removal


class ConsumerNames(StrEnum):
    POD = "pod"  # the pod's name
    SLOT = "slot"  # the pod's name and the slot's number
    RANDOM = "random"  # one for each pod, which does not give the pod away
    SHARED = "shared"  # one for the whole fleet


@dataclass(slots=True, kw_only=True)
class Behaviour:
    """The defaults are a well-behaved worker that takes one message at a time."""

    # Starting and stopping
    startup: float = 15.0  # from a pod's being placed on a node until it is ready; math.inf is never
    startup_jitter: float = 0.2  # each start is longer or shorter by up to this share
    read_delay: float = 0.0  # from ready to the first read, as when there is no readiness probe
    ready_delay: float = 0.0  # by which readiness is reported late, as on a busy node; the pod reads meanwhile
    warm_up: float = 0.0  # from the first read until full speed
    cold_slowdown: float = 3.0  # how many times longer a job takes at the start of the warm-up
    node_startup: float = 0.0  # to add a node when all are full
    pods_per_node: int = 10
    broken_image: bool = False  # new pods don't begin to start until this is false again
    grace: float = 30.0  # from a pod's removal until it is killed
    removal: Removal = Removal.IDLE_FIRST

    # Reading
    reading: bool = True  # false: pods stay ready, but ask for nothing
    slots: int = 1  # jobs that a pod runs at once
    prefetch: float = 1  # COUNT. A pod reads again once it has begun all that it holds; math.inf is no COUNT
    batch: int = 1  # the most messages in one job
    pod_rate_limit: float = math.inf  # jobs that a pod begins in a second, as with Celery's rate_limit
    noack: bool = False
    consumer_names: ConsumerNames = ConsumerNames.POD
    renew_every: float | None = None  # a pod resets the idle time of what it holds, as XCLAIM does
    claim_after: float = 60.0  # idle time after which a live pod takes over a dead one's entry

    # Working
    job: float = 1.0  # for a message of size 1; math.inf hangs
    batch_overhead: float = 0.0  # for each job, however many messages it has
    hang_share: float = 0.0  # of jobs, which never end
    left_pending_share: float = 0.0  # of messages, which are handled but never acknowledged
    failure_share: float = 0.0  # of jobs, whose messages are acknowledged and come back as new entries
    failure_time: float = 0.05  # that a failing job takes
    retry_delay: float = 5.0

    # What every job calls, such as a database
    downstream_slots: float = math.inf  # callers that it serves at full speed; more have to share
    overload_loss: float = 0.1  # share of its throughput that is lost each time the callers double past that
    rate_limit: float = math.inf  # messages a second; a worker waits its turn
    minute_quota: float = math.inf  # messages in each clock minute; past it, a worker waits for the next
    downstream_hung: bool = False  # no job makes progress

    # The stream
    max_length: float = math.inf  # waiting entries, past which the oldest are dropped
    proves_losses: bool = True  # false: Redis counts what it dropped as read, as newer servers do

    def __post_init__(self) -> None:
        self.consumer_names = ConsumerNames(self.consumer_names)
        if isinstance(self.removal, str):  # as a scenario file spells it
            self.removal = Removal[self.removal.upper()]
        if min(self.slots, self.prefetch, self.batch, self.pods_per_node) < 1:
            raise ValueError("slots, prefetch, batch and pods_per_node must each be at least 1")
