"""How many entries to ask for. No command gives an id without its body, and a body may be of any size."""

SMALLEST_PAGE, FIRST_PAGE = 2, 16  # entries
FORGETTING = 0.95  # per reply, of the largest entry seen


class Budget:
    def __init__(self) -> None:
        self._entry_bytes = 1.0
        self._page = FIRST_PAGE

    def saw(self, entries: int, largest: int) -> None:
        """Pages grow only as far as smaller ones have turned out light."""
        self._entry_bytes = max(self._entry_bytes * FORGETTING, largest, 1)
        self._page = max(self._page, 4 * entries)

    def entries(self, most: int, most_bytes: int) -> int:
        return max(SMALLEST_PAGE, min(most, self._page, int(most_bytes / self._entry_bytes)))
