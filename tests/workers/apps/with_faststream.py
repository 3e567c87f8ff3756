import asyncio
import json
import os
import sys

from faststream import FastStream
from faststream.redis import RedisBroker, StreamSub
from job import URL, job, send_for_each_line

broker = RedisBroker(URL, logger=None)
app = FastStream(broker)
options = {"consumer": os.environ.get("POD_NAME", "producer")} | json.loads(os.environ.get("STREAM_OPTIONS", "{}"))
broker.subscriber(stream=StreamSub("jobs", group="workers", **options))(job)


async def produce():
    await broker.connect()
    await send_for_each_line(lambda at, seconds: broker.publish({"sent_at": at, "seconds": seconds}, stream="jobs"))


if __name__ == "__main__":
    asyncio.run(app.run() if "work" in sys.argv else produce())
