"""The retry rules, on virtual time."""

import random

import pytest

from queuescaler.backpressure import Message, Retries
from queuescaler.backpressure.worker.breaker import OPEN_AFTER, Cause, CircuitBreaker
from queuescaler.backpressure.worker.retries import MAX_MESSAGES, SAVINGS, Call, Failures


def call():
    return Call([Message(b"1-1", {b"n": b"1"})])


def play(failure_share, seed, seconds=100, per_second=100):
    """New messages come steadily, and every call fails by chance. Returns the retries, and those given up."""
    chance, failures, retries, given_up = random.Random(seed), Failures(Retries(), 0), 0, 0
    for step in range(seconds * per_second):
        now, calls = step / per_second, [call()]
        failures.note_first_attempts(1)
        if not failures.breaker.open and not failures.seconds_until_next(now, busy=False):
            calls.append(failures.take_next())
            retries += calls[-1].messages[0].attempt > 1
        for each in calls:
            if chance.random() < failure_share:
                given_up += not failures.keep(each, Cause.UNKNOWN, now)
            else:
                failures.breaker.note_success(now)
    return retries, given_up


@pytest.mark.parametrize("seed", range(3))
def test_retries_stay_within_their_budget(seed):
    retries, _ = play(0.3, seed)

    assert 1000 < retries <= SAVINGS + 0.2 * 10_000 + 100


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_given_up_while_nineteen_calls_in_twenty_fail(seed):
    assert play(0.95, seed)[1] == 0


def test_a_worker_that_can_hold_no_more_retries_without_waiting_for_the_budget():
    failures = Failures(Retries(), 0)
    for _ in range(MAX_MESSAGES + 100):
        failures.keep(call(), Cause.DATA, 0)
        failures.breaker.note_success(0)

    taken = 0
    while not failures.seconds_until_next(1, busy=True):
        taken += bool(failures.take_next())

    assert (taken, failures.full) == (101 + 1, False), "until there is room, and one that the second has earned"


@pytest.mark.parametrize(("cause", "open_after_a_minute"), [(Cause.OUR_TIMEOUT, True), (Cause.UNKNOWN, False)])
def test_calls_that_time_out_are_waited_for_as_an_outage(cause, open_after_a_minute):
    failures = Failures(Retries(), 0)
    for _ in range(3):
        failures.keep(call(), cause, 0)

    failures.breaker.note_nothing_new(60)

    assert failures.breaker.open is open_after_a_minute


class OperationalError(Exception):
    """As every DB-API driver has one."""


def wrapped(error):
    outer = RuntimeError()
    outer.__cause__ = error
    return outer


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (BrokenPipeError(), Cause.CONNECTION),
        (OperationalError(), Cause.CONNECTION),
        (wrapped(TimeoutError()), Cause.CONNECTION),
        (KeyError("to"), Cause.DATA),
        (FileNotFoundError(), Cause.UNKNOWN),
    ],
)
def test_what_an_error_suggests(error, cause):
    assert Cause.of(error) is cause


@pytest.mark.parametrize(("cause", "seconds"), [(Cause.DATA, 5), (Cause.UNKNOWN, 10), (Cause.CONNECTION, 900)])
def test_a_pause_ends_when_no_new_message_has_come_for_as_long_as_the_manual_says(cause, seconds):
    breaker = CircuitBreaker()
    for _ in range(OPEN_AFTER):
        breaker.note_first_failure(0, cause)

    breaker.note_nothing_new(seconds - 0.1)
    assert breaker.open
    breaker.note_nothing_new(seconds)
    assert not breaker.open
