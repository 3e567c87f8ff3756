"""What redis-py's own pipeline would have seen to."""

import pytest
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from queuescaler.queues.redis.pipeline import round_trip


async def test_a_reply_that_cannot_be_parsed_leaves_none_behind_for_the_next_caller(any_server):
    async with Redis.from_url(any_server.url) as client:
        client.set_response_callback("ECHO", int)

        with pytest.raises(ValueError, match="word"):
            await round_trip(client, [("ECHO", "word"), ("BLPOP", "nothing", 0)])

        assert await round_trip(client, [("ECHO", 7)]) == [7]


async def test_a_producers_own_retries_apply(any_server):
    async with Redis.from_url(any_server.url, retry=Retry(NoBackoff(), 1)) as client:
        commands = [("CLIENT KILL", "ID", await client.client_id(), "SKIPME", "no"), ("ECHO", "again")]

        assert (await round_trip(client, commands))[1] == b"again"
