"""The job. The worker's fork imports this anew for each one, so it imports little."""

import os
import time

from rq import get_current_job


def job(seconds, due):
    client, worker = get_current_job().connection, os.getppid()
    began = time.time()
    client.rpush("started", f"{began} {began - due}")
    while (left := began + seconds - time.time()) > 0:
        time.sleep(min(left, 0.2))
        if os.getppid() != worker:  # a job has its own process group, but in a pod it would die with its worker
            os._exit(1)
    client.rpush("done", f"{time.time()} {began - due}")
