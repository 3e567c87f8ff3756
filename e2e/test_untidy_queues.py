"""Long jobs, dead consumers and capped streams."""

from e2e.harness import kube
from e2e.harness.app import GROUP, NEVER_SCHEDULED, PLAIN_WORKER, STREAM, WORKER
from tests.support.waiting import wait_for


def pod_names(app):
    return {pod["metadata"]["name"] for pod in kube.items("Pod", app.namespace, labelSelector=f"app={WORKER}")}


def test_of_four_pods_the_two_idle_ones_go_and_both_long_jobs_finish_once(app):
    app.start_workers(4, terminationGracePeriodSeconds=2)
    wait_for(lambda: sum(client["cmd"] == "xreadgroup" for client in app.redis.client_list()) == 4, "four readers")
    jobs = app.send(2, seconds=110)
    wait_for(lambda: app.redis.xpending(STREAM, GROUP)["pending"] == 2, "both jobs to start")
    busy = {consumer["name"].partition("#")[0] for consumer in app.redis.xpending(STREAM, GROUP)["consumers"]}

    app.apply_scaler()

    wait_for(lambda: len(pod_names(app)) <= 2, "two pods to go")
    assert pod_names(app) == busy
    for name in busy:
        assert kube.get("Pod", app.namespace, name)["metadata"]["annotations"][
            "controller.kubernetes.io/pod-deletion-cost"
        ]
    app.finish()
    assert sorted(note["id"] for note in app.done()) == jobs


def test_an_entry_of_a_dead_consumer_is_abandoned_and_wakes_one_pod(app):
    entries = app.send(3)
    app.redis.xreadgroup(GROUP, "dead", {STREAM: ">"})
    # Kubernetes gives a start time in whole seconds, and the pod may start within this very one.
    app.redis.xclaim(STREAM, GROUP, "dead", 0, entries, idle=5000)
    app.start_workers(0, code=PLAIN_WORKER)

    app.apply_scaler(minReplicas=0)

    wait_for(lambda: app.status().get("abandoned") == 3 and app.status()["currentReplicas"] == 1, "the report")
    assert (app.status()["desiredReplicas"], app.status()["inFlight"]) == (1, 3)


def test_a_trim_of_unread_messages_gives_a_condition_and_an_event(app):
    app.start_workers(0)
    app.send(50)
    app.apply_scaler(mode="Advise")
    app.wait_for_condition("Ready", "True")

    app.redis.xtrim(STREAM, 20, approximate=False)

    app.wait_for_condition("KeepingUp", "False", "MessagesLost")
    assert "30 messages" in wait_for(lambda: app.events("MessagesLost"), "the event")[0]


def test_a_delayed_job_under_its_usual_key_wakes_a_pod_with_no_setting(app):
    app.create_workers(0, **NEVER_SCHEDULED)
    app.apply_scaler(minReplicas=0)
    wait_for(lambda: app.status().get("reason") == "Asleep", "the fleet to sleep")

    app.redis.zadd(f"{STREAM}__queue", {"job": 1000 * app.redis.time()[0]})  # as Symfony keeps them

    app.wait_for_replicas(1)
