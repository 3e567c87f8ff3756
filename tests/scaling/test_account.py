"""The account of waits and cost, against what really happened in the simulator."""

from dataclasses import replace

import pytest

from benchmarks.decisions import load
from queuescaler.scaling.decide import decide
from queuescaler.scaling.report.totals import WAIT_BOUNDS, on_time_percent
from queuescaler.scaling.sample import Fleet, Problem, Reading, Sample, Share, Unknown
from queuescaler.scaling.settings import Settings
from queuescaler.scaling.state import State
from queuescaler.simulation.autoscalers.queue_scaler import QueueScaler
from queuescaler.simulation.scenario import parse_scenario, prepare

SCENARIOS = load()
SETTINGS = Settings(drain_time=10, max_replicas=1)
BURSTS = {"drain_time": 30, "max_replicas": 30, "initial_replicas": 4, "grace": 600, "work": [[0, 0.7]]}
BURSTS |= {"rate": [[0, 3], [600, 3]], "bursts": [[100, 300], [400, 200]]}


def play(scenario, keep_waits=False, sampler_sees_buffers=True):
    decisions = [None]
    world = prepare(scenario, QueueScaler(on_decision=lambda _, decision: decisions.__setitem__(0, decision)))
    if not sampler_sees_buffers:
        reading = world.reading
        world.reading = lambda: replace(reading(), buffered=0, buffered_age=None)
    world.ledger.waits = [] if keep_waits else None
    while (arrival := world.next_arrival) is not None:
        world.run_until(arrival)
    end = 3 * world.now + 1000
    while world.has_work and world.now < end:
        world.run_until(world.now + 10)
    world.run_until(world.now + 2)
    return world, decisions[0].account.totals


