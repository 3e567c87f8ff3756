import json
import re

import pytest

from queuescaler.backtest.keda_baseline import find_scaled_object
from queuescaler.scaling.estimate.startup import Startup
from queuescaler.simulation import core
from queuescaler.simulation.autoscalers.hpa import Behavior, Policy, Rules
from queuescaler.simulation.autoscalers.keda import Metric, ScaledObject, Trigger
from tests.support.simulated import world_with

PEAK = [*range(120), *(120 + n / 10 for n in range(600)), *range(180, 400)]
LAG = {"stream": "jobs", "consumerGroup": "workers", "lagCount": "5"}


def scaled_object(metadata=LAG, **spec):
    return {"kind": "ScaledObject", "spec": {"triggers": [{"type": "redis-streams", "metadata": metadata}]} | spec}


def on_lists(*keys, **spec):
    return scaled_object(triggers=[{"type": "redis", "metadata": {"listName": key}} for key in keys], **spec)


@pytest.fixture
def against(tmp_path):
    def write(*objects):
        (tmp_path / "keda.yaml").write_text("\n---\n".join(map(json.dumps, objects)))
        return "--against", tmp_path / "keda.yaml"

    return write


def span_of(result):
    return int(re.search(r"cover ([\d,]+)s", result.notes)[1].replace(",", ""))


def test_the_json_has_ours_first_and_is_the_same_each_time(backtest, arrive, against):
    arrive(PEAK)

    first, second = (backtest("--json", *against(scaled_object())).json for _ in range(2))

    assert first == second
    assert (list(first), first["messages"]) == (["messages", "results"], len(PEAK))
    ours, fixed, keda = first["results"]
    assert list(ours) == list(fixed) == list(keda) == ["scaler", "latePercent", "podHours", "podStarts"]
    assert (ours["scaler"], keda["scaler"]) == ("QueueScaler", "KEDA")
    assert max(ours["latePercent"], fixed["latePercent"]) <= 1
    assert len(PEAK) / 3600 < ours["podHours"] < min(fixed["podHours"], keda["podHours"])


def test_the_fixed_fleet_is_just_on_time_and_every_row_has_the_same_short_span(backtest, arrive, against):
    arrive(PEAK)
    fixed = backtest("--json").json["results"][1]
    pods = int(fixed["scaler"].split()[-1])

    pinned = against(scaled_object(minReplicaCount=pods, maxReplicaCount=pods))
    result = backtest("--json", *pinned, minReplicas=pods - 1, maxReplicas=pods - 1)

    one_fewer, fixed, as_many = result.json["results"]
    assert one_fewer["latePercent"] > 1 >= fixed["latePercent"] == as_many["latePercent"]
    assert 399 < span_of(result) < 405
    hours = [pytest.approx(count * span_of(result) / 3600, rel=1e-4) for count in (pods - 1, pods, pods)]
    assert [row["podHours"] for row in result.json["results"]] == hours
    assert "too few to be on time" in result.notes


def test_a_longer_promise_costs_less(backtest, arrive, against, tmp_path):
    arrive(PEAK)

    result = backtest("--json", "--drain-time", "10s,2m", *against(scaled_object()), "--plot", tmp_path / "plot.svg")

    rows = result.json["results"]
    assert [row["drainTimeSeconds"] for row in rows] == [10] * 3 + [120] * 3
    assert rows[0]["podHours"] > rows[3]["podHours"]
    assert rows[1]["podHours"] > rows[4]["podHours"]
    assert rows[2]["latePercent"] > rows[5]["latePercent"]
    assert "drainTime of 2m" in (tmp_path / "plot.svg").read_text()


def test_the_table_says_that_it_is_simulated_and_where_each_figure_is_from(backtest, arrive):
    arrive(range(30))

    result = backtest("--concurrency", 4, "--startup-time", "7s", workers={"startupTime": "5s"}, serviceRate=2)

    assert result.stdout.startswith("Simulated: 30 messages over 29s, from the stream 'jobs'\n2024-01-01 00:00:00 to")
    assert re.search(r"30s +QueueScaler +0.00%", result.stdout)
    for text in ("takes 2s on average (from serviceRate)", "4 jobs at once (--concurrency)", "7s (--startup-time)"):
        assert text in result.notes


