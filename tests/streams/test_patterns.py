"""Streams that come and go."""

from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from queuescaler.queues.reader import Quota
from queuescaler.queues.redis.connections import Connections
from queuescaler.queues.streams import discovery
from queuescaler.queues.streams.discovery import Glob
from queuescaler.scaling.decision import Reason
from queuescaler.scaling.sample import Effect, Fleet, Sample
from queuescaler.scaling.settings import Settings
from tests.support.redis_cluster import three_nodes
from tests.support.streams import add, create, failure_of, sampling, take, work
from tests.support.timeline import decider

ORDERS = [{"pattern": "orders:*"}]


def tenant(client, name, messages=0):
    create(client, f"orders:{name}")
    add(client, messages, f"orders:{name}")


def reasons(reading):
    return {remark.reason: remark.effect for remark in reading.remarks}


def calls(client):
    return sum(each["calls"] for name, each in client.info("commandstats").items() if name != "cmdstat_info")


def scans(server):
    return server.client.info("commandstats").get("cmdstat_scan", {"calls": 0})["calls"]


async def test_the_totals_go_on_while_tenants_come_and_go(server):
    client = server.client
    tenant(client, "a", 100)
    work(client, 90, "orders:a")
    client.set("orders:not a stream", 1)
    async with sampling(server.url, streams=ORDERS) as sampler:
        first = await sampler.read()
        tenant(client, "b", 7)
        work(client, 10, "orders:a")
        take(client, 2, stream="orders:b")
        second = await sampler.read()
        client.delete("orders:a")
        add(client, 1, "orders:b")
        third = await sampler.read()

    assert [(each.waiting, each.in_flight) for each in (first, second, third)] == [(10, 0), (5, 2), (6, 2)]
    assert [(each.arrived - first.arrived, each.completed - first.completed) for each in (second, third)] == [
        (7, 10),
        (8, 10),
    ]
    assert first.epoch == second.epoch == third.epoch
    assert [share.stream for share in third.shares] == ["orders:*"]


@pytest.mark.parametrize("has_group", [True, False])
async def test_a_new_tenants_first_message_wakes_a_fleet_from_zero(server, has_group):
    decide = decider(Settings(60, 10, min_replicas=0, fallback_replicas=0))
    async with sampling(server.url, streams=ORDERS) as sampler:
        asleep = decide(Sample(0, await sampler.read(), Fleet(0, 0)))
        add(server.client, 1, "orders:new")
        if has_group:
            create(server.client, "orders:new")

        awake = decide(Sample(2, await sampler.read(), Fleet(0, 0)))

    assert (asleep.reason, awake.replicas) == (Reason.ASLEEP, 1)


async def test_messages_that_waited_for_their_group_are_counted(server):
    decide = decider(Settings(1, 10))
    add(server.client, 200, "orders:new")
    async with sampling(server.url, streams=ORDERS) as sampler:
        decide(Sample(0, await sampler.read(), Fleet(1, 1)))
        create(server.client, "orders:new")
        work(server.client, 200, "orders:new")

        totals = decide(Sample(8, await sampler.read(), Fleet(1, 1))).account.totals

    assert (totals.started, totals.late > 150) == (200, True)


async def test_a_stream_that_is_named_or_matched_twice_counts_once(server):
    tenant(server.client, "vip", 3)
    tenant(server.client, "other", 5)
    streams = [*ORDERS, {"pattern": "orders:o*"}, {"name": "orders:vip", "drainTime": "5s"}]

    async with sampling(server.url, streams=streams) as sampler:
        reading = await sampler.read()

    assert [share.reading.waiting for share in reading.shares] == [5, 0, 3]


async def test_past_1000_streams_it_says_so_and_an_idle_one_costs_one_command(server):
    batch = server.client.pipeline(transaction=False)
    for number in range(1001):
        batch.xgroup_create(f"orders:{number}", "workers", "0", mkstream=True)
    batch.execute()

    async with sampling(server.url, streams=ORDERS) as sampler:
        too_many = await sampler.read_settled()
        before = calls(server.client)
        await sampler.read()
        cost = calls(server.client) - before
        server.client.delete("orders:1", "orders:2")
        *_, fewer = [await sampler.read() for _ in range(4)]

    assert (len(too_many.shares[0].reading.shares), reasons(too_many)) == (1000, {"TooManyStreams": Effect.FAILS})
    assert cost < 1010
    assert (len(fewer.shares[0].reading.shares), reasons(fewer)) == (999, {})


