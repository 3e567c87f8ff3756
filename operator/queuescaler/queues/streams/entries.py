"""An entry's id, which is usually also the time of its arrival, and how many entries to ask for at once."""

from typing import NamedTuple

EARLIEST_TIME = 1_500_000_000  # 2017, before streams existed: an earlier id is a counter
CLOCK_SKEW = 60.0  # seconds by which a producer's own ids may be ahead of the server

SMALLEST_PAGE, FIRST_PAGE = 2, 16  # entries
FORGETTING = 0.95  # per reply, of the largest entry seen


class EntryId(NamedTuple):
    milliseconds: int
    sequence: int

    @classmethod
    def parse(cls, text: bytes) -> "EntryId":
        milliseconds, _, sequence = text.partition(b"-")
        return cls(int(milliseconds), int(sequence))

    def __str__(self) -> str:
        return f"{self.milliseconds}-{self.sequence}"

    def age(self, now: float) -> float | None:
        """None if the id is not a time. `now` is Unix time."""
        added_at = self.milliseconds / 1000
        return max(0, now - added_at) if EARLIEST_TIME < added_at < now + CLOCK_SKEW else None


LAST_ID = EntryId(2**64 - 1, 2**64 - 1)


class Budget:
    """No command gives an id without its body, and a body may be of any size."""

    def __init__(self) -> None:
        self._entry_bytes = 1.0
        self._page = FIRST_PAGE

    def saw(self, entries: int, largest: int) -> None:
        """Pages grow only as far as smaller ones have turned out light."""
        self._entry_bytes = max(self._entry_bytes * FORGETTING, largest, 1)
        self._page = max(self._page, 4 * entries)

    def entries(self, most: int, most_bytes: int) -> int:
        return max(SMALLEST_PAGE, min(most, self._page, int(most_bytes / self._entry_bytes)))
