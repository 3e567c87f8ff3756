"""An entry's id, which is usually also the time of its arrival."""

from typing import NamedTuple

EARLIEST_TIME = 1_500_000_000  # 2017, before streams existed: an earlier id is a counter
CLOCK_SKEW = 60.0  # seconds by which a producer's own ids may be ahead of the server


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
