"""A plain worker: takes one message, sleeps for its `seconds`, and acknowledges it.

Usage: worker.py URL STREAM GROUP. Each finished message is noted in the list STREAM:done, with how long it waited.
Each that is begun is noted in STREAM:begun. The key `habit` may say "random names", and the key
`block` the milliseconds that a read waits.
"""

import contextlib
import json
import secrets
import signal
import socket
import sys
import threading
import time
from typing import Any

import redis

RANDOM_NAME = secrets.token_hex(8)


def serve_one(client: redis.Redis, stream: str, group: str, source: str) -> bool:
    name = RANDOM_NAME if client.get("habit") == "random names" else socket.gethostname()
    batches: Any = client.xreadgroup(group, name, {stream: source}, count=1, block=int(client.get("block") or 1000))
    for entry_id, body in batches[0][1] if batches else ():
        waited = time.time() - int(entry_id.split("-")[0]) / 1000
        client.rpush(f"{stream}:begun", json.dumps({"id": entry_id, "by": socket.gethostname()}))
        time.sleep(float(body["seconds"]))
        note = json.dumps({"id": entry_id, "waited": waited, "by": socket.gethostname()})
        transaction = client.pipeline()
        transaction.xack(stream, group, entry_id)
        transaction.rpush(f"{stream}:done", note)
        transaction.execute()
        return True
    return False


def main(url: str, stream: str, group: str) -> None:
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    client = redis.Redis.from_url(url, decode_responses=True, socket_timeout=None)
    while not stopping.is_set():
        try:
            with contextlib.suppress(redis.ResponseError):  # the group exists
                client.xgroup_create(stream, group, "0", mkstream=True)
            while serve_one(client, stream, group, "0"):  # what a lost connection left unacknowledged
                pass
            while not stopping.is_set():
                serve_one(client, stream, group, ">")
        except redis.RedisError as error:
            print(error, file=sys.stderr)
            stopping.wait(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
