"""However odd the stream, a sample moves a bounded number of bytes. Redis does the counting."""

import asyncio
import gc
import os
from types import FunctionType, ModuleType

import pytest

from queuescaler.queues.streams import parse
from queuescaler.queues.streams.snapshot import PENDING_PAGE
from tests.support.streams import add, create, sampling, take, work

KIB, MIB = 2**10, 2**20


async def measured(server, sampler):
    before = server.client.info("stats")["total_net_output_bytes"]
    reading = await sampler.read()
    return reading, server.client.info("stats")["total_net_output_bytes"] - before


@pytest.mark.parametrize("lag_is_nil", [False, True])
async def test_binary_bodies_of_a_mebibyte(server, lag_is_nil):
    ids = add(server.client, 60, body=b"\xff\xfe" + os.urandom(MIB))
    create(server.client, start=ids[0] if lag_is_nil else "0")
    work(server.client, 20 - lag_is_nil)

    async with sampling(server.url) as sampler:
        reading, size = await measured(server, sampler)

    assert reading.waiting == 40 or (reading.estimated and lag_is_nil)
    assert size < 11 * MIB


async def test_once_lag_has_proved_right_a_backlog_costs_one_more_entry(server):
    create(server.client)
    now = server.client.time()[0]
    for age in range(60, 0, -1):
        server.client.xadd("jobs", {"body": bytes(10 * KIB)}, id=f"{1000 * (now - 100 * age)}-0")
    work(server.client, 10)

    async with sampling(server.url) as sampler:
        await sampler.read()
        work(server.client, 10)
        reading, size = await measured(server, sampler)

    assert (reading.waiting, reading.estimated, reading.oldest_age // 100) == (40, False, 40)
    assert size < 4 * 10 * KIB  # XINFO STREAM brings the first and the last


async def test_large_bodies_hidden_between_small_ones_are_fetched_only_once(server):
    create(server.client)
    add(server.client, 1)
    add(server.client, 60, body=os.urandom(MIB))
    add(server.client, 1)
    work(server.client, 2)

    async with sampling(server.url) as sampler:
        sizes = [(await measured(server, sampler))[1] for _ in range(3)]

    assert sizes[0] < 40 * MIB
    assert max(sizes[1:]) < 7 * MIB


@pytest.mark.slow
async def test_100_000_pending_entries_of_10_000_dead_consumers(server):
    create(server.client)
    add(server.client, 100_010)
    batch = server.client.pipeline(transaction=False)
    for number in range(10_000):
        batch.xreadgroup("workers", f"dead-{number}", {"jobs": ">"}, count=10)
    batch.execute()

    async with sampling(server.url) as sampler:
        await sampler.read()
        take(server.client, 4, "alive")
        reading, size = await measured(server, sampler)

    assert (reading.waiting, reading.in_flight) == (6, 100_004)
    assert sum(held.entries for held in reading.held) == 100_004
    assert sum(held.entries for held in reading.held if held.consumer == "alive") == 4
    assert len(reading.held) <= 2 * PENDING_PAGE + 1
    assert size < 100 * KIB


async def test_a_long_stream_is_only_glanced_at_until_the_cursor_nears_its_end(server):
    # Even ids bear `lag` out, so that no scan ever proves it.
    server.client.eval("for n = 1, 30000 do redis.call('XADD', 'jobs', n, 'body', ARGV[1]) end", 0, "x" * 100)
    server.client.xgroup_create("jobs", "workers", "5000", entries_read=5000)

    async with sampling(server.url) as sampler:
        await sampler.read_settled()
        far, size = await measured(server, sampler)
        work(server.client, 24_950)
        near = await sampler.read()

    assert (far.waiting, near.waiting, near.estimated) == (25_000, 50, False)
    assert size < 10 * KIB


def holds(root, text):
    """Whether `text` is in anything that `root` leads to, short of what the whole process shares."""
    seen, queue = {}, [root]
    while queue:
        each = queue.pop()
        if id(each) in seen or isinstance(each, type | ModuleType | asyncio.AbstractEventLoop):
            continue
        seen[id(each)] = each
        if isinstance(each, str) and text in each:
            return True
        if isinstance(each, bytes | bytearray) and text.encode() in each:
            return True
        if isinstance(each, FunctionType):  # not its globals
            queue += [each.__closure__, each.__defaults__, each.__kwdefaults__, each.__dict__]
        else:
            queue += gc.get_referents(each)
        if isinstance(each, dict):  # the collector skips keys that are all strings
            queue += each.keys()
    return False


def fill_for_every_kind_of_read(client):
    """Returns a text that is in every body."""
    text = os.urandom(8).hex()
    create(client, start=add(client, 3000, body=f"<{text}>")[0])  # so that it takes a scan
    work(client, 1000)
    take(client, 600)
    return text


async def test_it_writes_nothing_and_keeps_no_body(server):
    text = fill_for_every_kind_of_read(server.client)
    changes = server.client.info("persistence")["rdb_changes_since_last_save"]

    async with sampling(server.url) as sampler:
        for _ in range(3):
            reading = await sampler.read()
            assert not holds(sampler, text)
            assert not holds(reading, text)

    assert reading.waiting == 1399
    assert server.client.info("persistence")["rdb_changes_since_last_save"] == changes


async def test_a_body_that_is_kept_would_be_found(server, monkeypatch):
    class IdWithReply(parse.EntryId):
        pass

    def leaky(reply, command):
        found = [entry._replace(id=IdWithReply(*entry.id)) for entry in entries(reply, command)]
        for entry in found:
            entry.id.reply = reply
        return found

    entries = parse.entries
    monkeypatch.setattr(parse, "entries", leaky)
    text = fill_for_every_kind_of_read(server.client)

    async with sampling(server.url) as sampler:
        await sampler.read()
        assert holds(sampler, text)
