"""An outage, or bad messages?"""

import asyncio
import json
import logging
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from queuescaler.backpressure import Batches, Retries
from queuescaler.backpressure.worker.breaker import Cause
from tests.backpressure.conftest import DEAD, QUICK, pending, working
from tests.support.command import queuescaler
from tests.support.local_run import running
from tests.support.streams import add, create
from tests.support.waiting import eventually, wait_for


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.CRITICAL)


@pytest.fixture
def _impatient(monkeypatch):
    """The worker takes the messages that it holds to be bad after one second with no new one, and not five."""
    monkeypatch.setattr(Cause.DATA, "patience", 1.0)


@pytest.mark.realtime(seconds=60)
@pytest.mark.parametrize("outage_messages", [80])
def test_an_outage_costs_no_message_and_adds_no_worker(server, tmp_path, outage_messages):
    """At two a second, the outage lasts nearly three times as long as a message's retries."""
    client, worker = server.client, Path(__file__).with_name("outage_worker.py")
    create(client)

    def send(count):
        for _ in range(count):
            add(client, 1)
            time.sleep(0.5)

    spec = {"minReplicas": 4, "maxReplicas": 200, "drainTime": "10s", "options": ["--record=samples"]}
    with running(tmp_path, server, sys.executable, worker, server.url, **spec):
        while client.xinfo_groups("jobs")[0]["consumers"] < 4 or client.scard("handled") < 10:
            send(1)
        client.set("down", 1)
        began = time.time()
        send(outage_messages)
        ended, held, failed = time.time(), pending(client), client.llen("failed")
        client.delete("down")
        wait_for(lambda: client.scard("handled") == client.xlen("jobs") or client.exists(DEAD), "every message")

    samples = [json.loads(line) for line in (tmp_path / "samples").read_text().splitlines()]
    during = [each for each in samples if began < each["time"] < ended]
    resumed = next(each["time"] for each in samples if each["completed"] > during[-1]["completed"])
    print(f"RESULT {failed} calls failed, {held} messages were held, and work resumed after {resumed - ended:.1f} s")
    assert not client.exists(DEAD)
    assert {each["replicas"] for each in during} == {4}
    assert held < 0.6 * outage_messages
    assert failed < 4 * (30 + ended - began), "about a probe a second from each"
    assert "WorkersStalled" in queuescaler("replay", "-f", tmp_path / "scaler.yaml", tmp_path / "samples").stdout


@pytest.mark.slow
@pytest.mark.parametrize("concurrency", [1, 20])
async def test_three_in_a_hundred_bad_messages_take_few_calls_from_the_good_and_all_end_as_dead_letters(
    server, redis, concurrency
):
    total, calls = 20_000, []

    async def handle(message):
        calls.append(bad := int(message.fields[b"n"]) % 100 in (17, 50, 99))
        if bad:
            raise RuntimeError

    batch = server.client.pipeline(transaction=False)
    for number in range(total):
        batch.xadd("jobs", {"n": number})
    batch.execute()

    async with working(redis, handle, concurrency=concurrency, retries=Retries(first_delay=0.02)):
        await eventually(lambda: server.client.xlen(DEAD) == 600 and not pending(server.client), "the dead letters")

    assert (calls.count(False), calls.count(True)) == (19_400, 600 * Retries().attempts)


@pytest.mark.slow
@pytest.mark.usefixtures("_impatient")
@pytest.mark.parametrize("good_ones", [0, 5])
async def test_a_run_of_bad_messages_is_got_through_and_given_up(server, redis, good_ones):
    done = []

    async def handle(message):
        done.append(int(message.fields[b"body"]))

    add(server.client, 15, body=b"bad")
    add(server.client, good_ones, body=b"1")

    async with working(redis, handle, retries=Retries(attempts=2, first_delay=0.01, least_rate=100)):
        await eventually(lambda: server.client.xlen(DEAD) == 15 and not pending(server.client), "the dead letters")

    assert len(done) == good_ones


@pytest.mark.slow
@pytest.mark.usefixtures("_impatient")
async def test_a_worker_that_is_paused_and_can_hold_no_more_gets_going_again(server, redis, monkeypatch):
    monkeypatch.setattr("queuescaler.backpressure.worker.retries.MAX_BYTES", 2500)
    done = []

    async def handle(message):
        done.append(int(message.fields[b"body"]))

    add(server.client, 3, body=b"x" * 1000)
    add(server.client, 20, body=b"1")

    async with working(redis, handle, retries=QUICK):
        await eventually(lambda: len(done) == 20 and server.client.xlen(DEAD) == 3, "all to be dealt with")


async def test_a_lone_message_is_not_given_up_for_a_connection_error_until_another_succeeds(server, redis):
    calls = Counter()

    async def handle(message):
        calls[message.fields[b"body"]] += 1
        if message.fields[b"body"] == b"unreachable":
            raise ConnectionRefusedError

    add(server.client, 1, body=b"unreachable")

    async with working(redis, handle, retries=QUICK):
        await eventually(lambda: calls[b"unreachable"] > 2 * QUICK.attempts, "more calls than attempts")
        assert not server.client.exists(DEAD)
        add(server.client, 1)
        await eventually(lambda: server.client.xlen(DEAD), "the dead letter")


async def test_stops_during_an_outage_spend_no_attempts(server, redis):
    attempts = []

    async def handle(message):
        attempts.append(message.attempt)
        raise ConnectionError

    add(server.client, 5)

    for _ in range(2 * QUICK.attempts):
        attempts.clear()
        async with working(redis, handle, concurrency=5, retries=QUICK):
            await eventually(lambda: len(attempts) > 5, "a probe", every=0.01)

    assert (set(attempts), server.client.exists(DEAD)) == ({1}, 0)


async def test_one_failed_call_with_500_messages_costs_two_more_calls(server, redis):
    sizes = []

    async def handle(batch):
        sizes.append(len(batch))
        await asyncio.sleep(0)
        if len(sizes) == 1:
            raise RuntimeError

    add(server.client, 5000)

    async with working(redis, Batches(handle, size=500), retries=Retries(first_delay=3600, longest_delay=3600)):
        await eventually(lambda: sum(sizes) == 5500 and not pending(server.client), "all of them")

    assert sizes == [500, 250, 250, *[500] * 9]
