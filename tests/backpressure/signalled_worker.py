"""Usage: signalled_worker.py URL HANDLER [uvicorn]. It prints a line when a handler begins, and when it has stopped."""

import asyncio
import signal
import sys
import time
from contextlib import asynccontextmanager

from redis.asyncio import Redis

from queuescaler.backpressure import Worker


async def awaits(message):
    print("began", flush=True)
    await asyncio.sleep(3600)


async def blocks_the_loop(message):
    print("began", flush=True)
    time.sleep(3600)  # noqa: ASYNC251


def plain(message):
    print("began", flush=True)
    time.sleep(3600)


async def quick(message):
    print("began", flush=True)


async def work():
    before = signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)
    async with Redis.from_url(sys.argv[1]) as redis:
        await Worker(redis, "jobs", "workers", globals()[sys.argv[2]]).run()
    print("restored" if before == (signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)) else "not")


@asynccontextmanager
async def lifespan(app):
    task = asyncio.create_task(work())
    yield
    await task
    print("the host has stopped", flush=True)


if sys.argv[3:]:
    import uvicorn
    from fastapi import FastAPI

    uvicorn.run(FastAPI(lifespan=lifespan), host="127.0.0.1", port=0, log_level="error")
else:
    asyncio.run(work())
