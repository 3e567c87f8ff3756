"""Stock Celery workers, with its default prefetch, heartbeats and node names."""

import io
import time
import zipfile
from importlib.metadata import distribution

from celery import Celery

from e2e.harness import kube
from e2e.harness.app import WORKER
from tests.support.waiting import wait_for

PACKAGES = (
    "amqp billiard celery click click-didyoumean click-plugins click-repl kombu packaging prompt-toolkit "
    "python-dateutil typing-extensions tzdata tzlocal vine wcwidth"
)
TASKS, JOB, DRAIN_TIME = 150, 2, 90  # 150 s for one pod with its two slots; two slow starts in a row must fit


def packages():
    """Celery and what it needs, apart from redis-py, which the image has."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
        for file in (file for name in PACKAGES.split() for file in distribution(name).files):
            if file.parts[0] != ".." and file.suffix not in (".pyc", ".so"):
                zipped.write(file.locate(), str(file))
    return archive.getvalue()


def test_celery_workers_go_from_zero_through_a_burst_and_back(app):
    app.redis.set("packages.zip", packages())
    app.create_workers(0, code="e2e/celery_worker.py")
    redis = {"url": "redis://redis:6379", "celery": {"queues": [{"name": "celery"}]}}
    app.apply_scaler(redis=redis, minReplicas=0, maxReplicas=4, drainTime=f"{DRAIN_TIME}s", scaleDown={"delay": "10s"})
    wait_for(lambda: app.status().get("waiting") == 0, "the first reading")
    assert app.replicas() == 0

    with Celery(broker=app.url, set_as_current=False) as producer:
        for _ in range(TASKS):
            producer.send_task("job", (JOB, time.time()))
    wait_for(lambda: app.done_count() >= TASKS, "every task")

    longest, pods = max(note["waited"] for note in app.done()), {note["by"] for note in app.done()}
    print("longest wait", longest, "pods", len(pods), "serviceRate", app.status().get("serviceRate"))
    assert longest < DRAIN_TIME
    assert len(pods) > 1
    # It gets there only if the heartbeats were heard, and their node names were taken for its pods.
    wait_for(lambda: not kube.items("Pod", app.namespace, labelSelector=f"app={WORKER}"), "the last pod to go")
    assert app.status()["reason"] == "Asleep"
    assert app.done_count() == TASKS
