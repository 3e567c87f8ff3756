from itertools import groupby

from queuescaler.scaling.decision import PressureState
from tests.support.timeline import MINUTES, Timeline


def states(decisions):
    return [state for state, _ in groupby(decision.pressure.state for decision in decisions)]


def test_at_max_replicas_it_goes_to_shed_and_back_once(seed):
    world = Timeline(seed, replicas=3, max_replicas=3)
    world.run(5 * MINUTES, rate=2)

    world.run(6 * MINUTES, rate=4)
    pressure, waiting = world.last.pressure, len(world.waiting)
    world.run(15 * MINUTES, rate=2)

    assert states(world.decisions) == [
        PressureState.OK,
        PressureState.DEGRADE,
        PressureState.SHED,
        PressureState.DEGRADE,
        PressureState.OK,
    ]
    assert abs(pressure.expected_wait - waiting / 3) < 10
    assert 1 <= pressure.retry_after <= 60


def test_a_batch_that_scaling_will_drain_in_time_is_no_reason_to_slow_down(seed):
    world = Timeline(seed, replicas=2, drain_time=300, service_rate=1)
    world.run(MINUTES, rate=1)
    world.burst(3000)

    assert states(world.run(10 * MINUTES, rate=1)) == [PressureState.OK]


def test_producers_that_obey_it_keep_the_promise_at_twice_the_capacity_and_it_does_not_flap(seed):
    world = Timeline(seed, replicas=5, max_replicas=5)
    world.run(2 * MINUTES, rate=4)

    for _ in range(15 * MINUTES // 2):
        world.run(2, rate=0 if world.last.pressure.state is PressureState.SHED else 10)

    stays = [2 * len(list(run)) for _, run in groupby(each.pressure.state for each in world.decisions)]
    assert max(world.waits) < 60
    assert world.completed > 0.95 * 5 * 15 * MINUTES
    assert min(stays[:-1]) >= 10


def test_stalled_workers_mean_shed_even_far_below_max_replicas(seed):
    world = Timeline(seed, replicas=3)
    world.run(5 * MINUTES, rate=2)

    world.set(reading=False).run(MINUTES, rate=2)

    assert world.last.pressure.state is PressureState.SHED
