"""What every library's worker does with a message, and how it is told where Redis is."""

import asyncio
import os
import sys
import time

from redis.asyncio import BlockingConnectionPool, Redis

URL = os.environ["REDIS_URL"]
_notes = Redis.from_pool(BlockingConnectionPool.from_url(URL))


async def job(sent_at: float, seconds: float):
    waited = time.time() - sent_at
    await asyncio.sleep(seconds)
    await _notes.rpush("done", f"{time.time()} {waited}")


async def send_for_each_line(send):
    """Each line of standard input is COUNT SECONDS."""
    print("ready", flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        count, seconds = line.split()
        for _ in range(int(count)):
            await send(time.time(), float(seconds))
