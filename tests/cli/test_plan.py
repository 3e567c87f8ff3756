import json

import pytest

from tests.support.command import queuescaler


@pytest.mark.parametrize(
    ("arguments", "replicas"),
    [
        ("--arrival-rate 200 --service-rate 50", 4),
        ("--arrival-rate 200 --service-rate 50 --backlog 180000 --drain-time 30m", 6),
        ("--arrival-rate 200 --service-rate 50 --backlog 180000 --drain-time 15m", 8),
        ("--arrival-rate 200 --service-rate 50 --target-utilization 70", 6),
        ("--arrival-rate 2.1 --service-rate 0.3", 7),
        ("--arrival-rate 200.01 --service-rate 50", 5),
        ("--arrival-rate 0 --service-rate 50", 0),
    ],
)
def test_the_formula(arguments, replicas):
    assert json.loads(queuescaler("plan", *arguments.split(), "--json").stdout)["replicas"] == replicas


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("--arrival-rate 1 --service-rate 0", "--service-rate"),
        ("--arrival-rate -1 --service-rate 1", "--arrival-rate"),
        ("--arrival-rate nan --service-rate 1", "--arrival-rate"),
        ("--arrival-rate inf --service-rate 1", "--arrival-rate"),
        ("--arrival-rate 1 --service-rate 1 --backlog 5", "--drain-time"),
        ("--arrival-rate 1 --service-rate 1 --backlog 5 --drain-time soon", "such as 90s"),
        ("--arrival-rate 1 --service-rate 1 --backlog 5 --drain-time 0s", "longer than 0s"),
    ],
)
def test_bad_input_is_named(arguments, named):
    result = queuescaler("plan", *arguments.split())

    assert result.exit_code == 2
    assert named in result.stderr


@pytest.mark.parametrize(("replicas", "drain", "wait", "utilization"), [(6, 1800, 600, 2 / 3), (4, None, 900, 1)])
def test_what_a_given_fleet_would_do(replicas, drain, wait, utilization):
    arguments = f"plan --arrival-rate 200 --service-rate 50 --backlog 180000 --replicas {replicas} --json"

    answer = json.loads(queuescaler(*arguments.split()).stdout)

    assert (answer["drainSeconds"], answer["waitSeconds"], answer["utilization"]) == (drain, wait, utilization)


def test_how_waiting_grows_with_utilization():
    slowdown = json.loads(queuescaler("plan", "--arrival-rate=2", "--service-rate=1", "--json").stdout)["slowdown"]

    assert list(slowdown["1"].values()) == [2, 5, 10, 20, 100]
    assert slowdown["2"]["50"] == round(1 / (1 - 0.5**2), 2)
