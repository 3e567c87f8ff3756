"""Many messages as one value, so that the cost of a sample does not grow with the traffic."""

import math
from collections.abc import Iterable
from typing import NamedTuple


class Spread(NamedTuple):
    """Times or waits that run evenly from the first message's to the last one's."""

    first: float
    last: float
    messages: int

    @classmethod
    def within(cls, start: float, end: float, messages: int) -> "Spread":
        margin = (end - start) / (2 * messages)
        return cls(start + margin, end - margin, messages)

    def at(self, place: int) -> float:
        return self.first + (self.last - self.first) * place / max(1, self.messages - 1)

    def head(self, count: int) -> "Spread":
        return Spread(self.first, self.at(count - 1), count)

    def after(self, count: int) -> "Spread":
        return Spread(self.at(count), self.last, self.messages - count)

    def then(self, later: "Spread") -> "Spread":
        return Spread(self.first, later.last, self.messages + later.messages)

    def at_most(self, bound: float) -> int:
        """How many of the messages."""
        low, high = (self.first, self.last) if self.first <= self.last else (self.last, self.first)
        if bound >= high or bound < low:
            return self.messages if bound >= high else 0
        return 1 + math.floor((self.messages - 1) * (bound - low) / (high - low))


def count_of(spreads: Iterable[Spread]) -> int:
    return sum(spread.messages for spread in spreads)


def split(spreads: list[Spread], count: int) -> tuple[list[Spread], list[Spread]]:
    """The first `count` messages, and the rest."""
    for place, spread in enumerate(spreads):
        if count <= 0:
            return spreads[:place], spreads[place:]
        if count < spread.messages:
            return [*spreads[:place], spread.head(count)], [spread.after(count), *spreads[place + 1 :]]
        count -= spread.messages
    return spreads, []