def late_shares(world, totals):
    return world.ledger.late / world.ledger.begun, totals.late / totals.started


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIOS)
def test_the_late_share_is_within_a_point_or_a_tenth(name):
    """With a shorter promise than the workload's own, since QueueScaler keeps that and nothing would be late."""
    scenario = SCENARIOS[name]
    hurried = replace(scenario.settings, drain_time=max(3, scenario.settings.drain_time / 10))
    settings = replace(hurried, max_replicas=max(scenario.initial_replicas, hurried.max_replicas // 3))

    world, totals = play(replace(scenario, settings=settings))

    true, counted = late_shares(world, totals)
    print(f"RESULT {name}: {true:.2%} were late, and {counted:.2%} were counted")
    assert counted == pytest.approx(true, abs=0.01, rel=0.1)
    assert totals.pod_seconds == pytest.approx(world.cluster.pod_seconds, rel=0.03)


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize(
    "habit",
    [
        {"prefetch": float("inf")},
        {"prefetch": float("inf"), "consumer_names": "shared"},
        {"prefetch": 100},
        {"prefetch": 100, "slots": 4, "work": [[0, 3]]},
        {"prefetch": 10, "work": [[0, 5]], "rate": [[0, 0.5], [600, 0.5]], "bursts": [[100, 60]]},
        {"prefetch": 20, "slots": 20, "work": [[0, 40]]},
        {"batch": 50, "batch_overhead": 20},
    ],
    ids=str,
)
@pytest.mark.slow
def test_time_in_a_buffer_is_waiting_and_time_in_a_job_is_not(habit, seed):
    true, counted = late_shares(*play(parse_scenario(BURSTS | habit | {"seed": seed})))

    print(f"RESULT {habit}: {true:.2%} were late, and {counted:.2%} were counted")
    assert counted == pytest.approx(true, abs=0.02, rel=0.2)


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("habit", [{"prefetch": float("inf"), "consumer_names": "shared"}, {"prefetch": 100}], ids=str)
def test_a_recording_that_does_not_say_what_is_buffered(habit, seed):
    true, counted = late_shares(*play(parse_scenario(BURSTS | habit | {"seed": seed}), sampler_sees_buffers=False))

    print(f"RESULT {habit}: {true:.2%} were late, and {counted:.2%} were counted")
    assert counted == pytest.approx(true, abs=0.02, rel=0.2)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_histogram_and_the_busy_time(seed):
    table = {"drain_time": 60, "max_replicas": 8, "seed": seed, "rate": [[0, 3], [900, 3]], "bursts": [[300, 900]]}

    world, totals = play(parse_scenario(table), keep_waits=True)

    waits = world.ledger.waits
    shares = [sum(wait <= bound for wait in waits) / len(waits) for bound in WAIT_BOUNDS]
    assert len(waits) - 10 <= totals.started <= len(waits), "all but those before the first sample"
    assert [count / totals.started for count in totals.waits_up_to] == pytest.approx(shares, abs=0.03)
    assert totals.wait_seconds == pytest.approx(sum(waits), rel=0.02)
    assert totals.busy_pod_seconds == pytest.approx(world.ledger.work_seconds, rel=0.05)


def decisions_on(*timed_readings):
    state = State()
    for time, queue in timed_readings:
        decision, state = decide(SETTINGS, Sample(time, queue, Fleet(1, 1)), state)
        yield decision


def flowing(start, end):
    """Ten a second, and none waits."""
    return [(time, Reading(0, 0, None, 10 * time, 10 * time)) for time in range(start, end, 2)]


def percent(decision):
    return on_time_percent(decision.estimates.last_hour)


def test_ids_that_are_not_times_give_unknown():
    *_, last = decisions_on(*((time, Reading(5, 0, None, 10 * time + 5, 10 * time)) for time in range(0, 60, 2)))

    assert (percent(last), last.account.knows_waits, last.account.totals.started, last.account.totals.uncounted) == (
        None,
        False,
        0,
        580,
    )


@pytest.mark.parametrize("meanwhile", [[], [(time, Unknown(Problem.REDIS_UNREACHABLE, "")) for time in (102, 104)]])
def test_missed_samples_give_unknown_until_they_are_an_hour_old(meanwhile):
    samples = [*flowing(0, 101), *meanwhile, *flowing(160, 3900)]

    by_time = {time: decision for (time, _), decision in zip(samples, decisions_on(*samples), strict=True)}

    assert [percent(by_time[time]) for time in (100, 160, 1000, 3898)] == [100, None, None, 100]
    assert (
        by_time[160].account.knows_waits,
        by_time[162].account.knows_waits,
        by_time[3898].account.totals.uncounted,
    ) == (False, True, 600)


@pytest.mark.parametrize(("seconds", "expected"), [(10, 100), (200, None)])
def test_jobs_that_overtake_a_starved_one_are_not_called_late(seconds, expected):
    samples = ((time, Reading(1, 0, time, 10 * time + 1, 10 * time, in_order=False)) for time in range(0, seconds, 2))

    *_, last = decisions_on(*samples)

    assert (percent(last), last.account.totals.late) == (expected, 0)


def test_a_gap_too_short_to_hide_a_late_message_is_counted():
    *_, last = decisions_on(*flowing(0, 21), (22, Unknown(Problem.REDIS_UNREACHABLE, "")), *flowing(24, 31))

    assert (percent(last), last.account.totals.started) == (100, 300)


def test_late_messages_leave_the_share_after_an_hour():
    samples = [(-2, Reading(1, 0, 60, 0, -1)), *flowing(0, 3700)]

    by_time = {time: decision for (time, _), decision in zip(samples, decisions_on(*samples), strict=True)}

    assert [percent(by_time[time]) for time in (0, 8, 3000, 3698)] == [0, 98.76, 99.99, 100]


def test_an_old_message_in_one_stream_does_not_make_those_of_another_late():
    def both(time, urgent):
        shares = Share("urgent", "g", urgent), Share("bulk", "g", Reading(50, 0, 100 + time, 50, 0))
        return time, Reading(50, 0, 100 + time, urgent.arrived + 50, urgent.completed, shares=shares)

    *_, last = decisions_on(*(both(*sample) for sample in flowing(0, 61)))

    assert (last.account.totals.started, last.account.totals.late) == (600, 0)
