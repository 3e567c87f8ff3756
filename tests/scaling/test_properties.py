import pickle
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from queuescaler.scaling.history import History, Tally
from queuescaler.scaling.sample import Fleet, Held, Problem, Reading, Sample, Unknown
from queuescaler.scaling.scaler import Scaler
from queuescaler.scaling.settings import Guesses, Settings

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
            Fleet(draw(pods), draw(pods), draw(st.none() | seconds)),
            (Held("a", draw(seconds), draw(amounts)),),
        )
        unknown, overrun = draw(st.integers(0, 9)) == 9, draw(st.booleans())
        for _ in range(draw(st.sampled_from([1, 2, 20]))):
            time, arrived, completed = time + step, arrived + arrivals, completed + completions
            reading = Reading(waiting, in_flight, age, arrived, completed, held=held, overrun=overrun)
            samples.append(Sample(time, Unknown(Problem.AUTH_FAILED, "") if unknown else reading, fleet))
    return samples


@settings(max_examples=400)
@given(any_settings(), st.builds(Guesses, rates, st.none() | st.integers(1, 50), st.none() | seconds), any_samples())
def test_any_samples_give_a_whole_number_within_bounds_and_never_zero_while_there_is_work(bounds, guesses, samples):
    scaler = Scaler(guesses)
    for sample in samples:
        decision = scaler.decide(sample, bounds)

        assert type(decision.replicas) is int
        assert bounds.min_replicas <= decision.replicas <= bounds.max_replicas
        if isinstance(sample.queue, Reading) and (sample.queue.waiting or sample.queue.in_flight):
            assert decision.replicas > 0


@settings(max_examples=6)
@given(st.sampled_from([5, 7200]), st.sampled_from([0, 3, 1000]), st.integers())
def test_memory_stays_bounded(drain_time, most_completions, seed):
    scaler, chance, arrived, completed = Scaler(Guesses()), random.Random(seed), 0, 0
    for step in range(4000):
        arrived += chance.randint(1, 20)
        completed = min(arrived, completed + chance.randint(0, most_completions))
        reading = Reading(arrived - completed, chance.randint(0, 9), None, arrived, completed)
        scaler.decide(Sample(2 * step, reading, Fleet(9, chance.randint(5, 9))), Settings(drain_time, 100))

    assert len(pickle.dumps(scaler)) < 12_000  # a record of each sample would take ten times that


def rate_of(history):
    return history.total.events / history.total.exposure


def test_a_history_averages_long_but_forgets_at_once_on_a_surprise():
    history = History()
    for events in [18, 22] * 500:
        history.add(Tally(events, 2, 2))
        history.forget_if_surprised()
    assert (rate_of(history), history.total.seconds) == (10, 2000)

    history.add(Tally(80, 2, 2))
    history.forget_if_surprised()
    assert rate_of(history) == 40
