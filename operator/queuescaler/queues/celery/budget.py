"""Messages come whole, arguments and all, so what we read of them is rationed by bytes."""

from collections.abc import Iterable

BYTES_PER_READING = 256 * 1024
MAX_BATCH = 256  # messages


class Budget:
    """A message's size shows only once it is read. What one reading takes too much, the next ones go without."""

    def __init__(self) -> None:
        self._left = 0
        self._in_debt = False
        self._size = BYTES_PER_READING // 4  # to expect of a message; a cautious guess until one is seen

    def refill(self) -> None:
        self._left = min(BYTES_PER_READING, self._left + BYTES_PER_READING)
        self._in_debt = self._left <= 0

    @property
    def is_spent(self) -> bool:
        return self._left <= 0

    def allows(self, messages: int, sharers: int = 1) -> int:
        """At least one, unless the reading began in debt. Otherwise whoever asks last would never get a turn."""
        if self._in_debt:
            return 0
        return min(messages, MAX_BATCH, max(1, self._left // (self._size * sharers)))

    def spend(self, messages: Iterable[bytes]) -> None:
        if sizes := [len(message) for message in messages]:
            self._left -= sum(sizes)
            self._size = max(1, *sizes)
