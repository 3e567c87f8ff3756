import asyncio
import sys

from redis.asyncio import Redis

from queuescaler.backpressure import Retries, Worker


async def main(url):
    async def handle(message):
        if message.fields[b"n"] == b"poison":
            raise ValueError
        await redis.sadd("handled", message.fields[b"n"])

    async with Redis.from_url(url) as redis:
        await Worker(
            redis, "jobs", "workers", handle, concurrency=50, claim_after=1, retries=Retries(first_delay=0.05)
        ).run()


asyncio.run(main(sys.argv[1]))