def test_a_price_adds_a_column_of_money(backtest, arrive):
    arrive(range(30))

    rows, table = backtest("--json", "--pod-hour-price=900").json["results"], backtest("--pod-hour-price=900").stdout

    assert [row["cost"] for row in rows] == pytest.approx([900 * row["podHours"] for row in rows], abs=0.001)
    assert re.search(rf"POD STARTS +COST\n.*QueueScaler.* {rows[0]['cost']:.2f}\n", table)


def test_the_core_is_not_told_the_flags(backtest, arrive, monkeypatch):
    arrive(range(10))
    calls, decide = [], core.decide
    monkeypatch.setattr(core, "decide", lambda *arguments: calls.append(arguments) or decide(*arguments))

    backtest("--job-duration", "2s", "--concurrency", 3, "--startup-time", "9s", workers={}, interval="5s")

    settings, sample, state = calls[0]
    assert (settings.service_rate, settings.concurrency, state.service.rate) == (None, None, None)
    assert (state.startup, sample.time) == (Startup(), 5)


def test_schedules_follow_the_messages_own_clock(backtest, arrive):
    arrive([3000, 4500])
    schedule = {"cron": "0 2 * * *", "timeZone": "Europe/Paris", "duration": "6m", "minReplicas": 11}

    plain, scheduled = (backtest("--json", schedules=each).json["results"][0] for each in ([], [schedule]))

    assert scheduled["podHours"] - plain["podHours"] == pytest.approx(1, rel=0.05)
    assert scheduled["podStarts"] == 10


def test_a_burst_is_paid_for_until_it_is_done(backtest, arrive):
    arrive([0] * 600)

    result = backtest("--json", "--start-replicas", 2, maxReplicas=2)

    ours = result.json["results"][0]
    assert ours["podHours"] == pytest.approx(600 / 3600, rel=0.1)
    assert (ours["latePercent"], ours["podStarts"]) == (pytest.approx(90, abs=2), 0)


def test_messages_that_keda_never_wakes_for_are_late_and_add_no_long_tail(backtest, arrive, against):
    arrive(range(3))

    result = backtest("--json", *against(scaled_object(LAG | {"activationLagCount": "3"})), minReplicas=0)

    assert result.json["results"][2] == {"scaler": "KEDA", "latePercent": 100, "podHours": 0, "podStarts": 0}
    assert "KEDA left 3 of the messages unfinished" in result.notes
    assert span_of(result) < 35


def test_a_scaled_object_that_falls_behind_adds_no_long_tail(backtest, arrive, against):
    arrive(PEAK)

    result = backtest("--json", *against(scaled_object(minReplicaCount=1, maxReplicaCount=1)))

    assert result.json["results"][2]["latePercent"] > 80
    assert span_of(result) == pytest.approx(1.1 * (399 + 30), abs=2)


@pytest.mark.parametrize(
    ("metadata", "trigger"),
    [
        (LAG | {"activationLagCount": 2}, Trigger(Metric.LAG, 5, 2)),
        ({"consumerGroup": "workers", "lagCount": "", "streamLength": "9"}, Trigger(Metric.PENDING, 5)),
        ({"streamLength": "9", "lagCount": "3"}, Trigger(Metric.LENGTH, 9)),
    ],
)
def test_the_metric_is_chosen_as_keda_does(metadata, trigger):
    assert find_scaled_object([scaled_object(metadata)], "worker").model({}) == ScaledObject((trigger,))


def test_a_list_trigger_scales_as_lag_count_does(backtest, arrive, against):
    arrive(PEAK)
    on_a_list = {"type": "redis", "metadata": {"listName": "celery", "listLength": LAG["lagCount"]}}

    lists = backtest("--json", *against(scaled_object(triggers=[on_a_list])))
    streams = backtest("--json", *against(scaled_object()))

    assert lists.json == streams.json


