import os
import sys
import time
from datetime import timedelta

from redis import Redis
from rq import Queue

client = Redis.from_url(os.environ["REDIS_URL"])
print("ready", flush=True)
for line in sys.stdin:
    count, seconds, delay, name, rank = line.split()
    queue = Queue(name, connection=client)
    for _ in range(int(count)):
        call = "rq_job.job", float(seconds), time.time() + float(delay)
        if float(delay):
            queue.enqueue_in(timedelta(seconds=float(delay)), *call)
        else:
            queue.enqueue(*call, at_front=rank == "high")
