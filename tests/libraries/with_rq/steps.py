"""The real RQ, one step at a time and on clocks that a test moves, so that nothing is waited for."""

from contextlib import contextmanager
from datetime import timedelta

import rq
from redis.asyncio import Redis
from rq.utils import now, utcformat

from queuescaler.queues.rq.reader import RqReader
from queuescaler.resource.queues import Rq
from tests.libraries.with_rq.rq_clock import shifted

SUCCEEDS, FAILS = ("math.sqrt", 4), ("math.sqrt", -1)
# Every test here reads as this user, so the line that people copied from that release goes on working.
USER_OF_0_2_0 = "%R~rq:* +llen +lrange +zcount +zrange +srandmember +hmget +exists +time +select"


class Steps:
    def pop(self):
        self.job, self.queue = self.dequeue_job_and_maintain_ttl(timeout=None)

    def begin(self):
        self.begun = self.prepare_execution(self.job)
        self.prepare_job_execution(self.job, remove_from_intermediate_queue=True)

    def end(self):
        self.prepare_job_execution = lambda *_, **__: None  # `begin` has done that
        self.perform_job(self.job, self.queue, self.begun)
        del self.prepare_job_execution
        self.set_state("idle")

    def take(self):
        self.pop()
        self.begin()

    def do(self, jobs):
        for _ in range(jobs):
            self.take()
            self.end()

    def renew(self):
        self.maintain_heartbeats(self.job, self.begun)


class Worker(Steps, rq.Worker):
    pass


class SimpleWorker(Steps, rq.SimpleWorker):
    pass


class App:
    def __init__(self, server, monkeypatch):
        self.server, self.client, self.reading_client = server, server.client, None
        self._waited = self._skew = 0
        monkeypatch.setattr(rq.utils, "datetime", shifted(lambda: self._waited + self._skew))
        self.watch("default")

    async def log_in(self, rules=USER_OF_0_2_0, db=0):
        await self.aclose()
        self.client.execute_command("ACL", "SETUSER", "reader", "on", ">secret", *rules.split())
        user = {"username": "reader", "password": "secret", "driver_info": None}
        self.reading_client = Redis(host="127.0.0.1", port=self.server.port, db=db, protocol=2, **user)
        self.reading_client.set_response_callback(
            "TIME", lambda reply, **_: (int(reply[0]) + self._waited, int(reply[1]))
        )

    async def aclose(self):
        if self.reading_client:
            await self.reading_client.aclose()
            self.client.acl_deluser("reader")

    def wait(self, seconds):
        """Moves RQ's clock, and Redis's as the reader sees it. No key expires."""
        self._waited += seconds

    @contextmanager
    def clock_off_by(self, seconds):
        self._skew = seconds
        yield
        self._skew = 0

    def watch(self, *names, pods=None, quota=None, **options):
        self.reader = RqReader(
            Rq.model_validate({"queues": [{"name": name} for name in names], **options}), pods, quota
        )

    async def read(self):
        return await self.reader.read(self.reading_client)

    def queue(self, name="default"):
        return rq.Queue(name, connection=self.client)

    def enqueue(self, count, name="default", call=SUCCEEDS, **options):
        queue = self.queue(name)
        return [queue.enqueue(*call, **options) for _ in range(count)]

    def schedule(self, seconds):
        return self.queue().enqueue_at(now() + timedelta(seconds=seconds), *SUCCEEDS)

    def worker(self, *queues, age=0, kind=Worker, **options):
        worker = kind(queues or ["default"], connection=self.client, **options)
        worker.register_birth()
        if age:
            self.backdate(worker, "birth", age)
        return worker

    def backdate(self, owner, field, seconds):
        self.client.hset(owner.key, field, utcformat(now() - timedelta(seconds=seconds)))


def counts(reading):
    return reading.arrived, reading.waiting, reading.in_flight, reading.completed


def remarks(reading):
    return [(remark.reason, remark.effect) for remark in reading.remarks]
