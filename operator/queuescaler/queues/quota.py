"""Bounds what all the readers of one operator keep in memory, since a limit for each is no limit on a thousand."""

import sys


class Quota:
    """Of jobs or streams that are followed one by one."""

    def __init__(self, most: int = sys.maxsize) -> None:
        self._most, self._total = most, 0
        self._used: dict[object, int] = {}

    def join(self, reader: object) -> "Quota":
        """Before any reads, or the first of a new leader's thousand would each take a share fit for a few."""
        self._used.setdefault(reader, 0)
        return self

    def room(self, reader: object) -> int:
        """What the others leave, and at least an equal share. Those that have more give it up at their next reading."""
        used = self._used.setdefault(reader, 0)
        return max(self._most - self._total + used, self._most // len(self._used))

    def use(self, reader: object, count: int) -> None:
        self._total += count - self._used.get(reader, 0)
        self._used[reader] = count

    def leave(self, reader: object) -> None:
        self._total -= self._used.pop(reader, 0)
