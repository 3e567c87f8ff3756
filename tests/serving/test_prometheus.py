import time
from datetime import UTC, datetime

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from queuescaler.cli.output import table
from queuescaler.resource.spec import parse_spec
from queuescaler.resource.status import Status
from queuescaler.runtime.loop import Report, settings_for
from queuescaler.runtime.reporting import Key, Latest, Verdict, status_of
from queuescaler.scaling.decide import decide
from queuescaler.scaling.sample import Effect, Fleet, Problem, Reading, Remark, Sample, Share, Unknown
from queuescaler.scaling.state import State
from queuescaler.serving.prometheus import Reports
from tests.test_spec import GOOD

ODD = 'a"} 1\n[bold]\\\x1b[2J'


def report_on(queue):
    spec, sample = parse_spec(GOOD), Sample(time.monotonic(), queue, Fleet(3, 3))
    return Report(spec, sample, decide(settings_for(spec), sample, State())[0])


def scrape(queue):
    report = report_on(queue)
    status = status_of(report, Verdict(True, "Scaling", ""), Status(), datetime.now(UTC), 1)
    text = generate_latest(Reports({Key("shop", "emails"): Latest(report, status)})).decode()
    return {family.name: family.samples for family in text_string_to_metric_families(text)}


def test_what_is_unknown_is_left_out_and_not_zero():
    series = scrape(Unknown(Problem.AUTH_FAILED, ""))

    assert series["queuescaler_waiting_messages"] == series["queuescaler_oldest_age_seconds"] == []
    assert series["queuescaler_desired_replicas"][0].value == 3


@pytest.mark.parametrize(("effect", "holds"), [(Effect.NONE, "True"), (Effect.FAILS, "False")])
def test_a_remark_is_the_reason_of_measuring(effect, holds):
    series = scrape(Reading(0, 0, None, 0, 0, remarks=(Remark("TooManyStreams", "", effect),)))

    conditions = {each.labels["type"]: each.labels for each in series["queuescaler_condition"]}
    assert (conditions["Measuring"]["reason"], conditions["Ready"]["status"]) == ("TooManyStreams", holds)


def test_the_count_of_arrivals_does_not_leap_with_a_readings_total():
    latest = {}
    reports = Reports(latest)

    def count(arrived, epoch=0):
        queue = Unknown(Problem.AUTH_FAILED, "") if arrived is None else Reading(0, 0, None, arrived, 0, epoch=epoch)
        latest[Key("shop", "emails")] = Latest(report_on(queue), Status())
        (family,) = (each for each in reports.collect() if each.name == "queuescaler_arrived_messages")
        return next((sample.value for sample in family.samples), None)

    readings = [(500,), (510,), (None,), (530,), (400, 1), (405, 1), (9000, 2), (9001, 2), (70, 2), (72, 2)]

    assert [count(*each) for each in readings] == [0, 10, None, 30, 30, 35, 35, 36, 36, 38]


def test_an_odd_stream_name_stays_text_in_series_and_tables():
    queue = Reading(
        5, 0, 1, 5, 0, shares=(Share(ODD, ODD, Reading(5, 0, 1, 5, 0)), Share("b", "g", Reading(0, 0, None, 0, 0)))
    )

    first, _ = scrape(queue)["queuescaler_stream_waiting_messages"]

    assert (first.labels["stream"], first.labels["group"], first.value) == (ODD, ODD, 5)
    assert table.row(report_on(queue)).isprintable()
