"""What a reader says of itself must reach the status, `explain` and `watch`."""

from datetime import UTC, datetime

from queuescaler.cli import table
from queuescaler.cli.explanation import explanation
from queuescaler.kube.queries.evidence import Evidence
from queuescaler.kube.reconcile.queuescaler import QueueScaler
from queuescaler.queues.reader import total_of
from queuescaler.resource.status import Status
from queuescaler.runtime.loop import Report, settings_for
from queuescaler.runtime.reporting import Verdict, status_of
from queuescaler.scaling.sample import Fleet, Reading, Remark, Sample, Share
from tests.support.timeline import decider

QUEUES = [{"name": "high", "drainTime": "10s"}, {"name": "low"}, {"name": "paused"}]
SCALER = QueueScaler.parse(
    {
        "metadata": {"namespace": "shop", "name": "mail", "uid": "1", "generation": 1, "creationTimestamp": ""},
        "spec": {
            "scaleTargetRef": {"kind": "Deployment", "name": "mail"},
            "redis": {"url": "redis://redis", "bullmq": {"queues": QUEUES}},
            "drainTime": "10m",
            "maxReplicas": 1,
        },
    }
)
PAUSED = Remark("QueuePaused", "The queue is paused.")


def last_report():
    """In both of the queues that work, every job waits 30 s."""
    decide = decider(settings_for(SCALER.spec))
    for time in range(0, 60, 2):
        behind = Reading(30, 1, 30, time + 31, time, estimated=True)
        paused = Reading(0, 0, None, 0, 0, remarks=(PAUSED,))
        shares = [Share("high", "", behind), Share("low", "", behind), Share("paused", "", paused)]
        sample = Sample(time, total_of(shares, 0), Fleet(1, 1))
        decision = decide(sample)
    return Report(SCALER.spec, sample, decision)


def test_an_estimate_a_remark_and_each_queues_share_on_time_are_shown():
    report, now = last_report(), datetime.now(UTC)

    status = status_of(report, Verdict(True, "Scaling", ""), Status(), now, 1)
    text = " ".join(explanation(Evidence(SCALER, status, (now,), resets=0), now).split())

    assert status.waiting_is_estimate
    assert [(each.name, each.on_time_percent) for each in status.streams] == [
        ("high", 0),
        ("low", 100),
        ("paused", None),
    ]
    assert status.condition("Measuring").reason == PAUSED.reason
    assert "About 60 waiting" in text
    assert PAUSED.message in text
    assert PAUSED.message in table.row(report)
