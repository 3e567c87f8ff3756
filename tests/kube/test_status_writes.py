"""How often the whole operator writes a status, and what it keeps there."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from queuescaler.kube.reconcile.status_writer import SPACING
from queuescaler.queues.reader import total_of
from queuescaler.resource.status import BEAT
from queuescaler.runtime.hindsight import QUIET_SECONDS
from queuescaler.scaling.sample import Reading, Share
from tests.support.operator_rig import KEY, Rig
from tests.support.virtual_time import virtual, within

WRITES = "patch", "queuescalers/status"


@pytest.fixture(autouse=True)
def virtual_calendar():
    start = datetime.now(UTC)
    calendar = SimpleNamespace(now=lambda _: start + timedelta(seconds=time.monotonic() - 1000))
    clock = SimpleNamespace(monotonic=lambda: time.monotonic(), time=lambda: calendar.now(UTC).timestamp())
    with patch("queuescaler.kube.reconcile.workload.datetime", calendar), patch("queuescaler.runtime.loop.time", clock):
        yield


def reading_from(script):
    """In place of the rig's own scripted queue."""
    return patch("tests.support.operator_rig.Reading", lambda *_, **__: script(time.monotonic() - 1000))


@virtual
async def test_32_queues_at_max_replicas_make_at_most_12_writes_a_minute():
    def each_falls_behind_in_its_turn(now):
        ages = [(now + 3 * number) % 96 for number in range(32)]
        readings = [Reading(1 + int(age), 1, age, int(now) + 100, int(now) + 98 - int(age)) for age in ages]
        return total_of([Share(f"jobs-{number}", "workers", each) for number, each in enumerate(readings)], 0)

    rig = Rig()
    rig.edit(maxReplicas=4, redis={"streams": [{"name": f"jobs-{number}"} for number in range(32)]})
    with reading_from(each_falls_behind_in_its_turn):
        async with rig.running():
            await rig.settle()
            counts, news = [], set()
            for _ in range(75):
                counts.append(rig.server.calls[WRITES])
                news |= {repr(latest.status.news()) for latest in rig.operator.context.latest.values()}
                await asyncio.sleep(2)

    assert len(news) > 40, "there was news at most samples"
    assert (rig.status["desiredReplicas"], rig.status["reason"]) == (4, "AtMaxReplicas")
    assert 6 <= max(after - before for before, after in zip(counts, counts[30:], strict=False)) <= 12


@virtual
async def test_an_episode_outlives_an_edit_and_a_leader_ends_in_one_event_and_then_costs_no_write():
    def late_for_a_while(now):
        behind = 50 < now < 150
        return Reading(900 * behind, 1, 70 if behind else None, int(now / 2) + 900 * (now > 50), int(now / 2))

    rig = Rig()
    rig.edit(maxReplicas=4)
    with reading_from(late_for_a_while):
        async with rig.running():
            (first,) = await within(70, lambda: rig.status.get("lateEpisodes"))
            await asyncio.sleep(20)
            rig.edit(fallbackReplicas=2)
            await asyncio.sleep(20)
        async with rig.running():
            assert await within(QUIET_SECONDS + 120, lambda: rig.events("LateEpisodeEnded"))
            before = rig.server.calls[WRITES]
            await asyncio.sleep(600)

    (episode,), (event,) = rig.status["lateEpisodes"], rig.events("LateEpisodeEnded")
    assert (episode["since"], episode["reason"], episode.get("ongoing")) == (first["since"], "AtMaxReplicas", None)
    assert "'jobs'. AtMaxReplicas: The queue needed more than maxReplicas (4)." in event
    assert 0 < rig.server.calls[WRITES] - before <= 600 / BEAT


@virtual
async def test_a_reserve_is_stored_at_once_though_the_queue_is_idle_and_the_count_stays():
    def one_late_burst(now):
        arrived = 400 * (now > 60)
        waiting = max(0, arrived - 4 * int(now - 60)) if arrived else 0
        return Reading(waiting, 0, now - 60 if waiting else None, arrived, arrived - waiting)

    rig = Rig()
    rig.edit(scaleDown={"delay": "1h"})
    with reading_from(one_late_burst):
        async with rig.running():
            latest = rig.operator.context.latest
            reserve = await within(400, lambda: latest and latest[KEY].status.reserve)

            assert (reserve > 0, latest[KEY].status.is_idle()) == (True, True)
            assert await within(SPACING, lambda: rig.status["reserve"] == reserve and rig.status["reservePlan"])
