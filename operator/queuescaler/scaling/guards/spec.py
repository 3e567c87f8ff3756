"""The third tier: the counts that the user has set, which outrank all else."""

from queuescaler.resource.durations import show
from queuescaler.scaling.decision import Cap, Choice, Floor, Reason, resolve
from queuescaler.scaling.sample import Problem, Reading, Sample
from queuescaler.scaling.settings import MIN_HISTORY_SECONDS, Settings


def within_spec(choice: Choice, sample: Sample, unmeasured_for: float, settings: Settings) -> Choice:
    if settings.paused_at is not None:
        return Choice(settings.paused_at, Reason.PAUSED, f"Paused at {settings.paused_at}.")
    step, fleet = settings.max_step, sample.fleet
    most = max(fleet.replicas, fleet.ready + step) if step else settings.max_replicas
    at_once = Cap(most, Reason.MAX_STEP, f"scaleUp.maxStep lets {step} start at once")
    choice = resolve(
        choice,
        at_once if most < settings.max_replicas else None,
        Floor(settings.min_replicas, Reason.AT_MIN_REPLICAS, "minReplicas is higher"),
        Floor(settings.scheduled, Reason.SCHEDULED, "A schedule sets the floor") if settings.scheduled else None,
        _fallback(sample, unmeasured_for, settings.fallback_replicas),
    )
    return resolve(choice, Cap(settings.max_replicas, Reason.AT_MAX_REPLICAS, "maxReplicas is lower"))


def _fallback(sample: Sample, unmeasured_for: float, replicas: int) -> Floor | None:
    """Workers often create the group, and may reach a Redis that we can't."""
    if isinstance(queue := sample.queue, Reading):
        missing = any(share.problem is Problem.GROUP_MISSING for share in queue.shares)
        return Floor(replicas * missing, Reason.FALLBACK, "A stream has no group yet, and fallbackReplicas applies")
    if unmeasured_for >= MIN_HISTORY_SECONDS and replicas:
        return Floor(replicas, Reason.FALLBACK, f"After {show(MIN_HISTORY_SECONDS)}, fallbackReplicas applies")
    return Floor(1, Reason.AWAKE, "The stream has entries, and no group yet") if queue.entries else None
