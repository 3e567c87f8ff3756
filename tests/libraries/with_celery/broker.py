"""Celery's own producer, transport and heartbeats, worked by hand in this process, on a clock that can be moved."""

import asyncio
import time
from collections import deque
from itertools import count
from types import SimpleNamespace

from celery import Celery
from redis.asyncio import Redis

from queuescaler.queues.celery.heartbeats import Heartbeats
from queuescaler.queues.celery.reader import CeleryReader
from queuescaler.resource.queues import Celery as Options
from tests.support.waiting import eventually

CHANNEL = "/0.celeryev/worker.heartbeat"
TICK = 0.25  # seconds


class Broker:
    """One Redis, as Celery and as our reader see it."""

    def __init__(self, server, stack):
        self.server, self.stack = server, stack
        self.client = Redis.from_url(server.url, protocol=2)
        stack.push_async_callback(self.client.aclose)

    def app(self, **settings):
        app = Celery(broker=self.server.url, set_as_current=False)
        app.conf.update(settings)
        self.stack.callback(app.close)
        return app

    def reader(self, *queues, pods=None, waited=(), quota=None, **options):
        options["queues"] = [{"name": name} for name in queues or ["celery"]]
        reader = CeleryReader(Options.model_validate(options), pods, dict(waited), quota)
        self.stack.push_async_callback(reader.aclose)
        return reader

    def channel(self, app):
        return self.stack.enter_context(app.connection_for_read()).default_channel

    def prefetch(self, app, tasks, queue="celery"):
        channel = self.channel(app)
        return [channel.basic_get(queue) for _ in range(tasks)]

    def beat(self, app, node, processed, active=0, kind="worker-heartbeat", freq=2.0):
        with app.events.default_dispatcher(hostname=node) as events:
            events.send(kind, freq=freq, active=active, processed=processed)

    async def listening(self, connections=1, channel=CHANNEL):
        await eventually(
            lambda: self.server.client.pubsub_numsub(channel)[0][1] == connections, "subscribers", 20, 0.01
        )

    async def read_until(self, reader, check):
        async with asyncio.timeout(20):
            while True:
                if check(reading := await reader.read(self.client)):
                    return reading
                await asyncio.sleep(0.01)


class Worker:
    """It prefetches, begins and acknowledges in the order in which Celery's does."""

    def __init__(self, farm, slots=1, multiplier=4, freq=2.0, gap=0, queues=("celery",)):
        """`gap` is the least time between two starts, as with rate_limit. With no `freq`, it sends no heartbeats."""
        self._farm, self._channel, self.name = farm, farm.broker.channel(farm.app), f"celery@w{next(farm.numbers)}"
        self.slots, self._prefetch, self.freq, self._gap, self.queues = slots, slots * multiplier, freq, gap, queues
        self.buffer, self.running, self.processed = deque(), [], 0
        self.beat_at, self._next_start = farm.now, 0

    def work(self):
        farm = self._farm
        for task in [each for each in self.running if each[0] <= farm.now]:
            self.running.remove(task)
            farm.done += 1
            if task[1]:
                task[1].ack()
        while self._start() or self._fetch():
            pass

    def beat(self, kind="worker-heartbeat"):
        self._farm.broker.beat(self._farm.app, self.name, self.processed, len(self.running), kind, self.freq)
        self.beat_at = self._farm.now + self.freq + TICK * (self.processed % 5 == 0)  # so they drift past the samples

    def _fetch(self):
        if len(self.buffer) + sum(bool(message) for _, message in self.running) >= self._prefetch:
            return False
        message = next(filter(None, map(self._channel.basic_get, self.queues)), None)
        self.buffer.extend([message] if message else ())
        return bool(message)

    def _start(self):
        farm = self._farm
        if not self.buffer or len(self.running) >= self.slots or farm.now < self._next_start:
            return False
        message = self.buffer.popleft()
        (seconds, sent), late = message.decode()[0], message.headers["task"] == "late"
        if not late:
            message.ack()
        self.running.append((farm.now + seconds, message if late else None))
        self.processed, self._next_start = self.processed + 1, farm.now + self._gap
        farm.waits.append(farm.now - sent)
        return True


class Farm:
    """Workers and a reader on virtual time. A task named "late" is acknowledged late."""

    def __init__(self, broker, monkeypatch):
        self.broker, self.app, self.workers, self.numbers = broker, broker.app(), [], count()
        self.now, self.sent, self.done, self.waits, self.readings = 0.0, 0, 0, [], []
        self._origin, self._heard, self._reader = time.monotonic(), asyncio.Event(), None
        clock, hear = SimpleNamespace(monotonic=lambda: self._origin + self.now), Heartbeats.hear
        for module in ("reader", "heartbeats"):
            monkeypatch.setattr(f"queuescaler.queues.celery.{module}.time", clock)
        monkeypatch.setattr("kombu.transport.redis.time", lambda: time.time() - 180)  # the workers' clocks are wrong

        def heard(workers, beat):
            self._heard.set()
            hear(workers, beat)

        monkeypatch.setattr(Heartbeats, "hear", heard)

    async def watch(self, *queues, **options):
        """With a new reader."""
        if self._reader:
            await self._reader.aclose()
            await self.broker.listening(0)
        self._reader = self.broker.reader(*queues, **options)
        await self._reader.read(self.broker.client)
        await self.broker.listening()

    def worker(self, **options):
        self.workers.append(Worker(self, **options))
        return self.workers[-1]

    def send(self, tasks, seconds, name="job", **options):
        self.sent += tasks
        for _ in range(tasks):
            self.app.send_task(name, (seconds, self.now), **options)

    async def run(self, seconds, each_tick=lambda: None):
        for _ in range(round(seconds / TICK)):
            self.now += TICK
            for worker in self.workers:
                if worker.freq and worker.beat_at <= self.now:
                    await self._until_heard(worker.beat)
            each_tick()
            self.workers.append(self.workers.pop(0)) if self.workers else None  # Redis serves them in turn
            for worker in self.workers:
                worker.work()
            if self._reader and self.now % 6 in (0, 1.75, 4.25):  # unevenly, as the loop does
                self.readings.append(await self._reader.read(self.broker.client))
        return self.readings[-1] if self.readings else None

    async def finish(self):
        while self.done < self.sent:
            await self.run(2)
        return await self.run(12)

    async def stop(self, worker):
        """As SIGTERM does: it says so at once, and puts back what it has prefetched when its tasks have ended."""
        await self._until_heard(lambda: worker.beat("worker-offline"))
        worker.freq, worker.slots, worker.queues = None, 0, ()
        while worker.running:
            await self.run(TICK)
        for message in reversed(worker.buffer):
            message.channel.qos.restore_by_tag(message.delivery_tag)
        self.workers.remove(worker)

    def counted(self, drain_time):
        """How many the reader said were begun, how many of those late, and of how many it could not tell."""
        begun = [each for reading in self.readings for share in reading.shares for each in share.reading.begun]
        late = sum(each.messages for each in begun if each.least > drain_time)
        unknown = sum(each.messages for each in begun if each.least <= drain_time and each.most is None)
        return sum(each.messages for each in begun), late, unknown

    def logged(self, drain_time):
        return len(self.waits), sum(wait > drain_time for wait in self.waits), 0

    async def _until_heard(self, send):
        self._heard.clear()
        send()
        if self._reader:
            await asyncio.wait_for(self._heard.wait(), 20)
