from dataclasses import replace
from itertools import pairwise

import pytest

from benchmarks import decisions
from queuescaler.scaling.decision import Estimates
from queuescaler.scaling.sample import Sample
from queuescaler.scaling.settings import Settings
from queuescaler.simulation.autoscalers.fixed_fleet import FixedFleet
from queuescaler.simulation.autoscalers.hpa import SCALE_DOWN, Behavior, Hpa
from queuescaler.simulation.autoscalers.keda import Keda
from queuescaler.simulation.autoscalers.queue_scaler import QueueScaler
from queuescaler.simulation.core import Core
from queuescaler.simulation.scenario import Scenario, parse_scenario, prepare
from queuescaler.simulation.traffic import Traffic
from tests.support.simulated import world_with


def replicas_at(world, times):
    return [world.run_until(time) or world.replicas for time in times]


@pytest.mark.parametrize(("wanted", "replicas"), [(17.5, 18), (18.5, 20), (21.9, 20), (22.1, 23)])
def test_the_hpa_ignores_a_tenth_either_way(wanted, replicas):
    assert Hpa(Behavior(down=replace(SCALE_DOWN, window=0)), 1, 100).sync(0, 20, wanted) == replicas


@pytest.mark.parametrize(("window", "counts"), [(None, [0, 4, 8, 16, 30, 30]), (300, [0, 5, 10, 20, 30, 30])])
def test_keda_wakes_at_a_poll_and_then_doubles_up_to_a_pod_for_five_messages(window, counts):
    world = world_with(0, messages=150, reading=False)
    Keda(stabilization_window=window).attach(world, Settings(60, 100, min_replicas=0))

    assert replicas_at(world, [29, 30, 45, 60, 75, 90]) == counts


def test_keda_holds_its_peak_for_five_minutes_and_sleeps_after_the_cooldown():
    world = world_with(10, messages=50, reading=False)
    Keda(cooldown_period=600).attach(world, Settings(60, 100, min_replicas=0))
    world.run_until(30)

    world.change(reading=True)

    assert replicas_at(world, [329, 330, 629, 630]) == [10, 1, 1, 0]


@pytest.mark.parametrize(("counts_pending", "replicas"), [(False, 1), (True, 4)])
def test_keda_sees_jobs_in_progress_only_in_the_streams_length(counts_pending, replicas):
    world = world_with(4, messages=4, job=600)
    Keda(threshold=1, counts_pending=counts_pending).attach(world, Settings(60, 100))

    assert replicas_at(world, [400]) == [replicas]


@pytest.mark.parametrize(("through_hpa", "falls_at"), [(False, 2), (True, 15)])
def test_our_scale_down_waits_for_the_hpa(through_hpa, falls_at):
    world = world_with(10)
    QueueScaler(Estimates(longest_job=1), through_hpa=through_hpa).attach(world, Settings(60, max_replicas=3))

    assert replicas_at(world, [falls_at - 1, falls_at]) == [10, pytest.approx(2, abs=1)]


def test_our_scale_up_does_not():
    world = world_with(1)
    QueueScaler().attach(world, Settings(60, 10, min_replicas=5))

    assert replicas_at(world, [2]) == [5]


@pytest.mark.parametrize(("upset", "remembers"), [(Core.restart, False), (Core.fail_over, True), (Core.edit, True)])
def test_only_a_restart_forgets_the_service_rate(upset, remembers):
    world, core = world_with(2, messages=400, job=0.25), Core()

    def decide():
        return core.decide(Settings(60, 2), Sample(world.now, world.reading(), world.fleet()))

    world.timers.every(2, decide)
    world.run_until(61)
    upset(core)

    assert decide().estimates.service_rate == (pytest.approx(4, rel=0.1) if remembers else None)


def test_a_scenario_is_one_flat_table_and_its_incidents_happen():
    table = {"drain_time": 9, "max_replicas": 5, "initial_replicas": 2, "removal": "last_first", "bursts": [[20, 3]]}
    scenario = parse_scenario(table | {"incidents": [{"at": 10, "reading": False, "evict": 0.5, "unready_for": 99}]})
    world = prepare(scenario, FixedFleet(2))

    world.run_until(40)

    assert (world.reading().waiting, world.cluster.starts, world.fleet().ready) == (3, 1, 1)
    assert scenario.behaviour.reading, "a run leaves the scenario as it was"


@pytest.mark.parametrize("mistake", [{"slot": 2}, {"incidents": [{"at": 1, "slot": 2}]}, {"slots": 0}])
def test_a_mistake_in_a_scenario_is_refused_by_name(mistake):
    with pytest.raises((TypeError, ValueError), match="slot"):
        parse_scenario({"drain_time": 9, "max_replicas": 5} | mistake)


def test_the_benchmarks_curves_go_forward_in_time():
    curves = [curve for each in decisions.load().values() for curve in (each.traffic.rate, each.traffic.work)]

    assert curves
    assert all(before[0] <= after[0] for curve in curves for before, after in pairwise(curve))


def test_the_benchmark_tunes_keda_to_be_on_time_for_less():
    scenario = Scenario(settings=Settings(120, 30), traffic=Traffic(rate=[(0, 1), (150, 4)]))

    row = decisions.measure(scenario, grid=True)

    assert decisions.on_time(row.tuned)
    assert row.tuned.cost < row.stock.cost
