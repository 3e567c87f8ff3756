import pytest

from queuescaler.scaling.settings import Settings
from queuescaler.simulation.autoscalers.hpa import SCALE_UP, Behavior, Hpa, Policy, Rules
from queuescaler.simulation.autoscalers.keda import Metric, ScaledObject, Trigger
from tests.support.simulated import world_with

UNUSED = Settings(60, 1)


def replicas_at(world, model, times):
    model.attach(world, UNUSED)
    return [world.run_until(time) or world.replicas for time in times]


def sizes(hpa, replicas, wanted):
    return [replicas := hpa.sync(15 * number, replicas, each) for number, each in enumerate(wanted)]


@pytest.mark.parametrize(("behavior", "expected"), [(None, [4, 8, 16, 20, 20]), (Behavior(), [5] * 5)])
def test_only_with_no_behavior_does_it_go_on_doubling_after_the_backlog_has_gone(behavior, expected):
    counts = sizes(Hpa(behavior, 1, 100), 1, [20] + [0] * 20)

    assert counts[:5] == expected
    assert counts[-2:] == [expected[-1], 1]


@pytest.mark.parametrize("behavior", [None, Behavior()])
def test_the_count_that_it_finds_is_kept_for_a_window(behavior):
    assert sizes(Hpa(behavior, 1, 100), 9, [2] * 21) == [9] * 20 + [2]


@pytest.mark.parametrize(("messages", "replicas"), [(3, 0), (4, 1)])
def test_it_wakes_only_above_the_activation_count(messages, replicas):
    model = ScaledObject((Trigger(Metric.LAG, 5, activation=3),), polling_interval=10)

    assert replicas_at(world_with(0, messages=messages), model, [9, 10]) == [0, replicas]


def test_pending_entries_do_not_show_a_backlog():
    model = ScaledObject((Trigger(Metric.PENDING, 5),), min_replicas=1)

    assert replicas_at(world_with(1, messages=1000), model, [100]) == [1]


def test_it_goes_between_the_idle_count_and_the_least():
    world = world_with(3, reading=False)
    model = ScaledObject((Trigger(Metric.LAG, 5),), cooldown_period=60, min_replicas=3, idle_replicas=0)
    world.timers.at(70, world.send)

    assert replicas_at(world, model, [59, 60, 89, 90]) == [3, 0, 0, 3]


def test_the_trigger_that_wants_most_decides():
    model = ScaledObject((Trigger(Metric.LAG, 10, share=0.2), Trigger(Metric.LAG, 20, share=0.8)))

    assert replicas_at(world_with(1, messages=100, reading=False), model, [100]) == [4]


@pytest.mark.parametrize(
    ("select", "expected"), [("Max", [72] * 4 + [64]), ("Min", [76] * 4 + [72]), ("Disabled", [80] * 5)]
)
def test_policies_limit_the_change_in_each_period(select, expected):
    down = Rules(0, (Policy("Pods", 4, 60), Policy("Percent", 10, 60)), select)

    assert sizes(Hpa(Behavior(down=down), 1, 100), 80, [10] * 5) == expected


def test_a_rise_must_last_for_the_scale_up_window():
    up = Rules(30, SCALE_UP.policies)

    assert sizes(Hpa(Behavior(up=up), 1, 100), 2, [2, 5, 2, 5, 5]) == [2, 2, 2, 2, 5]
