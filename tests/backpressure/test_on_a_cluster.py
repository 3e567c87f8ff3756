import pytest
from redis.asyncio import RedisCluster

from queuescaler.backpressure import Producer, Retries
from tests.backpressure.conftest import working
from tests.backpressure.test_handlers import wait_for_renewals
from tests.support.redis_cluster import three_nodes, wait_until_formed
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

STREAM = "a"  # on the last node, and the client is given the first


@pytest.fixture
def nodes():
    with three_nodes("appendonly yes", "appendfsync always") as nodes:
        yield nodes


@pytest.fixture
async def redis(nodes):
    async with RedisCluster.from_url(nodes[0].url) as client:
        yield client


async def test_keys_drops_and_dead_letters_stay_in_the_streams_slot(nodes, redis):
    producer, done = Producer(redis, STREAM, "workers", max_waiting=3, when_full="drop_oldest"), []

    async def handler(message):
        done.append(int(message.fields[b"n"]))

    for body in (1, 2, "poison", 4):
        await producer.send({"n": body}, key=str(body))
    await producer.send({"n": 4}, key="4")
    options = {"retries": Retries(attempts=2, first_delay=0.01), "skip_keys_done_within": 600}
    async with working(redis, handler, STREAM, **options):
        await eventually(lambda: nodes[2].client.xlen("{a}:dead") == 1 and len(done) == 2, "all to be dealt with")

    assert done == [2, 4]
    assert nodes[2].client.exists("{a}:done:workers:2", "{a}:done:workers:4") == 2
    assert nodes[2].client.xpending(STREAM, "workers")["pending"] == 0


async def test_a_wide_dead_letter_and_a_blocked_loop(nodes, redis):
    async def handler(message):
        wait_for_renewals(nodes[2].client, STREAM)
        raise ValueError

    await Producer(redis, STREAM, "workers", max_waiting=3).send({str(n): n for n in range(4000)}, key="wide")
    async with working(redis, handler, STREAM, claim_after=1, retries=Retries(attempts=1)):
        ((_, letter),) = await eventually(lambda: nodes[2].client.xrange("{a}:dead"), "the dead letter")

    assert (len(letter), letter[b"_error"]) == (4005, b"ValueError()")


async def test_a_worker_outlives_the_whole_cluster_being_down(nodes, redis, caplog):
    done = []

    async def handler(message):
        done.append(int(message.fields[b"n"]))
        if len(done) == 1:  # so that the acknowledgement fails
            for node in nodes:
                node.kill()

    nodes[2].client.xadd(STREAM, {"n": 1})
    async with working(redis, handler, STREAM, concurrency=2):
        await eventually(
            lambda: all(f"can't {verb} a: Redis Cluster cannot" in caplog.text for verb in ("read", "update")),
            "both to fail",
        )
        for node in nodes:
            node.start()
        wait_until_formed(nodes)
        nodes[2].client.xadd(STREAM, {"n": 2})
        await eventually(lambda: len(done) == 2, "the next message")

    assert done == [1, 2]
    assert nodes[2].client.xpending(STREAM, "workers")["pending"] == 0
