"""A worker with the defaults, whose handler fails while the key "down" exists. Usage: outage_worker.py URL"""

import asyncio
import sys

from redis.asyncio import Redis

from queuescaler.backpressure import Worker


async def main(url):
    async def handle(message):
        if await redis.exists("down"):
            await redis.rpush("failed", message.id)
            raise RuntimeError("the database is down")  # a type that says nothing
        await asyncio.sleep(0.2)
        await redis.sadd("handled", message.id)

    async with Redis.from_url(url) as redis:
        await Worker(redis, "jobs", "workers", handle).run()


asyncio.run(main(sys.argv[1]))
