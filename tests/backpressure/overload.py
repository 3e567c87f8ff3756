"""Twice the capacity, offered to a real worker. The tests judge it, and the benchmark draws it."""

import asyncio
import contextlib
import time
from dataclasses import dataclass, field

from redis.asyncio import Redis

from queuescaler.backpressure import Producer, QueueFullError
from tests.backpressure.conftest import working
from tests.support.redis_server import RedisServer

SLOTS, JOB, DRAIN_TIME = 10, 0.2, 10
NOMINAL_CAPACITY = SLOTS / JOB


@dataclass
class Outcome:
    depths: list = field(default_factory=list)  # one a second
    waits: list = field(default_factory=list)
    finished: int = 0


async def overload(seconds, **bound):
    outcome = Outcome()

    async def handle(message):
        outcome.waits.append(message.age)
        await asyncio.sleep(JOB)

    with RedisServer() as server:
        async with Redis.from_url(server.url) as redis, working(redis, handle, concurrency=SLOTS):
            producer, began, accepted = Producer(redis, "jobs", "workers", **bound), time.monotonic(), 0
            for number in range(round(2 * NOMINAL_CAPACITY * seconds)):
                await asyncio.sleep(began + number / (2 * NOMINAL_CAPACITY) - time.monotonic())
                with contextlib.suppress(QueueFullError):
                    await producer.send({"n": number})
                    accepted += 1
                if number % (2 * NOMINAL_CAPACITY) == 0:
                    outcome.depths.append(accepted - len(outcome.waits))
            outcome.finished = len(outcome.waits)
    return outcome


async def with_and_without_shedding(seconds=60):
    return await asyncio.gather(overload(seconds, max_age=0.7 * DRAIN_TIME), overload(seconds, max_waiting=10**9))
