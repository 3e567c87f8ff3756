"""The main job: real messages, real pods and the real HPA. It is run again with --beside-another-server."""

import pytest

from e2e.harness import kube, release
from e2e.harness.app import JOB, NEVER_SCHEDULED, PLAIN_WORKER, WORKER
from tests.support.waiting import wait_for


def test_a_steady_load_worth_three_and_a_half_workers_settles_at_four_or_five(app, with_hpa):
    app.start_workers(code=PLAIN_WORKER)
    app.apply_scaler()
    app.start_load(3.5 / JOB)

    app.wait_until_settled(4, 5, messages=1400, at_most=7)  # it has a backlog to clear first

    print("serviceRate", app.status()["serviceRate"], "replicas", app.replicas())
    assert app.status()["serviceRate"] == pytest.approx(1 / JOB, rel=0.15)
    assert kube.condition(app.scaler(), "Scaling") == ("True", "Scaling" if with_hpa else "Direct")
    assert kube.condition(app.hpa(), "ScalingActive") == (("True", "ValidMetricFound") if with_hpa else (None, None))
    app.finish()


def test_a_burst_is_drained_in_time_and_then_the_deployment_shrinks(app, with_hpa):
    app.start_workers()
    app.apply_scaler(drainTime="90s")
    app.wait_for_condition("Ready", "True")

    app.send(2000)  # 400 s for one pod
    app.finish()

    longest = max(note["waited"] for note in app.done())
    print("longest wait", longest, "pods", len({note["by"] for note in app.done()}))
    assert longest < 90
    assert app.done_count() == 2000
    app.wait_for_replicas(1)
    if with_hpa:
        wait_for(lambda: any("below target" in event for event in app.events("SuccessfulRescale")), "the HPA's event")


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "ReplicaSet"])
def test_an_idle_workload_reaches_zero_and_one_message_wakes_it(app, kind):
    app.start_workers(kind=kind, code=PLAIN_WORKER)
    app.apply_scaler(minReplicas=0, scaleTargetRef={"kind": kind, "name": WORKER})
    wait_for(lambda: not kube.items("Pod", app.namespace, labelSelector=f"app={WORKER}"), "the last pod to go")
    assert app.status()["reason"] == "Asleep"

    app.send(1)

    app.finish()
    assert app.replicas() == 1


def test_a_step_from_ten_to_eleven_is_taken_though_an_hpa_would_ignore_it(app, with_hpa):
    def floor(count):
        """A schedule's reaches the HPA only as our metric, where minReplicas would become the HPA's own bound."""
        return [{"cron": "* * * * *", "timeZone": "UTC", "duration": "5m", "minReplicas": count}]

    app.create_workers(10, **NEVER_SCHEDULED)
    app.apply_scaler(schedules=floor(10))
    wait_for(lambda: app.status().get("desiredReplicas") == app.target()["status"].get("replicas") == 10, "ten pods")
    if with_hpa:
        wait_for(lambda: kube.condition(app.hpa(), "ScalingActive")[0] == "True", "the HPA to be at work")

    app.edit_scaler(schedules=floor(11))

    wait_for(lambda: (found := app.target())["spec"]["replicas"] == found["status"]["replicas"] == 11, "eleven pods")
    if with_hpa:
        assert (app.hpa()["spec"]["minReplicas"], app.metric()) == (1, "11")


def test_a_queuescaler_created_while_redis_is_down_holds_and_then_scales(operator, bare_app):
    app = bare_app
    app.start_workers(2, code=PLAIN_WORKER)

    app.apply_scaler(scaleDown={"delay": "0s"})

    app.wait_for_condition("Measuring", "False", "RedisUnreachable")
    status = app.status()
    assert (status["desiredReplicas"], app.replicas()) == (2, 2)
    assert "waiting" not in status
    assert kube.condition(app.scaler(), "Ready")[0] == "False"

    app.start_redis()

    app.wait_for_condition("Ready", "True")
    assert app.status()["waiting"] == 0
    app.wait_for_replicas(1)


def test_replicas_hold_while_redis_is_down_and_there_is_no_false_burst_after(app, with_hpa):
    app.start_workers(3, code=PLAIN_WORKER)
    app.start_load(2.5 / JOB)
    app.apply_scaler(serviceRate=1 / JOB)
    app.wait_until_settled(3)
    redis = kube.get("Service", app.namespace, "redis")["spec"]["selector"]

    # Out of reach first, so that it stays so when the kubelet starts it again.
    kube.patch("Service", app.namespace, "redis", {"spec": {"selector": {"app": "nothing"}}})
    wait_for(lambda: not app.redis_takes_connections(), "Redis to be cut off")
    app.redis.shutdown()
    app.wait_for_condition("Measuring", "False", "RedisUnreachable")
    first_sample, seen = app.status()["lastSampleTime"], set()
    wait_for(lambda: seen.add(app.replicas()) or app.status()["lastSampleTime"] > first_sample, "a later status")

    assert seen == {3}
    assert "waiting" not in app.status()
    if with_hpa:
        assert (app.metric(), app.metric("queuescaler-waiting")) == ("3", None)

    kube.patch("Service", app.namespace, "redis", {"spec": {"selector": redis}})
    app.wait_for_condition("Measuring", "True")
    wait_for(app.redis_answers, "Redis")
    before = app.done_count()
    wait_for(lambda: seen.add(app.replicas()) or app.done_count() > before + 400, "work to go on")
    assert max(seen) <= 4
    app.finish()


def test_a_target_scaled_by_hand_is_restored_with_a_pointer_to_the_pause_annotation(app):
    app.start_workers(2)
    app.apply_scaler(minReplicas=2)
    app.wait_for_condition("Ready", "True")

    kube.run("kubectl", "-n", app.namespace, "scale", "deployment", WORKER, "--replicas=0")

    (event,) = wait_for(lambda: app.events("ScaledByHand"), "the event")
    assert "queuescaler.io/paused-replicas" in event
    assert app.replicas() == 2


def test_the_password_comes_from_a_secret_and_follows_it(app):
    app.start_workers(0)
    app.redis.config_set("requirepass", "first-s3cret")
    connection = {"url": "redis://redis", "streams": [{"name": "emails"}], "group": "workers"}
    app.apply_scaler(redis=connection | {"passwordFrom": {"name": "redis", "key": "password"}})
    app.wait_for_condition("Measuring", "False", "SecretMissing")

    app.create({"kind": "Secret", "metadata": {"name": "redis"}, "stringData": {"password": "wrong-s3cret"}})
    app.wait_for_condition("Measuring", "False", "AuthFailed")
    kube.patch("Secret", app.namespace, "redis", {"stringData": {"password": "first-s3cret\n"}})

    app.wait_for_condition("Measuring", "True")
    assert "s3cret" not in app.describe() + release.logs()