async def test_each_sample_searches_only_so_many_keys_and_no_pod_goes_until_all_are_searched(server, monkeypatch):
    monkeypatch.setattr(discovery, "MAX_PAGES", 3)
    server.client.eval("for n = 1, 20000 do redis.call('SET', 'other:' .. n, 1) end", 0)
    for name in range(20):
        tenant(server.client, name, 1)

    async with sampling(server.url, streams=ORDERS) as sampler:
        before = scans(server)
        first = await sampler.read()
        cost = scans(server) - before
        last = await sampler.read_settled()

    assert (cost <= 3, reasons(first)) == (True, {"Discovering": Effect.HOLDS})
    assert (last.waiting, last.epoch != first.epoch) == (20, True)


@pytest.mark.parametrize("databases", [1, 4])
async def test_many_patterns_share_one_search_and_one_budget_for_their_server(server, monkeypatch, databases):
    clock, connections = SimpleNamespace(now=0, monotonic=lambda: clock.now), Connections()
    monkeypatch.setattr(discovery, "time", clock)
    monkeypatch.setattr(discovery, "KEYS_PER_PAGE", 10)
    monkeypatch.setattr(discovery, "PAGES_PER_SECOND", 1000)
    for number in range(12):
        server.client.eval(
            "redis.call('SELECT', ARGV[2]) for n = 1, 400 do redis.call('SET', 'other:' .. n, 1) end "
            "redis.call('XGROUP', 'CREATE', ARGV[1] .. ':a', 'workers', 0, 'MKSTREAM')",
            *(0, number, number % databases),
        )
    async with AsyncExitStack() as stack:
        specs = [{"database": n % databases, "streams": [{"pattern": f"{n}:*"}]} for n in range(12)]
        samplers = [await stack.enter_async_context(sampling(server.url, None, connections, **each)) for each in specs]
        for sampler in samplers:
            await sampler.read()
        before = scans(server)
        for _ in range(4):  # in which twelve searches of their own would not get through
            clock.now += 0.08
            readings = [await sampler.read() for sampler in samplers]
        cost = scans(server) - before

    assert cost <= 4 * 80 + discovery.MAX_PAGES
    assert [[share.stream for share in each.shares[0].reading.shares] for each in readings] == [
        [f"{number}:a"] for number in range(12)
    ]
    assert not any(each.remarks for each in readings)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("ab*?[]^-\\", min_size=1, max_size=7))
def test_a_pattern_matches_what_redis_says_it_does(server, pattern):
    keys = sorted({(one + two + three).encode() for one in "ab*[]^-\\" for two in ["", *"ab]-"] for three in ["", "a"]})
    server.client.mset(dict.fromkeys(keys, 1))

    assert list(Glob(pattern).among(keys)) == sorted(server.client.keys(pattern))


def test_a_pattern_of_many_stars_ends():
    assert not list(Glob("*a" * 200 + "b").among([b"a" * 1000]))


async def test_in_a_full_operator_a_pattern_gives_up_streams_to_a_newcomer_and_says_so(server):
    for name in range(10):
        tenant(server.client, name)
    quota = Quota(10)

    async with sampling(server.url, streams=ORDERS, matches=quota) as first:
        readings = [await first.read()]
        async with sampling(server.url, streams=ORDERS, matches=quota) as second:
            readings += [await second.read(), await first.read()]
        readings += [await first.read() for _ in range(3)][-1:]

    assert [(len(each.shares[0].reading.shares), *reasons(each)) for each in readings] == [
        (10,),
        (5, "TooManyStreams"),
        (5, "TooManyStreams"),
        (10,),
    ]


@pytest.mark.slow
async def test_every_node_of_a_cluster_is_searched():
    with three_nodes() as nodes:
        for node, tag in zip(nodes, "bca", strict=True):
            tenant(node.client, f"{{{tag}}}", 2)

        async with sampling(nodes[0].url, streams=ORDERS, cluster=True) as sampler:
            assert [(await sampler.read_settled()).waiting for _ in range(2)] == [6, 6]


async def test_a_missing_name_with_a_star_suggests_pattern(server):
    tenant(server.client, "a")

    assert "give it as pattern" in str(await failure_of(sampling(server.url, streams=[{"name": "orders:*"}])))
