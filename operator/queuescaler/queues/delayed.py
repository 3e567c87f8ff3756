"""Jobs that wait in a sorted set until they are due. It takes a worker to move them to their queue."""

from itertools import pairwise
from typing import Any, NamedTuple

from queuescaler.queues.redis.connections import Client
from queuescaler.queues.redis.errors import explained
from queuescaler.queues.redis.pipeline import send
from queuescaler.queues.redis.replies import expect, pair
from queuescaler.scaling.sample import Problem, UnmeasurableError, Upcoming

GRACE_SECONDS = 2.0  # for a running worker to move a job that has fallen due
_HORIZONS = (-GRACE_SECONDS, *(round(3 * 1.5**step) for step in range(17)))  # seconds from now, to over half an hour


class DelayedJobs(NamedTuple):
    overdue: int = 0  # these have arrived, and wait
    overdue_for: float | None = None
    upcoming: tuple[Upcoming, ...] = ()
    any_at_all: bool = False


async def read_delayed(client: Client, key: str, now: float, scores_per_second: float) -> DelayedJobs:
    """`now` is Unix time. Of the members, only the earliest crosses the network."""
    try:
        with explained("ZRANGE"):
            earliest: Any = await client.zrange(key, 0, 0, withscores=True)
    except UnmeasurableError as error:
        if "WRONGTYPE" in str(getattr(error, "original", "")):
            raise UnmeasurableError(Problem.WRONG_TYPE, f"The key {key!r} is not a sorted set.") from None
        raise
    if not earliest:
        return DelayedJobs()
    due_in = expect(pair(earliest[0])[1], float) / scores_per_second - now
    if any(abs((now + due_in) * factor - now) < now / 4 for factor in (1000, 1 / 1000)):
        message = f"The scores of {key!r} are times in another unit, a thousand times larger or smaller."
        raise UnmeasurableError(Problem.WRONG_TYPE, message)
    if not due_in <= _HORIZONS[-1]:
        return DelayedJobs(any_at_all=True)

    scores = ((now + horizon) * scores_per_second for horizon in _HORIZONS)
    replies = await send(client, [("ZCOUNT", key, "-inf", score) for score in scores])
    counts = [expect(reply, int) for reply in replies]
    upcoming = (
        Upcoming(max(0, start, due_in), later - sooner)
        for start, (sooner, later) in zip(_HORIZONS, pairwise(counts), strict=False)
        if later > sooner
    )
    return DelayedJobs(counts[0], min(-due_in, now) if counts[0] else None, tuple(upcoming), any_at_all=True)
