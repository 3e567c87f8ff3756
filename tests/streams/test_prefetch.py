"""Which pending entries count as buffered, on virtual time."""

import math
import random

import pytest

from queuescaler.queues.streams.deliveries import Deliveries, Pending
from queuescaler.queues.streams.entries import EntryId
from tests.streams.consumers import INTERVAL, ORIGIN, Job, one_read, watch


@pytest.fixture(params=range(8))
def chance(request):
    return random.Random(request.param)


def reported(seen):
    return [each for each in seen if each.holdings.buffered]


def test_six_long_jobs_in_turn_are_found_before_the_fourth_ends(chance):
    jobs = one_read(0, [chance.uniform(40, 90) for _ in range(6)], slots=1)

    found = reported(watch(jobs, 600, chance.random()))

    assert jobs[2].acknowledged <= found[0].time < jobs[3].acknowledged
    assert found[-1].time == pytest.approx(jobs[5].begun, abs=INTERVAL)
    assert all(each.holdings.buffered == each.not_begun for each in found)
    assert all(each.holdings.buffered_age == pytest.approx(each.time) for each in found)


@pytest.mark.parametrize("failures", [0, 0.1])
def test_hundreds_of_short_jobs_in_turn_are_found_in_seconds(chance, failures):
    lengths = [chance.uniform(0.2, 0.3) for _ in range(300)]
    jobs = one_read(0, lengths, slots=1, fails=lambda: chance.random() < failures)

    found = reported(watch(jobs, 200, chance.random()))

    assert found[0].time < 12
    assert len(found) >= 28
    assert all(each.not_begun - 12 <= each.holdings.buffered <= each.not_begun for each in found)


def test_a_read_of_eleven_seconds_of_short_jobs_is_enough(chance):
    assert reported(watch(one_read(0, [0.25] * 44, slots=1), 20, chance.random()))


def test_a_few_slots_behind_a_large_read(chance):
    jobs = one_read(0, [chance.uniform(5, 25) for _ in range(100)], slots=4)

    found = reported(watch(jobs, 500, chance.random()))

    assert found[0].not_begun > 70
    assert all(each.holdings.buffered == pytest.approx(each.not_begun, abs=5) for each in found)


def test_the_next_read_is_judged_at_once_whoever_makes_it():
    jobs = one_read(0, [60] * 6, slots=1) + one_read(1000, [60] * 4, slots=1, consumer="another")

    first = next(each for each in watch(jobs, 1010) if each.time >= 1000)

    assert (first.holdings.buffered, first.holdings.buffered_age) == (3, 0)


def test_workers_that_stop_prefetching_are_cleared_by_one_read():
    jobs = one_read(0, [60] * 6, slots=1) + one_read(1000, [60] * 10) + one_read(2000, [60] * 10)

    assert 1000 < reported(watch(jobs, 2100))[-1].time < 1060


LENGTHS = {
    "equal": lambda chance, place: 20,
    "equal, but acknowledged one by one": lambda chance, place: 20 + place / 10,
    "40 to 90 s": lambda chance, place: chance.uniform(40, 90),
    "very unequal": lambda chance, place: chance.lognormvariate(2, 1.5),
    "mostly short": lambda chance, place: chance.choice([1, 1, 1, 100]),
}


@pytest.mark.parametrize("failures", [0, 0.1])
@pytest.mark.parametrize("size", [6, 10, 100])
@pytest.mark.parametrize("lengths", LENGTHS)
@pytest.mark.slow
def test_reads_that_run_at_once_buffer_nothing(chance, lengths, size, failures):
    jobs = []
    for at in range(0, 300, 30):
        times = [LENGTHS[lengths](chance, place) for place in range(size)]
        jobs += one_read(at, times, fails=lambda: chance.random() < failures)

    assert not reported(watch(jobs, 400, chance.random()))


@pytest.mark.parametrize(
    "jobs",
    [
        pytest.param(one_read(0, [40, 50, 60, 70, 80, 90]), id="at once, shortest first"),
        pytest.param(one_read(0, [1] * 50 + [100] * 50), id="at once, short jobs and then long ones"),
        pytest.param([Job(at, at, at + 30) for at in range(0, 300, 30) for _ in range(200)], id="batches"),
        pytest.param([Job(at, at, math.inf) for at in range(0, 300, 5) for _ in range(10)], id="never acknowledged"),
        pytest.param([Job(0, 0, 5)] * 50 + [Job(0, 0, math.inf)] * 50, id="the second half fails"),
        pytest.param([Job(at, at, at + 60) for at in range(200)], id="many slots, filled one by one"),
    ],
)
def test_other_habits_buffer_nothing(chance, jobs):
    assert not reported(watch(jobs, 400, chance.random()))


def test_a_dead_consumers_buffer_stops_counting(chance):
    jobs = one_read(0, [0.25] * 300, slots=1)
    jobs = [job if job.acknowledged < 30 else job._replace(acknowledged=math.inf) for job in jobs]

    # One sample to see the last move, and then three pauses, of which the first can span two samples.
    assert 30 < reported(watch(jobs, 200, chance.random()))[-1].time < 30 + 7 * INTERVAL


def test_leftovers_that_another_consumer_claims_one_by_one_are_no_buffer():
    deliveries, entries = Deliveries(), [EntryId(ORIGIN * 1000, place) for place in range(200)]
    deliveries.update(ORIGIN - 1, [])
    deliveries.update(ORIGIN, [Pending(entry, "dead", 0) for entry in entries])
    for place in range(200):
        now = 60 + 2 * place
        pending = [Pending(entries[place], "alive", 1), *(Pending(each, "dead", now) for each in entries[place + 1 :])]

        assert deliveries.update(ORIGIN + now, pending).buffered == 0


def test_jobs_that_were_renewed_together_before_the_first_sample_are_no_buffer():
    deliveries = Deliveries()
    for now in range(0, 60, 2):
        running = [Pending(EntryId(ORIGIN * 1000, place), "worker", now % 15) for place in range(now // 6, 10)]

        assert deliveries.update(ORIGIN + now, running).buffered == 0
