"""Long jobs, dead consumers and capped streams."""

from e2e.harness import kube
from e2e.harness.app import GROUP, NEVER_SCHEDULED, PLAIN_WORKER, STREAM, WORKER
from tests.support.waiting import wait_for


def pod_names(app):
    return {pod["metadata"]["name"] for pod in kube.items("Pod", app.namespace, labelSelector=f"app={WORKER}")}


def start_readers(app, count, habit=""):
    app.redis.set("habit", habit)
    app.start_workers(count, code=PLAIN_WORKER, terminationGracePeriodSeconds=2)
    wait_for(lambda: len(app.redis.xinfo_consumers(STREAM, GROUP)) == count or (app.send(1) and None), "every reader")
    app.finish()


def test_of_four_pods_the_two_idle_ones_go_and_both_long_jobs_finish_once(app):
    start_readers(app, 4)
    jobs = app.send(2, seconds=75)
    wait_for(lambda: app.redis.xpending(STREAM, GROUP)["pending"] == 2, "both jobs to start")
    busy = {consumer["name"] for consumer in app.redis.xpending(STREAM, GROUP)["consumers"]}

    app.apply_scaler(minReplicas=2)

    wait_for(lambda: app.replicas() == 2 and pod_names(app) == busy, "the idle pods to go")
    assert app.hpa()["spec"]["behavior"]["scaleDown"]["selectPolicy"] == "Disabled"
    app.finish()
    assert sorted(note["id"] for note in app.done())[-2:] == jobs


def test_a_job_that_begins_as_its_pod_is_removed_finishes(app):
    """Each worker is blocked in a read when SIGTERM comes, and so takes one more job. Names say nothing of who."""
    start_readers(app, 3, "random names")
    app.redis.set("block", 600_000)
    before = app.done_count()
    wait_for(
        lambda: sum(each["idle"] != "0" and each["cmd"] == "xreadgroup" for each in app.redis.client_list()) == 3,
        "reads",
    )

    app.apply_scaler()
    wait_for(lambda: app.replicas() == 1, "the scale-down", every=0.1)
    app.redis.delete("block")
    app.send(3, seconds=12)

    app.finish()
    assert len({note["by"] for note in app.done()[before:]}) == 3
    assert sum(WORKER in event for event in app.events("SuccessfulCreate")) == 3, (
        "a replacement could be killed in a job"
    )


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
