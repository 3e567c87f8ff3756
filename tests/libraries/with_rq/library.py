import os
import sys
from pathlib import Path

from rq import Queue

from tests.libraries.harness import Library

HERE = Path(__file__).parent
WORKER = [sys.executable, "-m", "rq.cli", "worker", "--quiet"]
REAL_JOBS = 100
CHUNK = 10_000


def prepare():
    return {"PYTHONPATH": str(HERE), "RQ_REDIS_URL": os.environ["REDIS_URL"]}


def fill(client, count):
    """RQ writes the first jobs. The rest are ids with no hash, since a million of those would take minutes."""
    queue = Queue(connection=client)
    queue.enqueue_many([Queue.prepare_data("rq_job.job", (1, 0)) for _ in range(REAL_JOBS)])
    for start in range(REAL_JOBS, count, CHUNK):
        client.rpush(queue.key, *(b"%036d" % number for number in range(start, min(start + CHUNK, count))))


LIBRARY = Library(
    name="rq",
    worker=WORKER,
    producer=[sys.executable, "-m", "rq_producer"],
    job=1.5,
    slots=1,
    queues=("default", "low"),
    prepare=prepare,
    worker_for_delayed=[*WORKER, "--with-scheduler"],
    worker_for_two_queues=[*WORKER, "default", "low"],
    fill=fill,
)
