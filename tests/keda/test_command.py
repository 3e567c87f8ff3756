"""The command as a whole."""

import pytest
import yaml

from queuescaler.cli.inputs.manifests import read_manifest
from queuescaler.keda.convert import Options, convert_all
from tests.keda.inputs import ADDRESS, SAMPLE, convert, deployment, run, scaled_object, trigger
from tests.support.command import queuescaler

PAUSED, OUR_PAUSE = "autoscaling.keda.sh/paused", "queuescaler.io/paused-replicas"


def test_the_sample_gives_valid_queuescalers_that_only_advise(tmp_path):
    result = queuescaler("from-keda", "-f", SAMPLE, "-f", SAMPLE, "--drain-time", "90s")
    output = tmp_path / "output.yaml"
    output.write_bytes(result.stdout_bytes)
    specs = [read_manifest(output, each["metadata"]["name"]).spec for each in yaml.safe_load_all(result.stdout)]

    assert result.exit_code == 0
    assert [(spec.mode, spec.drain_time, spec.interval) for spec in specs] == [("Advise", 90, 2)] * 9
    assert [(spec.min_replicas, spec.max_replicas) for spec in specs[:3]] == [(0, 100), (0, 20), (1, 8)]
    assert specs[1].fallback_replicas == 4
    assert specs[1].redis.groups() == [("emails", "senders"), ("emails:retry", "retriers")]
    assert [schedule.min_replicas for schedule in specs[2].schedules] == [8, 8]
    assert [spec.redis.library.names for spec in specs[6:]] == [["video"], ["celery", "billing"], ["exports"]]
    assert "hunter2" not in result.output
    for setting in (
        "pollingInterval",
        "cooldownPeriod",
        "minReplicaCount",
        "fallback.failureThreshold",
        "triggers[0].metadata.lagCount",
        "triggers[1].metadata.activationLagCount",
        "triggers[3] (cpu)",
        "advanced.horizontalPodAutoscalerConfig.behavior.scaleDown",
        "the label team",
    ):
        assert f"dropped: {setting}. " in result.stderr
    assert "to do: Turn advanced.restoreToOriginalReplicaCount off" in result.stderr


@pytest.mark.parametrize(
    ("kind", "note"),
    [
        ("cpu", "dropped: triggers[1] (cpu). The pods' measured rate takes its place"),
        ("memory", "dropped: triggers[1] (memory). Nothing watches memory"),
        ("kafka", "to do: Check that the workers can do without triggers[1] (kafka)"),
    ],
)
def test_a_dropped_trigger_says_what_follows(kind, note):
    assert note in convert(scaled_object(trigger(address=ADDRESS), {"type": kind}))[1]


def test_one_that_is_refused_costs_the_others_nothing():
    job, twin = scaled_object() | {"kind": "ScaledJob"}, scaled_object(maxReplicaCount=3)
    result = run(scaled_object(name="bad", minReplicaCount=101), job, scaled_object(), twin, scaled_object(name="Caps"))

    assert result.exit_code == 1
    assert yaml.safe_load(result.stdout)["metadata"] == {"name": "jobs", "namespace": "shop"}
    assert "shop/bad:\n  not converted: the QueueScaler would not be valid" in result.stderr
    assert "Converted 1 of 5." in result.stderr


@pytest.mark.parametrize(
    ("annotations", "status", "expected"),
    [
        ({f"{PAUSED}-replicas": "0", PAUSED: "true"}, {}, {OUR_PAUSE: "0"}),
        ({PAUSED: "true"}, {"replicas": 7}, {OUR_PAUSE: "7"}),
        ({PAUSED: "false"}, {"replicas": 7}, None),
        ({PAUSED: "true"}, {}, None),
        ({f"{PAUSED}-scale-in": "true"}, {}, None),
    ],
)
def test_pauses(annotations, status, expected):
    manifest, notes = convert(
        scaled_object(annotations=annotations), deployment() | {"spec": {"replicas": 7}, "status": status}
    )

    assert manifest["metadata"].get("annotations") == expected
    assert ("paused" in notes) == (annotations != {PAUSED: "false"})


def test_a_trigger_with_no_group_takes_its_twins_or_the_option():
    triggers = [trigger(address=ADDRESS, consumerGroup=None, stream=name) for name in ("jobs", "other")]
    manifest, _ = convert(scaled_object(*triggers, trigger(address=ADDRESS)), options=["--group", "g"])

    assert manifest["spec"]["redis"]["streams"] == [
        {"name": "jobs", "group": "workers"},
        {"name": "other", "group": "g"},
    ]


@pytest.mark.parametrize("text", ["y", "1e3", "0o7", "null", "a:", "a\n---\nkind: Pod", "\x1b[2Jx", "\u202ex", "주문"])
def test_a_users_text_stays_text(text):
    result = run(scaled_object(trigger(address=ADDRESS, stream=text, **{text: "x"})))

    assert yaml.safe_load(result.stdout)["spec"]["redis"]["streams"] == [{"name": text}]
    assert f"name: {text}\n" not in result.stdout
    assert result.output.replace("\n", "").isprintable()
    assert "\nkind: Pod" not in result.output


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def test_no_misplaced_value_causes_a_traceback():
    documents = list(yaml.safe_load_all(SAMPLE.read_text()))
    for objects in (documents[1:3], documents[3:6], documents[6:12], documents[12:]):
        for holder, key in [place for each in objects for place in places(each)]:
            original = holder[key]
            for wrong in (None, -1, [{}], {1: 2}):
                holder[key] = wrong
                list(convert_all(objects, Options("1m")))
            holder[key] = original


@pytest.mark.parametrize(
    "options", [["--drain-time", "10ms"], ["--drain-time", "60"], ["--keda-namespace", "a@b"], ["--library", "sidekiq"]]
)
def test_bad_options(options):
    result = run(scaled_object(), options=options)
    assert (result.exit_code, result.stdout) == (2, "")


def test_a_misspelt_kind_is_not_passed_over():
    result = run(scaled_object() | {"apiVersion": "keda.sh/v1alpha1", "kind": "scaledobject"})
    assert result.exit_code == 1
    assert "its kind must be ScaledObject" in result.stderr


def test_an_input_with_no_scaledobject():
    result = run(deployment())
    assert (result.exit_code, result.stderr) == (2, "error: the input has nothing of kind ScaledObject\n")
