"""What a reading of Celery can't know, and what that means for the count."""

from queuescaler.queues.celery.unacked import WINDOW
from queuescaler.scaling.decision import several
from queuescaler.scaling.sample import Effect, Remark

_BLIND = "Running tasks are unknown, and rates are only what the backlog shows. One pod stays."

LISTENING = Remark("Listening", "Running tasks are unknown until each worker has sent a heartbeat.", Effect.HOLDS)
UNANSWERED = Remark("NoHeartbeats", f"SUBSCRIBE to Celery's heartbeats gets no answer. {_BLIND}", Effect.KEEPS_ONE_POD)
REFUSED = Remark(
    "NoHeartbeats", f"Redis does not let this user SUBSCRIBE to Celery's heartbeats. {_BLIND}", Effect.KEEPS_ONE_POD
)
UNHEARD = Remark(
    "NoHeartbeats",
    "Tasks are taken, but no worker of ours sends heartbeats: "
    f"remove --without-heartbeat, or set celery.workerNames. {_BLIND}",
    Effect.KEEPS_ONE_POD,
)
NEVER_HEARD = Remark(
    "NoWorkerHeard", "No worker has sent a heartbeat yet. Any that run may be busy, so none is removed.", Effect.HOLDS
)
NO_SIGN = Remark(
    "NoSignOfCelery",
    "This database has none of Celery's keys. If Celery has run, check the database, the queue's name and "
    "celery.globalKeyPrefix.",
)
TOO_MANY = Remark(
    "TasksUnseen",
    f"Workers hold over {WINDOW} tasks, and only the newest are read. One pod stays, in case others fall due.",
    Effect.KEEPS_ONE_POD,
)
# Ours may hold older ones, but a worker that stops puts them back in their list, where they are seen.
TOO_MANY_OF_OTHERS = Remark(
    "TasksUnseen", f"Other apps' workers hold over {WINDOW} tasks, which may hide some that ours have prefetched."
)
SILENT = Remark(
    "WorkerSilent",
    "A worker's heartbeats have stopped. It was killed, or a task blocks it, so no pod goes for now.",
    Effect.HOLDS,
)


def stranded(tasks: int) -> Remark:
    return Remark(
        "TasksStranded",
        f"No live worker is about to begin {several(tasks, 'task')} taken earlier. One pod stays, since it takes a "
        "worker to restore a killed worker's tasks after visibility_timeout.",
        Effect.KEEPS_ONE_POD,
    )


def prefetched(tasks: int) -> Remark:
    return Remark(
        "TasksPrefetched",
        f"A busy worker has prefetched {several(tasks, 'task')} that an idle one could begin, and no new pod can take "
        "them. Use --disable-prefetch, or worker_prefetch_multiplier = 1 with task_acks_late.",
    )