@pytest.mark.parametrize("second", ["bull:mail:active", "bull:mail:delayed", "bull:other:wait"])
def test_a_second_trigger_does_not_make_keda_later(backtest, arrive, against, second):
    arrive(PEAK)

    one, two = (
        backtest("--json", *against(on_lists("bull:mail:wait", *more)), drainTime="15s").json["results"][2]
        for more in ([], [second])
    )

    assert 0 < two["latePercent"] <= one["latePercent"]


@pytest.mark.parametrize(
    ("waiting", "running"),
    [("bull:mail:wait", "bull:mail:active"), ("rq:queue:mail", "rq:wip:mail"), ("active", "unacked")],
)
def test_each_trigger_sees_its_own_whole_key(waiting, running):
    world = world_with(3, messages=10, job=600)
    world.run_until(1)

    model = find_scaled_object([on_lists(waiting, running)], "worker").model({})

    assert [trigger.measure(world.stream) for trigger in model.triggers] == [7, 3]


def test_an_empty_behavior_is_not_the_same_as_none(backtest, arrive, against):
    arrive([0] * 300 + [400])
    empty = {"horizontalPodAutoscalerConfig": {"behavior": {}}}
    objects = (scaled_object(advanced=each, minReplicaCount=1) for each in ({}, empty))

    without, given = (backtest("--json", *against(each)) for each in objects)

    assert without.json["results"][2]["podStarts"] == pytest.approx(285 / 5, abs=2)  # the first sync saw 285 or so
    assert given.json["results"][2]["podStarts"] == 19  # 1, 5, 10 and 20 pods, by when the backlog has gone
    assert ["With no `behavior`" in each.notes for each in (without, given)] == [True, False]


def test_the_workloads_own_scaled_object_is_read_and_what_is_left_out_is_named():
    down = {"stabilizationWindowSeconds": 0, "policies": [{"type": "Pods", "value": 1, "periodSeconds": 60}]}
    ours = scaled_object(scaleTargetRef={"name": "worker"}, pollingInterval=5, cooldownPeriod=0, minReplicaCount=2)
    ours["spec"] |= {
        "idleReplicaCount": 0,
        "advanced": {"horizontalPodAutoscalerConfig": {"behavior": {"scaleDown": down}}},
    }
    ours["spec"]["triggers"].append({"type": "cron"})

    found = find_scaled_object([scaled_object(), ours], "worker")

    rules = Rules(0, (Policy("Pods", 1, 60),))
    assert found.model({}) == ScaledObject((Trigger(Metric.LAG, 5),), 5, 0, 2, 100, 0, Behavior(down=rules))
    assert "Not modelled: the 'cron' trigger." in found.assumptions(["jobs"], {})


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([{"kind": "Secret"}], "nothing of kind ScaledObject"),
        ([scaled_object(), scaled_object()], "0 of its 2 ScaledObjects scale 'worker'"),
        ([scaled_object(triggers=[{"type": "cpu"}])], "no Redis Streams trigger"),
        ([on_lists("bull:mail:delayed")], "holds jobs that wait or run"),
        ([scaled_object({"lagCount": "many"})], "metadata.lagCount"),
        ([scaled_object(minReplicaCount=101)], "must not be above maxReplicaCount"),
    ],
)
def test_a_scaled_object_that_cannot_be_modelled(backtest, against, objects, message):
    result = backtest(*against(*objects))

    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give --job-duration"),
        (["--job-duration", "1s"], "Give --startup-time"),
        (["--drain-time", "10s,soon"], "--drain-time: each must be a duration"),
        (["--drain-time", "5ms"], "from 1s to 168h"),
        (["--pod-hour-price", "nan"], "must be a number from 0"),
        (["--pod-hour-price", "-1"], "must be a number from 0"),
        (["--arrivals", "jobs_total"], "needs --prometheus"),
        (["--prometheus", "http://127.0.0.1:1", "--recording", __file__], "not both"),
        (["--plot", "plot.txt"], "must end in"),
    ],
)
def test_what_is_missing_is_said_before_redis_is_read(backtest, arguments, message):
    result = backtest(*arguments, workers={})

    assert result.exit_code == 2
    assert message in result.stderr
    assert "Reading" not in result.stderr
