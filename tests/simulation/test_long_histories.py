"""Each shortcut that a backtest takes gives what the plain simulation does."""

from random import Random

import pytest

from queuescaler.scaling.settings import Settings
from queuescaler.simulation import core
from queuescaler.simulation.autoscalers.fixed_fleet import begin_times, smallest
from queuescaler.simulation.autoscalers.queue_scaler import QueueScaler
from queuescaler.simulation.behaviour import Behaviour
from queuescaler.simulation.components import stream
from queuescaler.simulation.components.stream import ReplayedStream
from queuescaler.simulation.scenario import Scenario, prepare
from queuescaler.simulation.traffic import Message, Traffic
from queuescaler.simulation.world import World

MESSAGES = list(Traffic(rate=((0, 2), (100, 12), (200, 2)), bursts=[(50, 200)]).messages(seed=1))


def decided(decision):
    """Without the account of the last hour, which stands still with the core's clock and decides nothing."""
    known = decision.estimates
    rates = known.arrival_rate, known.service_rate, known.concurrency, known.startup, known.limit
    return decision.replicas, decision.reason, decision.message, decision.busy_pods, rates


def waits_in(world):
    world.feed(MESSAGES)
    world.run_until(2000)
    return world.ledger.waits


@pytest.mark.parametrize(("pods", "slots"), [(1, 1), (7, 1), (3, 4), (500, 1)])
def test_a_fixed_fleets_waits_need_no_world(pods, slots):
    world = World(Behaviour(job=0.8, slots=slots), replicas=pods, drain_time=60, seed=1, keep_waits=True)

    waits = [begin - arrival for arrival, begin, _ in begin_times(MESSAGES, pods * slots, 0.8)]

    assert waits == pytest.approx(waits_in(world), abs=1e-6)


def test_the_search_finds_the_least_count_that_is_enough():
    assert [smallest(least.__le__) for least in range(1, 70)] == list(range(1, 70))


def test_a_replayed_stream_holds_only_the_head_of_its_backlog(monkeypatch):
    monkeypatch.setattr(stream, "LOADED_ENTRIES", 7)
    options = {"replicas": 6, "drain_time": 60, "seed": 1, "keep_waits": True}
    plain = World(Behaviour(), **options)
    replayed = World(Behaviour(), new_stream=lambda each: ReplayedStream(each, lambda n: MESSAGES[n:]), **options)
    plain.feed(MESSAGES)
    replayed.feed(MESSAGES)

    for time in range(5, 400, 5):
        plain.run_until(time)
        replayed.run_until(time)
        assert replayed.reading() == plain.reading()
        assert len(replayed.stream.waiting) <= 7

    assert replayed.ledger == plain.ledger


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [Settings(10, 20, min_replicas=0), Settings(60, 20), Settings(30, 20, min_replicas=0, scale_down_delay=700)],
)
def test_skipping_idle_time_changes_no_decision(settings, monkeypatch):
    random = Random(1)
    times = sorted(
        start + random.uniform(0, 60) for start in (0, 3111, 7600) for _ in range(200)
    )  # a reserve lasts an hour
    asked, decide = [], core.decide
    monkeypatch.setattr(core, "decide", lambda *arguments: asked.append(1) or decide(*arguments))

    def play(*, skips):
        decisions = {}
        asked.clear()
        scaler = QueueScaler(
            skips_idle_time=skips,
            scheduled=lambda time: 3 * (7300 < time < 7500),
            on_decision=lambda sample, each: decisions.update({sample.time: decided(each)}),
        )
        prepare(Scenario(settings=settings), scaler, map(Message, times)).run_until(7900)
        standing = None
        return [standing := decisions.get(time, standing) for time in range(2, 7901, 2)], len(asked)

    (plain, every_sample), (skipping, fewer) = play(skips=False), play(skips=True)

    assert skipping == plain
    assert fewer < every_sample


def test_the_day_after_a_lone_message_is_hardly_sampled():
    """The average of arrivals never quite forgets it."""
    sampled = []
    scaler = QueueScaler(skips_idle_time=True, on_decision=lambda sample, _: sampled.append(sample.time))

    prepare(Scenario(settings=Settings(60, 20)), scaler, [Message(9), Message(86_399)]).run_until(86_400)

    assert sampled[-2] < 1200
    assert sampled[-1] == 86_400
