"""Floors and caps on the count, and the one place where they are resolved."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from queuescaler.scaling.decision import Reason


class Choice(NamedTuple):
    replicas: int
    reason: Reason
    message: str


@dataclass(frozen=True, slots=True)
class Bound:
    replicas: int
    reason: Reason
    because: str
    names_the_reason: bool = False  # also when it only agrees with the count


class Floor(Bound):
    """At least so many."""


class Cap(Bound):
    """At most so many."""


def resolve(choice: Choice, bounds: Iterable[Bound | None]) -> Choice:
    """Each bound outranks those before it. One that moves the count adds its sentence to the message."""
    for bound in filter(None, bounds):
        beyond = bound.replicas - choice.replicas if isinstance(bound, Floor) else choice.replicas - bound.replicas
        if beyond > 0 or (beyond == 0 and bound.names_the_reason):
            choice = Choice(bound.replicas, bound.reason, f"{choice.message} {bound.because}, so {bound.replicas}.")
    return choice
