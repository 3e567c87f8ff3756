"""How long things take, when some are seen unfinished: a life table, with a row for each doubling of the age."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

Span = tuple[float, float, float, bool]  # from what age to what age, how many items, and whether they then ended


class Row(NamedTuple):
    reached: float = 0.0  # the items that ended at these ages, or outlasted them
    ended: float = 0.0
    seconds: float = 0.0  # that those which ended took, in all


class Survival(NamedTuple):
    rows: tuple[Row, ...] = ()

    def add(self, spans: Iterable[Span], memory: float) -> "Survival":
        """Each row fades by itself, to `memory` items. So the common ages follow a change, and the rare are kept."""
        rows = list(self.rows)
        for since, until, items, has_ended in spans:
            last, kept = int(until).bit_length(), memory / (memory + items)
            for place in range(int(max(0, since)).bit_length(), last + has_ended) if items else ():
                rows += [Row()] * (place + 1 - len(rows))
                (reached, ended, seconds), ending = rows[place], items * (place == last)
                rows[place] = Row(kept * reached + items, kept * ended + ending, kept * seconds + ending * until)
        return Survival(tuple(rows))

    @property
    def longest(self) -> float | None:
        """About how long the longest took. None until one has ended."""
        return next((row.seconds / row.ended for row in reversed(self.rows) if row.ended), None)

    def quantile(self, share: float) -> float:
        """The age by which this share have ended."""
        return next(seconds for seconds, _, surviving in self._steps() if surviving <= 1 - share)

    def mean(self, up_to: float) -> float:
        """Of the durations, each cut off at `up_to`."""
        return sum(min(seconds, up_to) * ending for seconds, ending, _ in self._steps())

    def _steps(self) -> Iterator[tuple[float, float, float]]:
        """Each age at which some end, their share, and the share that is left. The rest take at least the last age."""
        surviving = 1.0
        for reached, ended, seconds in self.rows:
            if ended:
                ending = surviving * ended / reached
                surviving -= ending
                yield seconds / ended, ending, surviving
        yield (1 << len(self.rows)) >> 1, surviving, 0
