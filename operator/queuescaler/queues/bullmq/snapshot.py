"""What one queue had in each state, at one instant."""

import re
from typing import NamedTuple

from queuescaler.queues.bullmq.events import COMMAND, EventLog, Events
from queuescaler.queues.bullmq.keys import Command, Keys, count, fields, ids, number
from queuescaler.queues.delayed import GRACE_SECONDS
from queuescaler.queues.redis.replies import expect, malformed, optional

SCORES_PER_SECOND = 1000 * 4096  # in `delayed`, whose low 12 bits order the jobs of one millisecond
_MARKER = re.compile(rb"0:\d+")  # which BullMQ 4 puts in `wait` to wake a worker
_COUNTS: tuple[Command, ...] = (
    ("GET", "id"),
    ("LLEN", "wait"),
    ("ZCARD", "prioritized"),
    ("LLEN", "active"),
    ("ZCARD", "delayed"),
)


class Kept(NamedTuple):
    """The set of completed jobs, or of failed ones."""

    size: int = 0
    newer: int = 0  # than the newest at the last reading
    newest: tuple[tuple[bytes, float], ...] = ()  # its id and score, if there is one


class Snapshot(NamedTuple):
    now: float  # the server's clock, in seconds
    exists: bool
    added: int  # in all its life, with the adds that were refused
    plain: int
    prioritized: int
    active: int
    delayed: int
    overdue: int  # of the delayed
    parked: int  # parents that wait for their children, and what is set aside in a pause
    next_in_line: list[bytes]  # the first few of `wait`, and then of `prioritized`
    last_in_line: list[bytes]  # of `wait`, if it has any
    next_delayed: dict[bytes, float]  # the first few, and when each is due
    oldest_active: list[bytes]
    completed: Kept
    failed: Kept
    paused: bool
    concurrency: int | None
    global_limit: tuple[float, float] | None  # jobs, and seconds
    limiter: tuple[float, float] | None  # the jobs begun in its window, and the seconds that this has left
    has_groups: bool  # BullMQ Pro's
    has_put_off: bool  # Bull's limiter moves jobs to `delayed`
    has_log: bool
    torn: bool  # a proxy let others in between its commands
    events: Events

    @property
    def waiting(self) -> int:
        """Those that a new worker could take."""
        return 0 if self.paused else self.plain + self.prioritized + self.overdue

    @property
    def gone(self) -> int:
        """Finished, for better or worse. Jobs that were removed, or refused as duplicates, look the same."""
        return self.added - self.plain - self.prioritized - self.active - self.delayed - self.parked


async def take(keys: Keys, most: int, log: EventLog, last: Snapshot | None) -> Snapshot:
    """`most` is the number of ids to read from each state."""
    snapshot, newest_event = await _take_once(keys, most, log, last)
    if snapshot.torn:
        snapshot, newest_event = await _take_once(keys, most, log, last)
    return snapshot._replace(events=await log.read(keys, newest_event, _cursor(last)))


def _cursor(last: Snapshot | None) -> bytes | None:
    """What was logged before a reading that left the log alone has been counted without it."""
    return (last.events.cursor or b"%d-0" % (1000 * last.now)) if last and last.has_log else None


async def _take_once(keys: Keys, most: int, log: EventLog, last: Snapshot | None) -> tuple[Snapshot, object]:
    now = await keys.time()
    others: dict[str, Command] = {
        # Counted here, with the rest, so that a job that a worker moves meanwhile is seen exactly once.
        "overdue": ("ZCOUNT", "delayed", "-inf", (now - GRACE_SECONDS) * SCORES_PER_SECOND),
        "set aside": ("LLEN", "paused"),
        "parents": ("ZCARD", "waiting-children"),
        "plain": ("LRANGE", "wait", -most, -1),
        "last": ("LRANGE", "wait", 0, 0),
        "prioritized": ("ZRANGE", "prioritized", 0, most - 1),
        "delayed": ("ZRANGE", "delayed", 0, most - 1, "WITHSCORES"),
        "active": ("LRANGE", "active", -most, -1),
        "meta": ("HMGET", "meta", "paused", "concurrency", "max", "duration"),
        "limiter": ("GET", "limiter"),
        "limiter ms": ("PTTL", "limiter"),
    }
    groups = "groups", "groups:limit", "groups:max"
    others |= {f"has {key}": ("EXISTS", key) for key in ("meta", "meta-paused", "events", "limiter:index", *groups)}
    for key, kept in (("completed", last and last.completed), ("failed", last and last.failed)):
        others[f"{key} size"] = "ZCARD", key
        others[f"{key} newer"] = "ZCOUNT", key, f"({kept.newest[0][1]}" if kept and kept.newest else "-inf", "+inf"
        others[f"{key} newest"] = "ZRANGE", key, -1, -1, "WITHSCORES"
    if newest_event := log.newest(now, _cursor(last)):
        others["event"] = newest_event
    replies = await keys.read((*_COUNTS, *others.values(), *_COUNTS), dispensable=COMMAND)
    first, again = replies[: len(_COUNTS)], replies[-len(_COUNTS) :]
    found = dict(zip(others, replies[len(_COUNTS) :], strict=False))

    added = optional(first[0], bytes)
    if added is not None and not (added.isdigit() and len(added) < 20):
        raise keys.wrong_type("id")
    plain, prioritized, active, delayed = map(count, first[1:])
    in_line, last_in_line, running = (ids(found[key])[::-1] for key in ("plain", "last", "active"))
    plain = max(0, plain - len({*filter(_MARKER.fullmatch, in_line + last_in_line)}))
    active = max(0, active - len(running) + len(_jobs(running)))
    paused, *limits = fields(found["meta"], 4)
    concurrency, max_jobs, duration = map(number, limits)
    begun, limiter_ms = number(optional(found["limiter"], bytes)), expect(found["limiter ms"], int)
    completed, failed = (
        Kept(count(found[f"{key} size"]), count(found[f"{key} newer"]), scored(found[f"{key} newest"]))
        for key in ("completed", "failed")
    )
    snapshot = Snapshot(
        now=now,
        exists=bool(added or count(found["has meta"])),
        added=int(added or 0),
        plain=plain,
        prioritized=prioritized,
        active=active,
        delayed=delayed,
        overdue=count(found["overdue"]),
        parked=count(found["set aside"]) + count(found["parents"]),
        next_in_line=_jobs(in_line) + ids(found["prioritized"]),
        last_in_line=_jobs(last_in_line),
        next_delayed={job: score / SCORES_PER_SECOND for job, score in scored(found["delayed"])},
        oldest_active=_jobs(running)[: min(active, most)],
        completed=completed,
        failed=failed,
        paused=paused is not None or bool(count(found["has meta-paused"])),
        concurrency=None if concurrency is None else int(concurrency),
        global_limit=(max_jobs, duration / 1000) if max_jobs and duration else None,
        limiter=(begun, limiter_ms / 1000) if begun and 0 < limiter_ms < 2**63 else None,
        has_groups=any(count(found[f"has {key}"]) for key in groups),
        has_put_off=bool(count(found["has limiter:index"])),
        has_log=bool(count(found["has events"])),
        torn=first != again,
        events=Events(),
    )
    return snapshot, found.get("event")


def scored(reply: object) -> tuple[tuple[bytes, float], ...]:
    flat = ids(reply)
    if len(flat) % 2:
        raise malformed()
    return tuple((job, number(score) or 0) for job, score in zip(flat[::2], flat[1::2], strict=True))


def _jobs(members: list[bytes]) -> list[bytes]:
    return [member for member in members if not _MARKER.fullmatch(member)]
