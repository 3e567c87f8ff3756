"""What a reading of RQ leaves out, in words."""

from collections.abc import Iterator

from queuescaler.queues.rq.snapshot import MAX_WORKERS, Snapshot
from queuescaler.scaling.sample import Effect, Remark

SUSPENDED = Remark("Suspended", "RQ is suspended, so no pod is added for its jobs. Run `rq resume`.")
TOO_MANY_WORKERS = Remark(
    "TooManyWorkers", f"Only {MAX_WORKERS} of RQ's workers are read, so its rates are too low.", Effect.HOLDS
)


def remarks_on(name: str, snapshot: Snapshot, *, stranded: bool) -> Iterator[Remark]:
    if snapshot.suspended:
        yield SUSPENDED
        return
    if stranded:
        message = (
            f"No scheduler moves the scheduled jobs of {name!r} to their queue, so no pod is added for them. "
            "Start the workers with --with-scheduler."
        )
        yield Remark("NoScheduler", message, Effect.KEEPS_ONE_POD)
    if snapshot.queues[name].abandoned:
        message = f"A dead worker left jobs of {name!r}. One pod stays, since it takes a worker to retry or fail them."
        yield Remark("AbandonedJobs", message, Effect.KEEPS_ONE_POD)
    if snapshot.too_many_workers:
        yield TOO_MANY_WORKERS
