"""Stock Celery on a real cluster: the share on time beside the tasks' own log, across an edit and a failover."""

import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count

from celery import Celery

from e2e.harness import kube, release, replicas
from e2e.harness.app import App
from e2e.test_celery import packages
from tests.support.waiting import wait_for

DRAIN_TIME, SHORT, LONG, SECONDS = 15, 0.5, 40, 180
QUEUES = "celery", "low"


def main() -> None:
    release.ensure_installed()
    with closing(App()) as app:
        app.start_redis()
        app.redis.set("packages.zip", packages())
        app.create_workers(2, code="e2e/celery_worker.py")
        redis = {"url": "redis://redis:6379", "celery": {"queues": [{"name": name} for name in QUEUES]}}
        app.apply_scaler(redis=redis, minReplicas=2, maxReplicas=2, drainTime=f"{DRAIN_TIME}s")
        app.wait_for_condition("Measuring", "True", "Measuring")
        with Celery(broker=app.url, set_as_current=False) as producer:
            wait_for(lambda: len(producer.control.ping()) == 2, "both workers")
            sent = load(app, producer)
        wait_for(lambda: app.done_count() >= sent, "every task")
        ended = datetime.now(UTC) + timedelta(seconds=2 * 2)  # a heartbeat and a sample later
        wait_for(lambda: datetime.fromisoformat(app.status()["lastSampleTime"]) > ended, "a later status", 400)

        late, status = sum(note["waited"] > DRAIN_TIME for note in app.done()), app.status()
        print(f"The log: {late} late of {sent}, {100 * (1 - late / sent):.2f}% on time.")
        print(f"The status: {status.get('onTimePercent')}% on time, from {status['lastHour']}.")
        assert abs(status["onTimePercent"] - 100 * (1 - late / sent)) <= 2


def load(app: App, producer: Celery) -> int:
    """Two short tasks a second. Three long ones fill one worker, and hold up what it prefetches, at each change."""
    changes = {
        30: lambda: app.edit_scaler(maxReplicas=2, fallbackReplicas=2),
        110: lambda: kube.delete("Pod", release.NAMESPACE, replicas.leader()),
    }
    began, sent = time.monotonic(), count()
    for second in range(SECONDS):
        time.sleep(max(0, began + second - time.monotonic()))
        changes.get(second, lambda: None)()
        for seconds in (SHORT, *([LONG] * 3 if second + 20 in changes else [SHORT])):
            producer.send_task("job", (seconds, time.time()), queue=QUEUES[next(sent) % 2])
    return next(sent)


if __name__ == "__main__":
    main()
