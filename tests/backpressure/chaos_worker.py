"""Notes each message in a second Redis, its database. Usage: chaos_worker.py QUEUE_URL DATABASE_URL [JOB_SECONDS]"""

import asyncio
import os
import signal
import sys

from redis.asyncio import Redis

from queuescaler.backpressure import Retries, Worker


async def main(queue_url, database_url, seconds="0"):
    async def handle(message):
        body = message.fields[b"n"]
        await asyncio.sleep(float(seconds))
        if body == b"killer":
            os.kill(os.getpid(), signal.SIGKILL)
        if body.startswith(b"poison"):
            raise ValueError(body)
        await database.sadd("handled", body)

    async with Redis.from_url(queue_url) as redis, Redis.from_url(database_url) as database:
        retries = Retries(first_delay=0.05)
        await Worker(redis, "jobs", "workers", handle, concurrency=20, claim_after=1, retries=retries).run()


asyncio.run(main(*sys.argv[1:]))
