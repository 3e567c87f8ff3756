from datetime import UTC, datetime, timedelta

import pytest
import yaml

from queuescaler.cli.output.explanation import explanation
from queuescaler.kube.plugin.evidence import Evidence
from queuescaler.kube.reconcile.queuescaler import QueueScaler
from queuescaler.resource.status import Status
from queuescaler.runtime.advice import MEANINGS, NEXT_STEPS
from queuescaler.scaling.decision import Reason, Trouble
from queuescaler.scaling.sample import Problem
from tests.cli.conftest import MINIMAL

NOW = datetime(2027, 1, 1, 0, 0, 10, tzinfo=UTC)
FOUND = yaml.safe_load(MINIMAL.read_text())
FOUND["metadata"] |= {"namespace": "shop", "uid": "1", "generation": 1, "creationTimestamp": ""}
FOUND["spec"]["scaleTargetRef"]["kind"] = "Deployment"
STATUS = {
    "desiredReplicas": 6,
    "currentReplicas": 4,
    "waiting": 180_000,
    "inFlight": 4,
    "arrivalRate": 200,
    "serviceRate": 50,
    "reason": "Draining",
    "lastSampleTime": "2027-01-01T00:00:00Z",
    "observedGeneration": 1,
}


def explain(renewals=(NOW,), now=NOW, **changes):
    evidence = Evidence(QueueScaler.parse(FOUND), Status.model_validate(STATUS | changes), renewals, resets=0)
    return " ".join(explanation(evidence, now).split())


def test_it_says_when_the_backlog_will_be_gone():
    assert "Gone in about 30m" in explain()
    assert "Never gone" in explain(desiredReplicas=4)
    assert "No pod is ready yet. From when 6 can work: gone in about 30m." in explain(readyReplicas=0)


@pytest.mark.parametrize(
    ("arguments", "dead"),
    [
        pytest.param({}, False, id="alive"),
        pytest.param({"renewals": None}, False, id="no right to see the Lease"),
        pytest.param({"renewals": [NOW - timedelta(minutes=2)]}, True, id="an old Lease"),
        pytest.param({"renewals": None, "now": NOW + timedelta(hours=1)}, True, id="an old status"),
        pytest.param({"observedGeneration": None, "lastSampleTime": None}, True, id="never seen"),
    ],
)
def test_it_notices_a_dead_operator(arguments, dead):
    assert ("Seems to be down" in explain(**arguments)) == dead


def test_it_says_how_many_were_on_time_or_why_that_is_unknown():
    period = {"since": "2027-01-01T00:00:00Z", "started": 200, "late": 3}

    assert "98.5%: of 200 messages begun in the last hour, 3 late" in explain(onTimePercent=98.5, lastHour=[period])
    assert "Unknown: 50 waits" in explain(lastHour=[period | {"uncounted": 50}])


def failing(kind, reason, message="Why."):
    return {"type": kind, "status": "False", "reason": reason, "message": message, "lastTransitionTime": "then"}


def test_it_forecasts_from_the_pods_that_work():
    bad_image = [failing("KeepingUp", "PodsNotReady", "Pod a: ImagePullBackOff")]

    assert "Never gone, with the 4 ready pods" in explain(conditions=bad_image, readyReplicas=4)
    text = explain(conditions=bad_image, readyReplicas=0)
    assert ("Not being worked on" in text, "ImagePullBackOff" in text, "Gone in" in text) == (True, True, False)


def test_it_gives_the_episodes_and_the_advice_in_place_of_saying_to_wait():
    behind, refused = failing("KeepingUp", "Behind"), failing("Scaling", "ScaleRefused")
    episode = {"since": "2026-12-31T23:00:00Z", "until": "2026-12-31T23:22:00Z", "queue": "emails", "late": 1840}
    episode |= {"reason": "AtMaxReplicas", "message": "Why.", "reasonSeconds": 1320, "missedTarget": True}
    episode |= {"need": {"rate": 500, "rateAfterStart": 600}, "serviceRate": 10}

    text = explain(conditions=[behind], lateEpisodes=[episode], podUsePercent=81.5)

    assert "From 2026-12-31T23:00:00Z, for 22m: 1,840 begun late in 'emails'. AtMaxReplicas: Why." in text
    assert "Raise maxReplicas from 50 to 69: it was the limit for 22m, and 1,840 messages were late." in text
    assert "81.5% of the pods' time" in text
    assert "Wait" not in text
    broken = explain(conditions=[refused | {"type": "Ready"}, refused, behind], lateEpisodes=[episode])
    assert (broken.count("Check admission policies"), "Raise maxReplicas" in broken) == (1, False)


def test_an_old_sample_gives_no_forecast():
    later = NOW + timedelta(minutes=4)

    text = explain(renewals=[later], now=later)

    assert "4m10s old" in text
    assert "Gone in" not in text
    assert " old" not in explain(renewals=[later], now=later, waiting=0, inFlight=0, arrivalRate=0), (
        "an idle one is not"
    )


def test_odd_names_stay_plain_text():
    text = explain(
        streams=[{"name": '[red]"\x1b[2J', "group": "g", "waiting": 1, "inFlight": 0}], message="\x1b]0;x\x07"
    )

    assert text.isprintable()
    assert r'[red]"\x1b[2J' in text


def test_every_reason_has_a_meaning_or_a_next_step():
    assert (set(MEANINGS), set(NEXT_STEPS["Measuring"]), set(NEXT_STEPS["KeepingUp"])) == (
        set(Reason),
        {*Problem, "TooManyStreams"},
        set(Trouble),
    )


def test_it_says_how_many_spare_pods_it_keeps_and_why():
    plan = {"pods": 2.3, "byTheClock": False, "arrivalsByMinute": [0, 90] * 2 + [0] * 56}

    assert "Reserve" not in explain(reserve=0)
    assert "3 spare pods above the load, while messages keep coming, since messages were late" in explain(
        reserve=3, reservePlan=plan
    )
    by_the_clock = explain(reserve=0, reservePlan=plan | {"byTheClock": True})
    assert "for the lumps at :01, :03 of each hour" in by_the_clock
    assert "None is kept just now" in by_the_clock
