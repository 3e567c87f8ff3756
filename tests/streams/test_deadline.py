"""Whose fault a slow reading is."""

import asyncio
import time
from contextlib import aclosing
from types import SimpleNamespace

import pytest

from queuescaler.queues.redis.connections import READINGS, TIMEOUT, Server
from queuescaler.queues.redis.errors import explained
from queuescaler.queues.sampler import Sampler
from queuescaler.scaling.sample import UnmeasurableError
from tests.support.virtual_time import compute, virtual


async def nothing(*_):
    pass


def a_server():
    server = Server(SimpleNamespace(sentinels=()))
    server.primary = nothing
    return server


async def read(round_trips, latency, our_round, server=None):
    """Each round of the event loop takes `our_round` seconds. Returns whether Redis was blamed, and when."""

    async def reading(_):
        for _ in range(round_trips):
            with explained("TIME"):
                await asyncio.sleep(latency)

    async def other_work():
        while our_round:
            compute(our_round)
            await asyncio.sleep(0)

    connections = SimpleNamespace(acquire=lambda _: server or a_server(), release=nothing)
    reader = SimpleNamespace(read=reading, start_over=lambda: None, aclose=nothing)
    busy, began = asyncio.create_task(other_work()), time.monotonic()
    try:
        async with aclosing(Sampler(connections, nothing, reader)) as sampler:
            await sampler.read()
    except UnmeasurableError:
        return True, time.monotonic() - began
    finally:
        busy.cancel()
    return False, time.monotonic() - began


@pytest.mark.parametrize(("round_trips", "our_round"), [(200, 0.02), (100, 0.3), (2, 30)])
@virtual
async def test_a_busy_or_frozen_operator_does_not_blame_a_prompt_redis(round_trips, our_round):
    blamed, seconds = await read(round_trips, 0.001, our_round)

    assert (blamed, seconds > TIMEOUT) == (False, True)


@pytest.mark.parametrize(("latency", "our_round"), [(1000, 0), (1000, 0.02), (1, 0)])
@virtual
async def test_a_silent_or_slow_redis_is_blamed_in_time(latency, our_round):
    assert await read(100, latency, our_round) == (True, pytest.approx(TIMEOUT, rel=0.25))


@pytest.mark.parametrize(("latency", "blamed", "within"), [(0.05, False, 60), (1000, True, 1.25 * TIMEOUT)])
@virtual
async def test_those_in_line_for_a_server_blame_it_only_if_it_is_silent_and_then_at_once(latency, blamed, within):
    server = a_server()

    results = await asyncio.gather(*(read(10, latency, 0, server) for _ in range(12 * READINGS)))

    assert {each for each, _ in results} == {blamed}
    assert TIMEOUT < max(seconds for _, seconds in results) < within
