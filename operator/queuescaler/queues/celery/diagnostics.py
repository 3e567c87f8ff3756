"""What a reading of Celery can't know, and what that means for the count."""

from collections.abc import Iterator

from queuescaler.queues.celery.heartbeats import Heartbeats
from queuescaler.queues.celery.tasks import Tasks
from queuescaler.scaling.decision import several
from queuescaler.scaling.sample import Effect, Remark

STUCK_AFTER = 10.0  # seconds in a buffer

UNANSWERED, REFUSED, UNHEARD = (
    Remark("NoHeartbeats", f"{cause} Waits are unknown, and rates are what the keys show.", Effect.KEEPS_ONE_POD)
    for cause in (
        "SUBSCRIBE to Celery's heartbeats gets no answer.",
        "Redis does not let this user SUBSCRIBE to Celery's heartbeats.",
        "Tasks are taken, and no worker is heard: remove --without-heartbeat, or set celery.workerNames.",
    )
)
LISTENING = Remark("Listening", "Running tasks are unknown until each worker has sent a heartbeat.", Effect.HOLDS)
NEVER_HEARD = Remark("NoWorkerHeard", "No worker has been heard yet. Any may be busy, so none goes.", Effect.HOLDS)
SILENT = Remark("WorkerSilent", "A worker is silent. It was killed, or a task blocks it, so no pod goes.", Effect.HOLDS)
NO_SIGN = Remark("NoSignOfCelery", "This database has none of Celery's keys. Check it, and celery.globalKeyPrefix.")
TOO_MANY = Remark("TasksUnseen", "Workers hold more tasks than are read, so waits are unknown.", Effect.KEEPS_ONE_POD)
_PREFETCH_LESS = "Use --disable-prefetch, or worker_prefetch_multiplier = 1 with task_acks_late."


def on_workers(tasks: Tasks, workers: Heartbeats, deaf: int) -> Iterator[Remark]:
    if deaf:
        yield Remark("WorkersDeaf", f"Tasks have waited beside {several(deaf, 'idle worker')}, which is no capacity.")
    stuck = [task for task in tasks.due if tasks.time - max(task.taken, task.arrival.arrived) > STUCK_AFTER]
    waiting, lost = sum(not task.began for task in stuck), sum(task.taken <= workers.lost_at for task in stuck)
    if waiting and any(each.busy_slots >= max(1, workers.slots) for each in workers.live):
        yield Remark("TasksPrefetched", f"Busy workers have prefetched {several(waiting, 'task')}. {_PREFETCH_LESS}")
    elif (lost if workers.live else len(stuck)) > (0 if waiting else workers.active):
        message = "A worker that was killed or is stopping holds tasks. Another restores them after visibility_timeout."
        yield Remark("TasksStranded", message, Effect.KEEPS_ONE_POD)
    elif waiting:
        yield Remark("TasksHeldBack", f"Workers with room hold {several(waiting, 'task')} back, as rate_limit does.")
