"""A stock Celery worker. The image has no Celery and the cluster no registry, so the packages come from Redis."""

import io
import json
import socket
import sys
import tempfile
import time
import zipfile

import redis

URL, QUEUE = sys.argv[1:3]
client = redis.Redis.from_url(URL)
packages = tempfile.mkdtemp()
zipfile.ZipFile(io.BytesIO(client.get("packages.zip"))).extractall(packages)
sys.path.append(packages)

from celery import Celery  # noqa: E402

app = Celery(broker=URL)


@app.task(name="job")
def job(seconds, sent):
    waited = time.time() - sent
    client.rpush(f"{QUEUE}:begun", json.dumps({"by": socket.gethostname()}))
    time.sleep(seconds)
    client.rpush(f"{QUEUE}:done", json.dumps({"waited": waited, "by": socket.gethostname()}))


app.worker_main(["worker", "--concurrency", "2", "--queues", "celery,low"])
