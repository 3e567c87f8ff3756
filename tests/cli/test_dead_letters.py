import asyncio
import json

import pytest
from redis.asyncio import Redis

from queuescaler.backpressure import Retries
from queuescaler.backpressure.dead_letters import DeadLetters, Redelivery
from queuescaler.backpressure.link import Link
from tests.backpressure.conftest import DEAD, pending, working
from tests.support.command import queuescaler
from tests.support.redis_server import free_port
from tests.support.streams import create, take, work
from tests.support.waiting import eventually

WIDE = {b"field %d" % number: b"\xff" for number in range(4000)}
WITH_OUR_NAMES = {b"_id": b"mine", b"_error": b"also mine", b"_own_id": b"and this", b"_owner": b"me"}


def handle_all(server, until, handler, **options):
    async def run():
        async with Redis.from_url(server.url) as redis, working(redis, handler, retries=Retries(attempts=1), **options):
            await eventually(until, "the worker")

    asyncio.run(run())


def give_up_on(server, fields):
    async def fail(message):
        raise ValueError("bad \x1b[31m")

    entry_id, letters = server.client.xadd("jobs", fields), server.client.xlen(DEAD)
    handle_all(server, lambda: server.client.xlen(DEAD) > letters, fail)
    return entry_id


def received(server, **options):
    messages = []

    async def note(message):
        messages.append((message.fields, message.attempt))

    handle_all(server, lambda: messages and not pending(server.client), note, **options)
    return messages


def run(action, server, *options):
    return queuescaler("dead-letters", action, server.url, "jobs", *options)


def test_list_shows_what_0_1_0_wrote(server):
    stored = {
        "to": "a@example.com",
        "_key": "k",
        "_id": "5-0",
        "_group": "workers",
        "_attempts": 5,
        "_error": "E(\x1b)",
    }
    server.client.xadd(DEAD, stored, id="1798761600000-0")

    assert run("list", server).stdout == (
        "1798761600000-0  2027-01-01T00:00:00Z  was 5-0  group workers  attempts 5  E(\\x1b)\n"
    )
    assert json.loads(run("list", server, "--json").stdout)["fields"] == {"to": "a@example.com", "_key": "k"}
    assert run("list", server, "--group=other").stdout == ""


@pytest.mark.parametrize("fields", [{b"n": b"1"}, WIDE, WITH_OUR_NAMES], ids=["plain", "wide", "with our names"])
@pytest.mark.parametrize("other_group", [False, True])
def test_a_letter_goes_back_whole_and_only_to_its_group(server, fields, other_group):
    give_up_on(server, fields)
    if other_group:
        create(server.client, group="audit")
        work(server.client, 9, group="audit")

    results = [run("retry", server) for _ in range(2)]

    assert [(each.exit_code, each.stdout) for each in results] == [(0, "Sent back 1.\n"), (0, "Sent back 0.\n")]
    assert received(server) == [(fields, 1)]
    assert not (other_group and take(server.client, 9, group="audit"))


@pytest.mark.parametrize("fields", [{b"n": b"1"}, WIDE], ids=["plain", "wide"])
def test_a_letter_that_other_groups_would_see_again_stays(server, fields):
    server.client.xdel("jobs", give_up_on(server, fields))
    create(server.client, group="audit")

    result = run("retry", server)

    assert (result.exit_code, "other groups would read" in result.stderr) == (1, True)
    assert (server.client.xlen(DEAD), server.client.xlen("jobs")) == (1, 0)


@pytest.mark.parametrize("fields", [{b"n": b"1"}, WIDE], ids=["plain", "wide"])
def test_a_retry_whose_answer_was_lost_doubles_nothing_when_it_is_repeated(server, fields):
    give_up_on(server, fields)

    async def twice():
        async with Redis.from_url(server.url) as redis:
            store = DeadLetters(Link(redis), "jobs")
            (letter,) = [each async for each in store.letters()]
            return [await store.retry(letter), await store.retry(letter)]

    assert asyncio.run(twice()) == [Redelivery.SENT_BACK, Redelivery.GONE]
    assert received(server) == [(fields, 1)]


def test_an_old_entry_that_is_sent_back_does_not_expire(server):
    server.client.xadd("jobs", {"n": 1}, id="1600000000000-0")
    server.client.xadd(DEAD, {"n": 1, "_id": "1600000000000-0", "_group": "workers"})
    for group in ("workers", "audit"):
        create(server.client, group=group, start="$")

    run("retry", server)

    assert received(server, expire_after=60) == [({b"n": b"1"}, 1)]


def test_one_letter_can_be_chosen(server):
    give_up_on(server, {"n": 1})
    second = give_up_on(server, {"n": 2})

    assert run("retry", server, "--id", second.decode()).exit_code == 0
    assert received(server) == [({b"n": b"2"}, 1)]
    assert "no such dead letter: '9-9'" in run("retry", server, "--id=9-9").stderr


def test_a_missing_stream_or_server_is_named(server):
    assert "there is no stream 'jobs'" in run("list", server).stderr
    assert "refused" in queuescaler("dead-letters", "list", f"redis://127.0.0.1:{free_port()}", "jobs").stderr
