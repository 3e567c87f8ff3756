"""One queue's running totals. RQ counts no arrivals, so they are the jobs that have ended plus those that are there."""

from typing import NamedTuple


class Totals(NamedTuple):
    arrived: int = 0
    completed: int = 0
    removed: int = 0  # cancelled, expired, or left by a dead worker
    missing: int = 0  # at the last look, and perhaps only on their way from one key to the next

    def follow(self, ended: int, present: int, workers: int) -> "Totals":
        """A job that a worker has just taken is in no key. One that is missing twice in a row is gone."""
        completed = self.completed + ended
        found = completed + present + self.removed
        missing = max(0, self.arrived - found)
        gone = max(missing - workers, min(missing, self.missing))
        return Totals(max(self.arrived, found), completed, self.removed + gone, missing - gone)
