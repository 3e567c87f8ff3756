"""The simulator against results that are known in closed form."""

import math
from random import Random
from statistics import fmean, variance

import pytest

from queuescaler.simulation.scenario import score_of
from queuescaler.simulation.traffic import Message, Traffic, poisson_times
from tests.support.simulated import world_with

SECONDS = 20_000


def exponential_messages(rate):
    random = Random(1)
    return (Message(time, random.expovariate(1)) for time in poisson_times([(0, rate), (SECONDS, rate)], random))


def erlang_c(servers, load):
    queued = load**servers / math.factorial(servers) / (1 - load / servers)
    return queued / (queued + sum(load**busy / math.factorial(busy) for busy in range(servers)))


@pytest.mark.parametrize(("pods", "slots"), [(4, 1), (2, 2)])
def test_waits_follow_erlang_c(pods, slots):
    world = world_with(pods, slots=slots)
    world.feed(exponential_messages(2.5))

    world.run_until(SECONDS)

    assert fmean(wait > 0 for wait in world.ledger.waits) == pytest.approx(erlang_c(4, 2.5), rel=0.06)
    assert score_of(world).mean_wait == pytest.approx(erlang_c(4, 2.5) / (4 - 2.5), rel=0.12)
    assert score_of(world).cost == pytest.approx(4 / 2.5, rel=0.02)


@pytest.mark.parametrize("spread", [0, 0.6])
def test_one_pod_follows_pollaczek_khinchine(spread):
    world = world_with()
    world.feed(Traffic(rate=[(0, 0.6), (2 * SECONDS, 0.6)], work_spread=spread).messages(seed=1))

    world.run_until(2 * SECONDS)

    assert score_of(world).mean_wait == pytest.approx(0.6 * math.exp(spread**2) / (2 * (1 - 0.6)), rel=0.08)


def test_readings_follow_littles_law():
    world, readings = world_with(3), []
    world.feed(exponential_messages(2))
    world.timers.every(2, lambda: readings.append(world.reading()))

    world.run_until(SECONDS)

    assert fmean(each.in_flight for each in readings) == pytest.approx(2, rel=0.03)
    assert fmean(each.waiting for each in readings) == pytest.approx(2 * score_of(world).mean_wait, rel=0.05)


def test_a_shared_downstream_holds_as_many_jobs_as_processor_sharing_does():
    world, in_flight = world_with(slots=1000, downstream_slots=1, overload_loss=0), []
    world.feed(Traffic(rate=[(0, 0.5), (SECONDS, 0.5)], work_spread=0).messages(seed=1))
    world.timers.every(2, lambda: in_flight.append(len(world.stream.pending)))

    world.run_until(SECONDS)

    assert fmean(in_flight) == pytest.approx(0.5 / (1 - 0.5), rel=0.1)  # first come, first served would give 0.75


def test_arrivals_are_poisson_under_a_rate_that_rises_and_falls():
    runs = [list(poisson_times([(0, 0), (10, 20), (10, 6), (20, 0)], Random(seed))) for seed in range(400)]

    for start, expected in [(0, 25), (5, 75), (10, 22.5), (15, 7.5)]:
        counts = [sum(start <= time < start + 5 for time in run) for run in runs]
        assert fmean(counts) == pytest.approx(expected, rel=0.05)
        assert variance(counts) == pytest.approx(expected, rel=0.25)


def test_sizes_follow_the_curve_and_a_share_are_long():
    traffic = Traffic(bursts=[(5, 20_000)], work=[(0, 1), (10, 3)], long_share=0.05, long_work=5000)

    sizes = [message.size for message in traffic.messages(seed=1)]

    assert fmean(size for size in sizes if size < 100) == pytest.approx(2, rel=0.02)
    assert fmean(size > 100 for size in sizes) == pytest.approx(0.05, rel=0.1)
