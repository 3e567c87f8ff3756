"""The figures of docs/algorithm.md come from the core itself."""

import re
from pathlib import Path

import pytest

from queuescaler.scaling.decision import Estimates
from queuescaler.scaling.sample import Fleet, Reading, Sample
from queuescaler.scaling.settings import Settings
from tests.support.timeline import decider

PAGE = (Path(__file__).parents[2] / "docs/algorithm.md").read_text()


def row(title):
    return [int(cell) for cell in re.findall(r"\d+", re.search(rf"^\| {title} \|(.*)", PAGE, re.MULTILINE)[1])]


def test_the_service_rate_from_a_few_samples():
    decide = decider(Settings(drain_time=600, max_replicas=3))

    for time, completed in zip(row("time, s"), row("acknowledged so far"), strict=True):
        decision = decide(Sample(time, Reading(500 - completed, 3, time, 503, completed), Fleet(3, 3)))

    assert "60 / 30 = **2 a second**" in PAGE
    assert decision.estimates.service_rate == pytest.approx(60 / 30)


def test_the_worked_example():
    decide = decider(Settings(drain_time=900, max_replicas=50, service_rate=50), Estimates(startup=20))
    for step in range(30):
        decide(Sample(2 * step, Reading(0, 4, None, 400 * step + 4, 400 * step), Fleet(4, 4)))

    decision = decide(Sample(60, Reading(180_000, 4, 1, 192_004, 12_000), Fleet(4, 4)))

    assert decision.message in " ".join(PAGE.replace("\n>", "\n").split())


def test_the_page_stays_short_enough_to_read():
    assert len(PAGE.split()) <= 1500
