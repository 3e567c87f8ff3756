"""What a new loop starts from, after an edit, a pause or a failover."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from queuescaler.kube.client.cache import new_cache
from queuescaler.kube.client.connection import connect
from queuescaler.kube.client.resources import QUEUESCALERS
from queuescaler.kube.reconcile.controller import Controller
from queuescaler.kube.reconcile.plan import MetricsApi
from queuescaler.kube.reconcile.workload import OperatorContext
from queuescaler.queues.celery.reader import CeleryReader
from queuescaler.resource.spec import PAUSE_ANNOTATION, parse_spec
from queuescaler.resource.status import Status
from queuescaler.runtime.loop import Report
from queuescaler.runtime.reporting import Key, Verdict, ages_from, learned_from, out_of_action, status_of
from queuescaler.scaling.decision import Decision, DownstreamLimit, Estimates, Reason
from queuescaler.scaling.estimate.reserve import Reserve, Timetable
from queuescaler.scaling.report.totals import Period, on_time_percent
from queuescaler.scaling.sample import Fleet, Problem, Reading, Sample, Unknown
from tests.support.kubeconfig import kubeconfig_to_nowhere

KEY = Key("shop", "emails")
REDIS = {"url": "redis://127.0.0.1:1", "streams": [{"name": "jobs"}], "group": "workers"}
SPEC = {"scaleTargetRef": {"kind": "Deployment", "name": "a"}, "redis": REDIS, "drainTime": "1m", "maxReplicas": 100}
NOW = datetime.now(UTC).replace(microsecond=0)
LIMIT = DownstreamLimit(replicas=13, tried=23, throughput=12, uncrowded_rate=1)
RESERVE = Reserve(2.5, Timetable((7,) * 60, trusted=True, minute=int(NOW.timestamp() // 60), arriving=7))
LEARNED = Estimates(
    16, 0.9, 4, 12, LIMIT, RESERVE, last_hour=(Period(700, 9000, 90), Period(100, 1000, 10, 3)), longest_job=70
)


def stored_status():
    sample = Sample(0, Reading(500, 13, 40, 0, 0), Fleet(13, 13))
    report = Report(parse_spec(SPEC), sample, Decision(13, Reason.SCALING_INEFFECTIVE, "", LEARNED))
    return status_of(report, Verdict(True, "", ""), Status(), NOW, 1).model_dump(by_alias=True)


def test_a_status_holds_all_the_estimates():
    assert learned_from(Status.model_validate(stored_status()), NOW) == LEARNED


def test_each_streams_hour_survives_a_takeover_while_redis_is_down():
    learned = replace(LEARNED, hours_by_queue={("high", "workers"): LEARNED.last_hour})
    sample = Sample(0, Unknown(Problem.REDIS_UNREACHABLE, ""), Fleet(13, 13))
    report = Report(parse_spec(SPEC), sample, Decision(13, Reason.UNMEASURED, "", learned))

    status = status_of(report, Verdict(True, "", ""), Status(), NOW, 1)

    assert learned_from(status, NOW) == learned
    assert status.streams[0].waiting is None
    after_an_error = out_of_action(Verdict(False, "OperatorError", ""), status, NOW, 1)
    assert learned_from(after_an_error, NOW).hours_by_queue == learned.hours_by_queue


@pytest.mark.parametrize(("minutes", "percent"), [(1, 99), (5, None), (60, None)])
def test_the_share_on_time_survives_a_takeover_but_not_a_long_absence(minutes, percent):
    learned = learned_from(Status.model_validate(stored_status()), NOW + timedelta(minutes=minutes))

    assert on_time_percent(learned.last_hour) == percent


def test_a_status_from_the_first_release_has_no_limit():
    stored = {"desiredReplicas": 4, "arrivalRate": 16, "serviceRate": 5, "startupSeconds": 12}

    assert learned_from(Status.model_validate(stored), NOW) == Estimates(16, 5, None, 12, None)


@pytest.mark.parametrize(
    ("spec", "annotations", "keeps_limit", "keeps_the_rest"),
    [
        pytest.param({"maxReplicas": 101}, {}, True, True, id="an edit"),
        pytest.param({}, {PAUSE_ANNOTATION: "13"}, True, True, id="a pause"),
        pytest.param({"workers": {"concurrency": 8}}, {}, True, False, id="new hints"),
        pytest.param({"scaleTargetRef": {"kind": "Deployment", "name": "b"}}, {}, False, False, id="other workers"),
    ],
)
async def test_a_new_loop_keeps_what_still_holds(tmp_path, monkeypatch, spec, annotations, keeps_limit, keeps_the_rest):
    def put(version, spec, annotations):
        metadata = {"uid": "1", "generation": version, "resourceVersion": str(version), "creationTimestamp": ""}
        metadata |= KEY._asdict() | {"annotations": annotations}
        cache[QUEUESCALERS].put({"metadata": metadata, "spec": spec, "status": stored_status()})

    monkeypatch.setenv("KUBECONFIG", kubeconfig_to_nowhere(tmp_path))
    cache = new_cache()
    put(1, SPEC, {})
    async with connect() as api:
        controller = Controller(
            OperatorContext(api, cache, lambda: MetricsApi(True), lambda: False, lambda report: None, ""), most=1
        )
        running = asyncio.create_task(controller.run())
        await asyncio.sleep(0)
        first = controller._running[KEY].loop
        assert first.state.experiment.limit == LEARNED.limit, "from the status, as after a failover"
        first.state = first.state._replace(last_desired=13)  # which no status gives

        put(2, SPEC | spec, annotations)

        second = controller._running[KEY].loop
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)

    assert second is not first
    assert (second.state.experiment.limit == LEARNED.limit) is keeps_limit
    assert (second.state.reserve.pods == RESERVE.pods) is keeps_limit
    assert (second.state.last_desired == 13) is keeps_the_rest
    assert on_time_percent(second.state.account.last_hour[:2]) == 99


def celery(*queues):
    return {"redis": {"url": "redis://127.0.0.1:1", "celery": {"queues": list(queues)}}}


@pytest.mark.parametrize(
    ("spec", "annotations", "is_kept"),
    [
        pytest.param({"maxReplicas": 101, "minReplicas": 0}, {}, True, id="an edit"),
        pytest.param({}, {PAUSE_ANNOTATION: "13"}, True, id="a pause"),
        pytest.param(celery({"name": "mail", "drainTime": "5m"}), {}, True, id="a queue's drain time"),
        pytest.param(celery({"name": "mail"}, {"name": "low"}), {}, False, id="another queue"),
    ],
)
async def test_celerys_ages_outlive_an_edit(tmp_path, monkeypatch, spec, annotations, is_kept):
    def put(version, spec, annotations):
        metadata = {"uid": "1", "generation": version, "resourceVersion": str(version), "creationTimestamp": ""}
        metadata |= KEY._asdict() | {"annotations": annotations}
        status = stored_status() | {"lastSampleTime": datetime.now(UTC).isoformat()}
        cache[QUEUESCALERS].put(
            {"metadata": metadata, "spec": SPEC | celery({"name": "mail"}) | spec, "status": status}
        )

    readers = []
    monkeypatch.setenv("KUBECONFIG", kubeconfig_to_nowhere(tmp_path))
    monkeypatch.setattr(
        "queuescaler.queues.readers.CeleryReader", lambda *given, quota: readers.append(given) or CeleryReader(*given)
    )
    cache = new_cache()
    put(1, {}, {})
    async with connect() as api:
        context = OperatorContext(api, cache, lambda: MetricsApi(True), lambda: False, lambda report: None, "")
        running = asyncio.create_task(Controller(context, most=1).run())
        await asyncio.sleep(0)
        put(2, spec, annotations)
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)

    assert len(readers) == (1 if is_kept else 2)
    assert readers[-1][-1].keys() == {"mail"}, "a new one is told the status's ages, as after a failover"


@pytest.mark.parametrize(("seconds", "ages"), [(20, {"mail": 60}), (600, {})])
def test_a_new_leader_knows_celerys_ages_unless_the_status_is_old(seconds, ages):
    status, spec = Status.model_validate(stored_status()), parse_spec(SPEC | celery({"name": "mail"}))

    assert ages_from(status, spec, NOW + timedelta(seconds=seconds)) == ages
