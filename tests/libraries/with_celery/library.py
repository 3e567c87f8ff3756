import sys
from pathlib import Path

from celery import Celery

from tests.libraries.harness import Library

HERE = Path(__file__).parent
SLOTS = 2
# Local workers share a host, so each takes its pod's name as it would in a cluster.
_START = f'exec "$0" -m celery --quiet -A celery_app worker --concurrency {SLOTS} --hostname "celery@$POD_NAME" "$@"'
WORKER = ["sh", "-c", _START, sys.executable]
CHUNK = 10_000


def prepare():
    return {"PYTHONPATH": str(HERE), "C_FORCE_ROOT": "1"}


def fill(client, count):
    """Celery writes the oldest and the newest 100. Those between are stubs, since a million would take a gigabyte."""
    address = client.connection_pool.connection_kwargs
    with Celery(broker=f"redis://{address['host']}:{address['port']}", set_as_current=False) as app:
        for _ in range(100):
            app.send_task("job", (1, 0))
        for start in range(200, count, CHUNK):
            client.lpush("celery", *range(start, min(start + CHUNK, count)))
        for _ in range(100):
            app.send_task("job", (1, 0))


LIBRARY = Library(
    name="celery",
    worker=WORKER,
    producer=[sys.executable, "-m", "celery_app"],
    job=1.0,
    slots=SLOTS,
    queues=("celery", "low"),
    prepare=prepare,
    worker_for_two_queues=[*WORKER, "--queues", "celery,low"],
    fill=fill,
)
