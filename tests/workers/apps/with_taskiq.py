import asyncio
import json
import os

from job import URL, job, send_for_each_line
from taskiq_redis import RedisStreamBroker

broker = RedisStreamBroker(URL, **json.loads(os.environ.get("STREAM_OPTIONS", "{}")))
task = broker.register_task(job, "job")


async def produce():
    await broker.startup()
    await send_for_each_line(task.kiq)


if __name__ == "__main__":
    asyncio.run(produce())
