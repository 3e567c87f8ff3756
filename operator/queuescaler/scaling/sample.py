"""What the core is told: one look at the queue and at the pods that serve it."""

import math
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import NamedTuple

OUTAGE_SUFFIX = "#outage"  # ends the name of a consumer that has stopped taking work, since nearly all of it fails

QueueKey = tuple[str, str]  # a queue's name or pattern, and its group
ONLY_QUEUE: QueueKey = "", ""


class Problem(StrEnum):
    """Why a queue can't be measured."""

    REDIS_UNREACHABLE = "RedisUnreachable"
    AUTH_FAILED = "AuthFailed"
    SECRET_MISSING = "SecretMissing"
    STREAM_MISSING = "StreamMissing"
    GROUP_MISSING = "GroupMissing"
    WRONG_TYPE = "WrongType"
    UNSUPPORTED_SERVER = "UnsupportedServer"


class UnmeasurableError(Exception):
    """The message is shown to users, so it never quotes a credential or a server's reply."""

    def __init__(self, problem: Problem, message: str, entries: int = 0) -> None:
        super().__init__(message)
        self.problem, self.entries = problem, entries


@dataclass(frozen=True, slots=True)
class Unknown:
    """A queue that could not be measured. It is not an empty one."""

    problem: Problem
    message: str
    entries: int = 0  # the stream's length, if only its group is missing


class Held(NamedTuple):
    """Pending entries that one consumer was given `seconds` ago, however often it has renewed its lease since."""

    consumer: str
    seconds: float
    entries: int
    renewed: float | None = None  # seconds since the lease was last renewed, if it ever was

    @property
    def idle(self) -> float:
        """Seconds since the consumer last touched them. A restarted pod may renew entries older than itself."""
        return self.seconds if self.renewed is None else self.renewed


class Upcoming(NamedTuple):
    """Delayed jobs that are not due yet."""

    seconds: float  # until the first of them is
    messages: int


class Begun(NamedTuple):
    """Messages that were begun since the last reading, and the seconds that each had waited."""

    messages: int
    least: float
    most: float | None  # the same, if the wait is known; None if it may have been any longer


class Allowance(NamedTuple):
    """What a job library's own limit lets through, however many pods there are."""

    rate: float | None  # jobs a second
    concurrency: int | None
    reached: bool  # it is holding jobs back, or did in its last window


class Effect(StrEnum):
    """What a remark means for the count."""

    NONE = "None"
    HOLDS = "Holds"  # work may be unseen for a while, so no pod goes
    KEEPS_ONE_POD = "KeepsOnePod"  # there may be work that only a worker can see
    FAILS = "Fails"  # the reading is incomplete, and will stay so until someone acts


class Remark(NamedTuple):
    """What a reading leaves out or can't know. The condition Measuring shows it."""

    reason: str
    message: str
    effect: Effect = Effect.NONE


class Share(NamedTuple):
    """One queue's part in a reading. A pattern's reading has a share for each stream that it matched."""

    stream: str  # or a job library's queue, which has no group
    group: str
    reading: "Reading | None" = None
    problem: Problem | None = None  # why there is none


@dataclass(frozen=True, slots=True)
class Reading:
    waiting: int
    in_flight: int
    oldest_age: float | None  # None if nothing waits, or if ids are not times
    arrived: int  # running totals, comparable only within one epoch
    completed: int
    lost: int = 0
    epoch: int = 0
    held: tuple[Held, ...] = ()
    estimated: bool = False  # `waiting` could not be counted exactly
    overrun: bool = False  # a trim reached what was waiting at the last reading, so `completed` may hide a loss
    in_order: bool = True  # if not, some that wait have a priority that newer ones can overtake
    shares: tuple[Share, ...] = ()
    buffered: int = 0  # of `in_flight`, those that evidently wait in a worker's prefetch buffer
    buffered_age: float | None = None  # since the oldest of them arrived; None if there is none, or ids are not times
    upcoming: tuple[Upcoming, ...] = ()  # soonest first; a delayed job that is overdue counts as waiting
    remarks: tuple[Remark, ...] = ()
    begun: tuple[Begun, ...] | None = None  # from a reader that follows each; otherwise waits follow from the order
    failed: int = 0  # of `completed`, where the library shows it
    claimed: int = 0  # of `waiting`, those that a worker has taken, so that no new pod can
    slots: int = 0  # the most jobs that a worker has run at once, where all that are in flight are running
    deaf: int = 0  # live workers that have room, and have let messages wait
    allowance: Allowance | None = None
    blind: bool = False  # messages may be waiting unseen

    @property
    def longest_wait(self) -> float | None:
        """The age of the oldest message that nobody has begun, in the stream or in a worker's buffer."""
        return max((age for age in (self.oldest_age, self.buffered_age) if age is not None), default=None)

    def by_queue(self) -> dict[QueueKey, "Reading"]:
        if len(self.shares) <= 1:
            return {ONLY_QUEUE: self}
        return {(share.stream, share.group): share.reading for share in self.shares if share.reading}

    def held_longer_than(self, seconds: float) -> int:
        return sum(held.entries for held in self.held if held.seconds > seconds)


class Pod(NamedTuple):
    name: str
    ready: bool
    terminating: bool
    grace: float  # seconds from SIGTERM to SIGKILL
    alias: str = ""  # another name by which a consumer may refer to it
    overstay: float = 0  # seconds that it has run past its own grace period, on time that we gave it


class Removal(Enum):
    """Which pods go when the count is lowered."""

    IDLE_FIRST = auto()  # those that are not ready, and then those that we don't call busy
    LAST_FIRST = auto()
    UNKNOWN = auto()


@dataclass(frozen=True, slots=True)
class Fleet:
    replicas: int
    ready: int
    oldest_pod_age: float = math.inf  # if it is not known
    pods: tuple[Pod, ...] = ()  # if they have been listed
    removal: Removal = Removal.UNKNOWN
    identity: str = ""  # when it changes, past decisions no longer apply
    obstacle: str | None = None  # what keeps pods from working, in the orchestrator's words
    grace: float = math.inf  # of the pods that are not listed
    cannot_give_time: str | None = None  # why a pod that is removed can't have longer than that


@dataclass(frozen=True, slots=True)
class Sample:
    time: float
    queue: Reading | Unknown
    fleet: Fleet
    clock_offset: float = 0.0  # Unix time less `time`, for the minute of the hour
