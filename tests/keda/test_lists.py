"""List triggers become a job library's queues, or say why not."""

import pytest

from tests.keda.inputs import ADDRESS, convert, named, refusal, run, scaled_object, trigger


def listed(name, kind="redis", **metadata):
    return {"type": kind, "metadata": {"address": ADDRESS, "listName": name} | metadata}


def lists(*names):
    return scaled_object(*map(listed, names))


def running(*command, args=()):
    containers = [{"name": "proxy"}, {"command": command, "args": args}]
    return named("Deployment", "worker", spec={"template": {"spec": {"containers": containers}}})


def queues(*names, **options):
    return {"queues": [{"name": name} for name in names]} | options


@pytest.mark.parametrize(
    ("names", "library", "expected"),
    [
        (
            [f"bull:a:{state}" for state in ("wait", "active", "prioritized", "paused", "delayed")],
            None,
            {"bullmq": queues("a")},
        ),
        (["{app}:prod:a:wait", "{app}:prod:b:active"], None, {"bullmq": queues("a", "b", prefix="{app}:prod")}),
        (["bull:{a}:wait", "bull:queue:waiting"], None, {"bullmq": queues("{a}", "queue")}),
        (["queues:a:delayed"], "bullmq", {"bullmq": queues("a", prefix="queues")}),
        (["bull:a:wait"], "celery", {"bullmq": queues("a")}),
        (["rq:queue:a:b", "rq:wip:a:b", "rq:queue:wait"], None, {"rq": queues("a:b", "wait")}),
        (["app:queue:a"], "rq", {"rq": queues("a", keyPrefix="app")}),
        (["celery", "celery\x06\x163", "a\x06\x169", "unacked"], None, {"celery": queues("celery", "a")}),
        (["a", r"a\x06\x166"], "celery", {"celery": queues("a")}),
    ],
)
def test_names(names, library, expected):
    manifest, _ = convert(lists(*names), options=["--library", library] if library else [])
    assert manifest["spec"]["redis"] == {"url": f"redis://{ADDRESS}"} | expected


@pytest.mark.parametrize(
    "workload",
    [
        running("/venv/bin/celery", args=["-b", "redis://:hunter2@a.x", "worker", "-c", 4]),
        running("sh", "-c", "migrate&&exec python -m celery -A app worker"),
    ],
)
def test_the_command_tells_of_celery(workload):
    manifest, notes = convert(lists("mail"), workload)

    assert manifest["spec"]["redis"]["celery"] == queues("mail")
    assert "Going by the workers' command, the library is Celery." in notes
    assert "hunter2" not in notes


@pytest.mark.parametrize(
    "command", ["celery -A app beat", "celery -A worker flower", "echo celery worker", "./not-celery worker"]
)
def test_other_commands_do_not(command):
    assert "--library celery" in refusal(lists("mail"), running(*command.split()))


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("bull:a:wait", "to do: Check that the workers use BullMQ 5 or later, or Bull 4."),
        ("bull:a:waiting", "changed: BullMQ has no key bull:a:waiting"),
        ("celery", "changed: Going by the lists' names, the library is Celery."),
        ("celery", "to do: Check that redis.celery.queues has every queue that the workers read"),
        ("celery\x06\x161", "to do: Copy the workers' priority_steps"),
        ("app:a\x06\x163", "to do: Check that app:a is a queue's name."),
    ],
)
def test_no_guess_is_silent(name, note):
    assert note in convert(lists(name))[1]


@pytest.mark.parametrize("kind", ["redis", "redis-cluster", "redis-sentinel"])
def test_thresholds_are_reported_and_passwords_are_not(kind):
    source = listed(
        "rq:queue:a", kind, listLength="5", activationListLength="2", password="hunter2", sentinelMaster="m"
    )
    result = run(scaled_object(source))

    assert result.exit_code == 0
    assert ("cluster: true" in result.stdout) == (kind == "redis-cluster")
    assert ("masterName: m" in result.stdout) == (kind == "redis-sentinel")
    assert "dropped: triggers[0].metadata.listLength. drainTime" in result.stderr
    assert "dropped: triggers[0].metadata.activationListLength. One job" in result.stderr
    assert "listName" not in result.stderr
    assert "hunter2" not in result.output


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (lists("queue:a"), "queue:a, which is named like a queue of Sidekiq"),
        (lists("queues:a"), "Laravel"),
        (lists("shop_database_queues:a:delayed"), "Laravel"),
        (lists("asynq:{a}:active"), "queue of asynq"),
        (lists("mail"), "make the listName rq:queue:mail"),
        (lists("celery", "mail"), "triggers[1] reads mail, which is not recognised"),
        (lists("app:queue:a"), "--library rq"),
        (lists("unacked"), "no trigger names a Celery queue"),
        (lists(""), "no listName"),
        (lists(8), "put it in quotes"),
        (lists("celery", "rq:queue:a"), "triggers[0] is Celery's and triggers[1] is RQ's"),
        (lists("a:q:wait", "b:q:wait"), "one prefix"),
        (scaled_object(listed("celery", "redis-cluster")), "does not run on a Redis Cluster"),
        (scaled_object(listed("celery"), listed("celery", databaseIndex="1")), "differ in database"),
        (
            scaled_object(listed("celery"), trigger(address=ADDRESS)),
            "triggers[1] reads a stream and triggers[0] a list",
        ),
    ],
)
def test_refusals(source, reason):
    assert reason in refusal(source)


@pytest.mark.parametrize("library", ["celery", "rq"])
@pytest.mark.parametrize("name", ["arq:queue", "arq:queue:a", "dramatiq:a", "huey.redis.a", "resque:queue:a"])
def test_the_option_does_not_claim_another_librarys_key(name, library):
    result = run(lists(name), options=["--library", library])

    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.count("QueueScaler can't read those.\n") == 1


@pytest.mark.parametrize(
    ("stream", "instead"),
    [
        ("bull:mail:events", "bull:mail:wait"),
        ("{shop_bullmq}:prod:mail:events", "{shop_bullmq}:prod:mail:wait"),
        ("rq:results:1", "rq:queue:NAME"),
    ],
)
def test_a_job_librarys_own_stream_is_no_queue(stream, instead):
    assert f"the listName {instead}." in refusal(scaled_object(trigger(address=ADDRESS, stream=stream)))


@pytest.mark.parametrize("stream", ["shop:orders:events", "bulletin:mail:events", "bull:events"])
def test_other_streams_of_events_are(stream):
    manifest, _ = convert(scaled_object(trigger(address=ADDRESS, stream=stream)))
    assert manifest["spec"]["redis"]["streams"] == [{"name": stream}]
