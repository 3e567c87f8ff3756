"""Messages per second through the library, beside bare redis-py and two task frameworks.

With a file name, it also draws what shedding does to an overload.
"""

import asyncio
import sys
import time
from statistics import median

from faststream.redis import RedisBroker, StreamSub
from matplotlib.figure import Figure
from redis.asyncio import Redis
from taskiq.receiver import Receiver
from taskiq_redis import RedisStreamBroker

from queuescaler.backpressure import Producer, Worker
from tests.backpressure.overload import DRAIN_TIME, NOMINAL_CAPACITY, with_and_without_shedding
from tests.support.redis_server import RedisServer

MESSAGES, ROUNDS = 5000, 5


async def bare(url, handle, slots):
    redis = Redis.from_url(url)
    await redis.xgroup_create("jobs", "workers", "0", mkstream=True)

    async def consume():
        while True:
            for _, entries in await redis.xreadgroup("workers", "bare", {"jobs": ">"}, slots, 500):
                await (asyncio.gather(*map(handle, entries)) if slots > 1 else handle(entries[0]))
                await redis.xack("jobs", "workers", *(entry_id for entry_id, _ in entries))

    return lambda: redis.xadd("jobs", {"n": 1}), consume, redis.aclose


async def ours(url, handle, slots):
    redis = Redis.from_url(url)
    producer = Producer(redis, "jobs", "workers", max_waiting=100_000)
    worker = Worker(redis, "jobs", "workers", handle, concurrency=slots)
    return lambda: producer.send({"n": 1}), lambda: worker.run(stop_on_signals=False), redis.aclose


async def taskiq(url, handle, slots):
    broker = RedisStreamBroker(url, xread_count=slots)
    task = broker.register_task(handle, "handle")
    await broker.startup()
    receiver = Receiver(broker, max_async_tasks=slots, run_startup=False)
    return lambda: task.kiq(1), lambda: receiver.listen(asyncio.Event()), broker.shutdown


async def faststream(url, handle, slots):
    broker = RedisBroker(url, logger=None)
    broker.subscriber(stream=StreamSub("jobs", group="workers", consumer="one", max_records=slots))(handle)
    await (await broker.connect()).xgroup_create("jobs", "workers", "0", mkstream=True)
    return lambda: broker.publish(1, stream="jobs"), broker.start, broker.stop


async def rates(server, contender, slots):
    server.client.flushall()
    handled, done = 0, asyncio.Event()

    async def handle(message):
        nonlocal handled
        handled += 1
        if handled == MESSAGES:
            done.set()

    send, consume, close = await contender(server.url, handle, slots)
    began = time.perf_counter()
    for _ in range(MESSAGES):
        await send()
    sent = time.perf_counter()
    asyncio.create_task(consume())  # noqa: RUF006 (it is cancelled below, with whatever it started)
    await done.wait()
    finished = time.perf_counter()
    while leftovers := asyncio.all_tasks() - {asyncio.current_task()}:
        for task in leftovers:
            task.cancel()
        await asyncio.wait(leftovers, timeout=0.1)
    await close()
    return MESSAGES / (sent - began), MESSAGES / (finished - sent)


async def compare():
    contenders, results = (bare, ours, taskiq, faststream), {}
    with RedisServer() as server:
        for _ in range(ROUNDS):  # in turn, so that a change in the machine's speed hits all alike
            for contender in contenders:
                send, one_slot = await rates(server, contender, 1)
                results.setdefault(contender, []).append((send, one_slot, (await rates(server, contender, 10))[1]))
    medians = {contender: [median(column) for column in zip(*rows, strict=True)] for contender, rows in results.items()}
    print(f"{'':12}{'send':>16}{'1 slot':>16}{'10 slots':>16}")
    for contender, row in medians.items():
        cells = (f"{rate:10.0f}{rate / base:6.0%}" for rate, base in zip(row, medians[bare], strict=True))
        print(f"{contender.__name__:12}{''.join(cells)}")


async def draw(path):
    shedding, unbounded = await with_and_without_shedding()
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot(unbounded.depths, color="#c0392b", label="no bound")
    axes.plot(shedding.depths, color="#1f66b5", label="shedding")
    axes.axhline(NOMINAL_CAPACITY * DRAIN_TIME, color="grey", linestyle="--", label="one drain time of work")
    axes.set(xlabel="seconds at twice the capacity", ylabel="messages waiting")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path)
    for name, outcome in (("shedding", shedding), ("no bound", unbounded)):
        print(f"{name}: depth {max(outcome.depths)}, longest wait {max(outcome.waits):.1f} s, {outcome.finished} begun")


if __name__ == "__main__":
    asyncio.run(draw(sys.argv[1]) if sys.argv[1:] else compare())
