"""Whatever the workers and the autoscaler do, no message appears or vanishes, and a seed decides everything."""

import math
import tracemalloc
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuescaler.scaling.sample import Removal
from queuescaler.scaling.settings import Settings
from queuescaler.simulation.autoscalers.fixed_fleet import FixedFleet
from queuescaler.simulation.autoscalers.keda import Keda
from queuescaler.simulation.autoscalers.queue_scaler import QueueScaler
from queuescaler.simulation.scenario import Incident, Scenario, play, score_of
from queuescaler.simulation.traffic import Message, Traffic
from tests.support.simulated import world_with

CHOICES = {
    "slots": [1, 3],
    "prefetch": [1, 5, math.inf],
    "batch": [1, 4],
    "pod_rate_limit": [0.5, math.inf],
    "noack": [False, True],
    "grace": [0, 2, math.inf],
    "removal": list(Removal),
    "renew_every": [None, 0.7],
    "left_pending_share": [0, 0.3, 1],
    "failure_share": [0, 0.3],
    "max_length": [10, math.inf],
    "proves_losses": [False, True],
    "downstream_slots": [2, math.inf],
    "rate_limit": [3, math.inf],
    "minute_quota": [50, math.inf],
    "node_startup": [0, 8],
    "read_delay": [0, 3],
    "warm_up": [0, 10],
}
behaviours = st.fixed_dictionaries({name: st.sampled_from(values) for name, values in CHOICES.items()})
steps = st.lists(st.tuples(st.integers(0, 6), st.sampled_from([0, 0, 0.5, 1])), min_size=6, max_size=6)


@settings(max_examples=150)
@given(behaviours, steps)
def test_every_message_is_accounted_for(behaviour, steps):
    world = world_with(2, startup=2, pods_per_node=2, **behaviour)
    ledger, stream, readings = world.ledger, world.stream, [world.reading()]
    sent = list(Traffic(rate=[(0, 3), (60, 3)], bursts=[(15, 20)]).messages(seed=1))
    world.feed(sent)

    for replicas, evicted in steps:
        world.run_until(world.now + 10)
        world.cluster.scale(replicas)
        world.cluster.evict(evicted)
        readings.append(world.reading())
        assert world.fleet().replicas == replicas
        assert readings[-1].completed >= readings[-2].completed
        assert sum(held.entries for held in readings[-1].held) == readings[-1].in_flight
    world.cluster.scale(3)
    world.run_until(5000)

    assert not world.has_work
    assert not world.cluster.terminating
    assert stream.added == len(sent) + ledger.failed == ledger.begun + stream.trimmed + ledger.dropped
    never_claimed = ledger.killed + ledger.evicted if behaviour["noack"] else 0
    assert ledger.begun == ledger.succeeded + ledger.failed + never_claimed
    assert behaviour["left_pending_share"] or not stream.pending


def test_a_pod_is_paid_for_while_it_starts_and_while_it_stops():
    world = world_with(0, messages=1, startup=10, job=25)
    world.cluster.scale(1)
    world.run_until(20)

    world.cluster.scale(0)
    world.run_until(100)

    assert score_of(world)._asdict() == {
        "late": 0,
        "cost": 35 / 25,
        "starts": 1,
        "mean_wait": 10,
        "longest_wait": 10,
        "killed": 0,
        "messages": 1,
        "pod_seconds": 35,
    }


@pytest.mark.parametrize("noack", [False, True])
def test_messages_that_were_lost_or_still_wait_are_late(noack):
    world = world_with(messages=10, job=math.inf, max_length=8, prefetch=3, noack=noack)

    world.run_until(61)

    assert (score_of(world).late, score_of(world).longest_wait) == (0.9, 61)


@pytest.mark.parametrize("autoscaler", [QueueScaler(), Keda()], ids=["QueueScaler", "KEDA"])
def test_a_seed_decides_the_whole_run(autoscaler):
    scenario = Scenario(
        settings=Settings(60, 20),
        traffic=Traffic(rate=[(0, 1), (200, 6)]),
        incidents=[Incident(100, {"failure_share": 0.2}, evict=0.5)],
    )

    assert play(scenario, autoscaler) == play(scenario, autoscaler) != play(replace(scenario, seed=2), autoscaler)


def test_memory_does_not_grow_with_the_number_of_messages():
    def peak(count):
        tracemalloc.start()
        try:
            score = play(Scenario(settings=Settings(60, 20)), FixedFleet(12), (Message(n / 8) for n in range(count)))
            assert score.messages == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(20_000) < peak(2000) + 20_000  # bytes; a list of the waits would take 600 kB


def test_messages_out_of_order_are_refused():
    world = world_with()
    world.feed([Message(5), Message(3)])

    with pytest.raises(ValueError, match="out of order"):
        world.run_until(10)
