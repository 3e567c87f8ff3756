import math
import pickle
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuescaler.scaling.decision import Decision, Estimates, Reason
from queuescaler.scaling.estimate.average import Average, Tally
from queuescaler.scaling.sample import Fleet, Held, Problem, Reading, Sample, Unknown
from queuescaler.scaling.settings import Settings
from queuescaler.simulation.core import Core
from tests.support.sums import check_by_hand

amounts = st.sampled_from([0, 0, 1, 2, 5, 30, 400, 10**4, 10**9])
pods = st.sampled_from([0, 1, 1, 2, 5, 40, 1000])
seconds = st.sampled_from([0, 0.001, 2, 2, 2, 2, 15, 600, 10**6])
rates = st.none() | st.sampled_from([1e-6, 0.01, 1, 1e9])


@st.composite
def any_settings(draw):
    low, high = sorted(draw(st.tuples(pods, pods.filter(bool))))
    return Settings(
        drain_time=draw(st.sampled_from([1, 60, 7200])),
        min_replicas=low,
        max_replicas=high,
        fallback_replicas=draw(pods),
        target_utilization=draw(st.none() | st.integers(1, 100)),
        service_rate=draw(rates),
        scale_down_delay=draw(st.none() | seconds),
        max_step=draw(st.none() | st.integers(1, 5)),
    )


@st.composite
def any_samples(draw):
    """Each kind of step repeats for a while, so that the learners get somewhere."""
    samples, time, arrived, completed = [], 0, 0, 0
    for _ in range(draw(st.integers(1, 12))):
        step, age, waiting, in_flight = draw(seconds), draw(st.none() | seconds), draw(amounts), draw(amounts)
        arrivals, completions = (draw(amounts | st.just(-7)) for _ in range(2))
        fleet, held = (
            Fleet(draw(pods), draw(pods), draw(st.just(math.inf) | seconds)),
            (Held("a", draw(seconds), draw(amounts)),),
        )
        unknown, overrun = draw(st.integers(0, 9)) == 9, draw(st.booleans())
        for _ in range(draw(st.sampled_from([1, 2, 20]))):
            time, arrived, completed = time + step, arrived + arrivals, completed + completions
            reading = Reading(waiting, in_flight, age, arrived, completed, held=held, overrun=overrun)
            samples.append(Sample(time, Unknown(Problem.AUTH_FAILED, "") if unknown else reading, fleet))
    return samples


@settings(max_examples=400)
@given(
    any_settings(),
    st.builds(Estimates, rates, rates, st.none() | st.integers(1, 50), st.none() | seconds),
    any_samples(),
)
@pytest.mark.slow
def test_any_samples_give_a_whole_number_within_bounds_and_never_zero_while_there_is_work(bounds, guesses, samples):
    core = Core(guesses)
    for sample in samples:
        decision = core.decide(bounds, sample)

        assert type(decision.replicas) is int
        assert bounds.min_replicas <= decision.replicas <= bounds.max_replicas
        if isinstance(sample.queue, Reading) and (sample.queue.waiting or sample.queue.in_flight):
            assert decision.replicas > 0


@settings(max_examples=200)
@given(any_settings(), st.builds(Estimates, rates, rates, st.none() | st.integers(1, 50)), any_samples())
def test_every_printed_sum_checks_by_hand(bounds, guesses, samples):
    core = Core(guesses)
    for sample in samples:
        check_by_hand(core.decide(bounds, sample))


@pytest.mark.parametrize(
    "message",
    [
        "(0/s arriving + 463 waiting / 100s) / 4/s a pod = 1.16 pods, so 4.",
        "2/s arriving / 4/s a pod = 3.5 pods, so 4.",
        "14/s arriving / 4/s a pod = 3.5 pods, so 4. 463 messages must begin within 16s, which takes 4 pods, so 4.",
        "14/s arriving / 4/s a pod = 3.5 pods, so 4. 463 messages must start within 16s, so 4.",
    ],
)
def test_a_false_sum_is_caught(message):
    with pytest.raises(AssertionError):
        check_by_hand(Decision(4, Reason.STEADY, message, Estimates()))


@settings(max_examples=6)
@given(st.sampled_from([5, 7200]), st.sampled_from([0, 3, 1000]), st.integers())
@pytest.mark.slow
def test_memory_stays_bounded(drain_time, most_completions, seed):
    core, chance, arrived, completed = Core(), random.Random(seed), 0, 0
    for step in range(4000):
        arrived += chance.randint(1, 20)
        completed = min(arrived, completed + chance.randint(0, most_completions))
        reading = Reading(arrived - completed, chance.randint(0, 9), None, arrived, completed)
        core.decide(Settings(drain_time, 100), Sample(2 * step, reading, Fleet(9, chance.randint(5, 9))))

    assert len(pickle.dumps(core.state)) < 12_000  # a record of each sample would take ten times that


def test_an_average_is_long_but_forgets_at_once_on_a_surprise():
    average = Average()
    for events in [18, 22] * 500:
        average = average.add(Tally(events, 2, 2))
        assert average.since_change() is None
    assert (average.total.rate, average.total.seconds) == (10, 2000)

    assert average.add(Tally(80, 2, 2)).since_change().total.rate == 40
