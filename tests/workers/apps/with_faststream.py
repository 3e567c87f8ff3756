import asyncio
import contextlib
import json
import os
import sys

from faststream import FastStream
from faststream.redis import RedisBroker, StreamSub
from job import URL, job, send_for_each_line
from redis import ResponseError

broker = RedisBroker(URL, logger=None)
app = FastStream(broker)
options = {"consumer": os.environ.get("POD_NAME", "producer")} | json.loads(os.environ.get("STREAM_OPTIONS", "{}"))
creates_its_group = options.pop("creates_its_group", False)
broker.subscriber(stream=StreamSub("jobs", group="workers", **options))(job)


async def create_group():
    """As docs/workers.md advises."""
    redis = await broker.connect()
    with contextlib.suppress(ResponseError):  # it exists already
        await redis.xgroup_create("jobs", "workers", id="0", mkstream=True)


if creates_its_group:
    app.on_startup(create_group)


async def produce():
    await broker.connect()
    await send_for_each_line(lambda at, seconds: broker.publish({"sent_at": at, "seconds": seconds}, stream="jobs"))


if __name__ == "__main__":
    asyncio.run(app.run() if "work" in sys.argv else produce())
