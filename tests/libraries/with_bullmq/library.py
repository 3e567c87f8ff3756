import time
from pathlib import Path

from tests.libraries.harness import Library

HERE = Path(__file__).parent
WORKER = ["node", str(HERE / "worker.js")]


def prepare():
    assert (HERE / "node_modules/.installed").exists(), "BullMQ is not installed: run `make node`"


def fill(client, count):
    """Only the oldest has its hash, since a million of them would take a minute to write."""
    for first in range(1, count + 1, 10_000):
        client.lpush("bull:mail:wait", *range(first, min(first + 10_000, count + 1)))
    client.set("bull:mail:id", count)
    client.hset("bull:mail:1", mapping={"timestamp": round(1000 * time.time()), "opts": '{"attempts":0}'})


LIBRARY = Library(
    name="bullmq",
    worker=[*WORKER, "mail"],
    producer=["node", str(HERE / "producer.js")],
    job=0.5,
    slots=1,
    queues=("mail", "reports"),
    fill=fill,
    prepare=prepare,
    worker_for_two_queues=[*WORKER, "mail", "reports"],
)
