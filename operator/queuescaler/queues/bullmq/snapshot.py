"""How many jobs one queue had in each state, at one instant."""

from typing import NamedTuple

from queuescaler.queues.bullmq.keys import Command, Keys, count, fields, ids, number
from queuescaler.queues.delayed import GRACE_SECONDS
from queuescaler.queues.redis.replies import optional

SCORES_PER_SECOND = 1000 * 4096  # in `delayed`, whose low 12 bits order the jobs of one millisecond
_COUNTS: tuple[Command, ...] = (
    ("GET", "id"),
    ("LLEN", "wait"),
    ("ZCARD", "prioritized"),
    ("LLEN", "active"),
    ("ZCARD", "delayed"),
)


class Snapshot(NamedTuple):
    now: float  # the server's clock, in seconds
    exists: bool
    added: int  # in all its life
    plain: int
    prioritized: int
    active: int
    delayed: int
    overdue: int  # of the delayed
    parked: int  # parents that wait for their children, and what BullMQ 5 sets aside in a pause
    next_plain: bytes | None
    oldest_active: list[bytes]
    paused: bool
    concurrency: float | None
    rate_limited: bool
    torn: bool  # a proxy let others in between its commands

    @property
    def waiting(self) -> int:
        """Those that a new worker could take."""
        return 0 if self.paused else self.plain + self.prioritized + self.overdue

    @property
    def gone(self) -> int:
        """Finished, for better or worse. Jobs that were removed, or refused as duplicates, look the same."""
        return self.added - self.plain - self.prioritized - self.active - self.delayed - self.parked


async def take(keys: Keys, most_active: int) -> Snapshot:
    snapshot = await _take_once(keys, most_active)
    return await _take_once(keys, most_active) if snapshot.torn else snapshot


async def _take_once(keys: Keys, most_active: int) -> Snapshot:
    now = await keys.time()
    others: tuple[Command, ...] = (
        # Counted here, with the rest, so that a job that a worker moves meanwhile is seen exactly once.
        ("ZCOUNT", "delayed", "-inf", (now - GRACE_SECONDS) * SCORES_PER_SECOND),
        ("LLEN", "paused"),
        ("ZCARD", "waiting-children"),
        ("LRANGE", "wait", -1, -1),
        ("LRANGE", "active", -most_active, -1),
        ("HMGET", "meta", "paused", "concurrency", "max"),
        ("EXISTS", "meta"),
        ("EXISTS", "limiter"),
    )
    replies = await keys.read((*_COUNTS, *others, *_COUNTS))
    first, middle, again = replies[: len(_COUNTS)], replies[len(_COUNTS) : -len(_COUNTS)], replies[-len(_COUNTS) :]
    overdue, set_aside, parents, next_plain, oldest_active, meta, has_meta, has_limiter = middle
    added = optional(first[0], bytes)
    if added is not None and not (added.isdigit() and len(added) < 20):
        raise keys.wrong_type("id")
    plain, prioritized, active, delayed = map(count, first[1:])
    paused, concurrency, max_rate = fields(meta, 3)
    return Snapshot(
        now=now,
        exists=bool(added or count(has_meta)),
        added=int(added or 0),
        plain=plain,
        prioritized=prioritized,
        active=active,
        delayed=delayed,
        overdue=count(overdue),
        parked=count(set_aside) + count(parents),
        next_plain=next(iter(ids(next_plain)), None),
        oldest_active=ids(oldest_active)[::-1][: min(active, most_active)],
        paused=paused is not None,
        concurrency=number(concurrency),
        rate_limited=bool(max_rate or count(has_limiter)),
        torn=first != again,
    )
