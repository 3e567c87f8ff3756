"""The Redis user of docs/backpressure.md may do all that the library does."""

import re
from pathlib import Path

from redis.asyncio import Redis

from queuescaler.backpressure import Producer
from tests.backpressure.conftest import DEAD, QUICK, working
from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually

ACL = re.search("ACL SETUSER worker .*", (Path(__file__).parents[2] / "docs/backpressure.md").read_text())[0]


async def test_it_sends_drops_retries_skips_trims_and_gives_up_with_no_refusal():
    async def handle(message):
        if b"bad" in message.fields:
            raise ValueError

    with RedisServer() as server:
        server.client.execute_command(*ACL.replace("emails", "jobs").split())
        async with Redis.from_url(server.url, username="worker", password="PASSWORD") as redis:
            producer = Producer(redis, "jobs", "workers", max_waiting=50, when_full="drop_oldest", keep_finished=10)
            for number in range(300):
                await producer.send({"n": number}, key=str(number))
            async with working(redis, handle, retries=QUICK, skip_keys_done_within=3600):
                await producer.send({"bad": 1})
                await eventually(lambda: server.client.xlen(DEAD) or server.client.acl_log(), "the dead letter", 30)

        assert server.client.acl_log() == []
