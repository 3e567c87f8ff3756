"""A worker on queuescaler.backpressure: sleeps for each message's `seconds`.

Usage: worker.py URL STREAM GROUP. Each finished message is noted in the list STREAM:done, with how long it waited.
"""

import asyncio
import json
import socket
import sys

from redis.asyncio import Redis

from queuescaler.backpressure import Message, Worker


async def main(url: str, stream: str, group: str) -> None:
    async def handle(message: Message) -> None:
        note = {"id": message.id.decode(), "waited": message.age, "by": socket.gethostname()}
        await asyncio.sleep(float(message.fields[b"seconds"]))
        await redis.rpush(f"{stream}:done", json.dumps(note))

    async with Redis.from_url(url) as redis:
        await Worker(redis, stream, group, handle).run()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
