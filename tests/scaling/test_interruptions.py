"""An edit, a pause or a failover must not undo what was learned. Each is held against a run that was left alone."""

import pytest

from tests.support.timeline import MINUTES, Timeline, counts


def edit(world, rate):
    world.edit(max_replicas=world.settings.max_replicas + 1)


def pause(world, rate):
    world.edit(paused_at=world.replicas)
    world.run(10, rate)
    world.edit(paused_at=None)


def fail_over(world, rate):
    world.run(10, rate, sampled=False)
    world.core.fail_over()


interruptions = pytest.mark.parametrize("interrupt", [edit, pause, fail_over])


@interruptions
def test_a_fleet_held_for_a_saturated_database_stays_held(seed, interrupt):
    def held():
        world = Timeline(seed, replicas=9)
        world.run(3 * MINUTES, rate=7.5)
        world.set(downstream_slots=12).run(6 * MINUTES, rate=16)
        return world

    world, control = held(), held()
    assert world.replicas <= 14

    interrupt(world, rate=16)

    assert max(counts(world.run(MINUTES, rate=16))) <= max(13, *counts(control.run(70, rate=16))) + 1


@interruptions
def test_a_drain_that_is_half_done_goes_on_at_its_pace(seed, interrupt):
    def draining():
        world = Timeline(seed, replicas=5, drain_time=5 * MINUTES)
        world.run(3 * MINUTES, rate=4)
        world.burst(1800)
        world.run(3 * MINUTES, rate=4)
        return world

    world, control = draining(), draining()

    interrupt(world, rate=4)

    assert max(counts(world.run(3 * MINUTES, rate=4))) <= max(counts(control.run(3 * MINUTES, rate=4))) + 1
    assert max(world.waits) < 5 * MINUTES
