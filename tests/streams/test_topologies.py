"""Sentinel and Cluster."""

import asyncio
import contextlib
from contextlib import ExitStack

import pytest
import redis

from queuescaler.scaling.sample import Problem, UnmeasurableError
from tests.streams.test_connections import DOCUMENTED_ACL
from tests.support.redis_cluster import cluster, three_nodes
from tests.support.redis_server import RedisServer, free_port
from tests.support.streams import add, create, failure_of, sampling, secret, work
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield lambda *config, **options: stack.enter_context(RedisServer(*config, **options))


async def test_a_sentinel_failover_under_load_is_followed_at_once(start):
    old = start("repl-diskless-sync-delay 0")
    new = start(f"replicaof 127.0.0.1 {old.port}")
    await eventually(lambda: new.client.info("replication")["master_link_status"] == "up", "replication")
    sentinel = start(f"sentinel monitor main 127.0.0.1 {old.port} 1", "requirepass watch", sentinel=True)
    control = redis.Redis(port=sentinel.port, password="watch", protocol=2)
    create(old.client)
    add(old.client, 500)
    await eventually(lambda: new.client.xlen("jobs") == 500, "the replica to catch up")

    def primary():
        return new if control.sentinel_get_master_addr_by_name("main", return_responses=True)[1] == new.port else old

    def fail_over():
        with contextlib.suppress(redis.ResponseError):  # until the sentinel has looked at the replica
            return control.execute_command("SENTINEL", "FAILOVER", "main")

    dead_and_alive = [f"redis://127.0.0.1:{free_port()}", sentinel.url]
    fields = {"masterName": "main", "urls": dead_and_alive, "passwordFrom": secret("password")}
    async with sampling(secrets={"password": b"watch"}, sentinel=fields) as sampler:
        await sampler.read()
        await eventually(fail_over, "the failover to begin")
        readings = []
        while len(readings) < 30:
            server = primary()
            with contextlib.suppress(redis.ConnectionError, UnmeasurableError):  # a promotion drops all clients
                add(server.client, 5)
                work(server.client, 5)
                reading = await sampler.read_settled()
                readings += [reading] * (server is new)
            await asyncio.sleep(0.01)

        # Redis 7.0 leaves a promoted replica with a phantom lag.
        cursor = new.client.xinfo_groups("jobs")[0]["last-delivered-id"]
        assert readings[-1].waiting == pytest.approx(len(new.client.xrange("jobs", b"(" + cursor)), rel=0.02)
        assert readings[-1].arrived == new.client.xinfo_stream("jobs")["entries-added"] > readings[0].arrived
        assert readings[-1].lost == 0

    assert (await failure_of(sampling(secrets={"password": b"wrong"}, sentinel=fields))).problem is Problem.AUTH_FAILED


@pytest.fixture
def nodes():
    with three_nodes() as nodes:
        yield nodes


async def test_a_cluster_with_streams_on_different_nodes_and_a_slot_that_moves(nodes):
    for node in nodes:
        node.client.execute_command(
            "ACL", "SETUSER", *DOCUMENTED_ACL.replace("emails", "*").split(), "+cluster|slots", "+command", "+asking"
        )
    for node, stream, count in zip(nodes, "bca", (1, 20, 300), strict=True):  # slots 3300, 7365 and 15495
        create(node.client, stream)
        add(node.client, count + 1, stream)
        work(node.client, 1, stream)
    streams = [{"name": name} for name in "abc"]
    secrets, login = (
        {"user": b"queuescaler", "password": b"PASSWORD"},
        {"usernameFrom": secret("user"), "passwordFrom": secret("password")},
    )

    async with sampling(nodes[0].url, secrets, cluster=True, streams=streams, **login) as sampler:
        assert (await sampler.read_settled()).waiting == 321

        source, target = nodes[2], nodes[1]
        cluster(target, "SETSLOT", 15495, "IMPORTING", cluster(source, "MYID"))
        cluster(source, "SETSLOT", 15495, "MIGRATING", cluster(target, "MYID"))
        assert (await sampler.read_settled()).waiting == 321
        source.client.migrate("127.0.0.1", target.port, "a", 0, 60_000)
        assert (await sampler.read_settled()).waiting == 321
        for node in (target, source, nodes[0]):
            cluster(node, "SETSLOT", 15495, "NODE", cluster(target, "MYID"))
        add(target.client, 4000, "a")
        assert (await sampler.read_settled()).waiting == 4321

    assert "set redis.cluster to true" in str(await failure_of(sampling(nodes[0].url, streams=streams)))
