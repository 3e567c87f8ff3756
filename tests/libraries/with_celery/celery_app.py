"""Stock Celery. Run as a program, it is the producer."""

import os
import sys
import time

import redis
from celery import Celery

app = Celery("celery_app", broker=os.environ["REDIS_URL"])
log = redis.Redis.from_url(os.environ["REDIS_URL"])


@app.task(name="job")
def job(seconds, due):
    waited = time.time() - due
    log.rpush("started", f"{time.time()} {waited}")
    time.sleep(seconds)
    log.rpush("done", f"{time.time()} {waited}")


if __name__ == "__main__":
    print("ready", flush=True)
    for line in sys.stdin:
        count, seconds, delay, queue, rank = line.split()
        options = {"countdown": float(delay) or None, "queue": queue, "priority": {"high": 0, "low": 9}.get(rank)}
        for _ in range(int(count)):
            job.apply_async((float(seconds), time.time() + float(delay)), **options)
