"""The counts that the user has set, which outrank all else."""

from collections.abc import Iterator

from queuescaler.resource.durations import show
from queuescaler.scaling.bounds import Bound, Cap, Choice, Floor, resolve
from queuescaler.scaling.decision import Reason
from queuescaler.scaling.sample import Problem, Reading, Unknown
from queuescaler.scaling.settings import MIN_HISTORY_SECONDS, Settings


def fallback_while_unmeasured(queue: Unknown, seconds: float, settings: Settings) -> Floor | None:
    """Workers often create the group, and may reach a Redis that we can't."""
    if seconds >= MIN_HISTORY_SECONDS and settings.fallback_replicas:
        because = f"After {show(MIN_HISTORY_SECONDS)}, fallbackReplicas applies"
        return Floor(settings.fallback_replicas, Reason.FALLBACK, because)
    return Floor(1, Reason.AWAKE, "The stream has entries, and no group yet") if queue.entries else None


def fallback_for_a_missing_group(queue: Reading, settings: Settings) -> Floor | None:
    """One stream of several has no group yet, so what waits in it is unknown."""
    if all(share.problem is not Problem.GROUP_MISSING for share in queue.shares):
        return None
    return Floor(settings.fallback_replicas, Reason.FALLBACK, "A stream has no group yet, and fallbackReplicas applies")


def within_spec(choice: Choice, settings: Settings) -> Choice:
    if settings.paused_at is not None:
        return Choice(settings.paused_at, Reason.PAUSED, f"Paused at {settings.paused_at}.")
    return resolve(choice, _replica_bounds(settings))


def _replica_bounds(settings: Settings) -> Iterator[Bound]:
    yield Floor(settings.min_replicas, Reason.AT_MIN_REPLICAS, "minReplicas is higher")
    if settings.scheduled:
        yield Floor(settings.scheduled, Reason.SCHEDULED, "A schedule sets the floor", names_the_reason=True)
    yield Cap(settings.max_replicas, Reason.AT_MAX_REPLICAS, "maxReplicas is lower")
