"""A circuit breaker, which tells an outage from bad messages. Times are arguments.

A bad message fails again and again while others succeed. In an outage, messages fail that have never failed before.
So only a message's first failure is evidence of an outage, and any success is evidence against.
"""

import math
import re
from collections import deque
from enum import Enum

OPEN_AFTER = 3  # first failures in a row; any success closes it again, so a false alarm costs little
WINDOW, NEARLY_ALL = 20, 16  # of so many outcomes, so many failures
FIRST_PROBE_SECONDS = 0.01
_CONNECTION_ERROR = re.compile("Connect|Timeout|Unavailable|OperationalError|InterfaceError|gaierror")
_DATA_ERRORS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, AssertionError)


class Cause(Enum):
    """What an error's type suggests. It sets the pace, and never overrules what other messages show."""

    CONNECTION = 1.0, 10.0, 900.0, True
    OUR_TIMEOUT = 1.0, 10.0, 900.0, False
    UNKNOWN = 1.0, 10.0, 10.0, False
    DATA = 0.2, 0.2, 5.0, False

    def __init__(self, probe_every: float, new_message_every: float, patience: float, one_is_a_sign: bool) -> None:
        self.probe_every, self.new_message_every = probe_every, new_message_every  # seconds, at the slowest
        self.patience = patience  # seconds with no new message to try, after which the old ones are taken to be bad
        self.one_is_a_sign = one_is_a_sign  # a single message that fails so may mean an outage

    @classmethod
    def of(cls, error: BaseException) -> "Cause":
        """Drivers have no common base class for a lost connection, but they name it alike."""
        kinds = (kind for each in (error, error.__cause__) for kind in type(each).__mro__)
        if any(_CONNECTION_ERROR.search(kind.__name__) for kind in kinds):
            return cls.CONNECTION
        return cls.DATA if isinstance(error, _DATA_ERRORS) else cls.UNKNOWN


class CircuitBreaker:
    def __init__(self) -> None:
        self._failed: deque[bool] = deque(maxlen=WINDOW)
        self._streak, self._cause = 0, Cause.UNKNOWN
        self._only_bad_ones_left = False
        self._succeeded_at = self._first_failure_at = -math.inf
        self._probes, self._new_messages = _Backoff(2), _Backoff(4)

    @property
    def open(self) -> bool:
        return self._streak >= OPEN_AFTER and not self._only_bad_ones_left

    def note_success(self, now: float) -> None:
        self._failed.append(False)
        self._streak, self._succeeded_at = 0, now

    def note_first_failure(self, now: float, cause: Cause) -> None:
        was_open = self.open
        self._failed.append(True)
        self._streak, self._cause, self._first_failure_at = self._streak + 1, cause, now
        self._only_bad_ones_left = False
        if self.open and not was_open:
            self._probes, self._new_messages = _Backoff(2, now), _Backoff(4, now)

    def note_nothing_new(self, now: float) -> None:
        self._only_bad_ones_left = now - self._first_failure_at >= self._cause.patience

    def excuses(self, first_failed_at: float, *, last_attempt: bool) -> bool:
        """Whether a failure costs its message no attempt. The last one is spared on weaker signs of an outage."""
        if self._only_bad_ones_left:
            return False
        if self.open or sum(self._failed) >= NEARLY_ALL:
            return True
        suspicious = self._streak > 1 or self._cause.one_is_a_sign
        return last_attempt and suspicious and self._succeeded_at < first_failed_at

    def seconds_until_probe(self, now: float) -> float:
        return self._probes.seconds_left(now, self._cause.probe_every)

    def may_take_a_new_message(self, now: float) -> bool:
        """Some probes must, since all those in hand may be bad."""
        return self._new_messages.seconds_left(now, self._cause.new_message_every) <= 0

    def note_probe(self, now: float, *, new_message: bool) -> None:
        self._probes.restart(now)
        if new_message:
            self._new_messages.restart(now)


class _Backoff:
    def __init__(self, factor: float, now: float = -math.inf) -> None:
        self._factor, self._since, self._seconds = factor, now, FIRST_PROBE_SECONDS

    def seconds_left(self, now: float, longest: float) -> float:
        self._seconds = min(self._seconds, longest)
        return self._since + self._seconds - now

    def restart(self, now: float) -> None:
        self._since, self._seconds = now, self._seconds * self._factor
