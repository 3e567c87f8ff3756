"""The CPU time of one sample, reader and decision together, with 500 Celery workers of 32 slots, beside that with 5.

Usage: python -m benchmarks.celery_workers
Celery writes the tasks and the heartbeats. No task runs, and the clock is moved by hand.
"""

import asyncio
import gc
import time
from contextlib import AsyncExitStack
from statistics import median
from types import SimpleNamespace
from unittest.mock import patch

from queuescaler.cli.assembly import NEW_OBJECTS_PER_COLLECTION
from queuescaler.queues.celery import heartbeats
from queuescaler.queues.celery import reader as reader_module
from queuescaler.queues.reader import PodNames
from queuescaler.scaling.sample import Fleet, Pod, Removal, Sample
from queuescaler.scaling.settings import Settings
from tests.libraries.with_celery.broker import Broker
from tests.support.redis_server import RedisServer
from tests.support.timeline import decider
from tests.support.waiting import eventually

SLOTS, SAMPLES, INTERVAL, ENDED = 32, 12, 2, 2  # the last is for each worker, in each interval


async def measure(broker, count, prefetched, clock):
    app, names = broker.app(), [f"mail-worker-7d9f8c6b54-{number:05}" for number in range(count)]
    reader = broker.reader(pods=PodNames("mail-worker-", names))
    pods = tuple(Pod(name, ready=True, terminating=False, grace=5) for name in names)
    fleet, decide = Fleet(count, count, 3600, pods, Removal.IDLE_FIRST), decider(Settings(60, 1000))
    channel, readings, decisions, heard = broker.channel(app), [], [], []
    channel.qos.restore_at_shutdown = False
    await reader.read(broker.client)
    await broker.listening()
    heartbeats.Subscription.join(broker.client.connection_pool, reader._keys.channels(0), heard.append)
    buffer = []
    for sample in range(SAMPLES):
        for _ in range(ENDED * count if sample else prefetched * count):
            app.send_task("job")
            buffer.append(channel.basic_get("celery"))
        for _ in range(ENDED * count * bool(sample)):
            buffer.pop(0).ack()
        clock.now += INTERVAL
        with app.events.default_dispatcher() as events:
            for name in names:
                events.hostname = f"celery@{name}"
                events.send("worker-heartbeat", freq=INTERVAL, active=SLOTS, processed=SLOTS + ENDED * sample)
        began = time.thread_time()
        await eventually(lambda: len(heard) == count, "the heartbeats", every=0.01)
        heard.clear()
        reading = await reader.read(broker.client)
        read = time.thread_time()
        decide(Sample(clock.now, reading, fleet))
        readings.append(1000 * (read - began))
        decisions.append(1000 * (time.thread_time() - read))
    await reader._subscription.leave(heard.append)
    assert reading.in_flight == count * SLOTS
    both = list(map(sum, zip(readings, decisions, strict=True)))
    print(
        f"{count} workers, each with {prefetched} prefetched: median {median(both):.0f} ms, of which the decision is "
        f"{median(decisions):.0f}; first {both[0]:.0f}, and then at most {max(both[1:]):.0f}",
        flush=True,
    )


async def main():
    gc.set_threshold(NEW_OBJECTS_PER_COLLECTION)  # as the operator does
    clock = SimpleNamespace(now=time.monotonic(), monotonic=lambda: clock.now)
    for count, prefetched in ((5, 8), (500, 0), (500, 8)):
        async with AsyncExitStack() as stack:
            for module in (reader_module, heartbeats):
                stack.enter_context(patch.object(module, "time", clock))
            await measure(Broker(stack.enter_context(RedisServer()), stack), count, prefetched, clock)


if __name__ == "__main__":
    asyncio.run(main())
