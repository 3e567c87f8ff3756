"""How many of each queue's jobs ended between two looks, and the running totals that follow.

Each worker counts the jobs that it has ended, exactly, but for all its queues together. Where it has several, the
count is shared out by what each queue shows.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from queuescaler.queues.rq.snapshot import QueueKeys, Snapshot, WorkerRecord


class Completions(NamedTuple):
    jobs: Counter[str]
    failed: Counter[str]
    guessed: set[str]  # queues whose count is approximate
    unclaimed: Counter[str]  # of `jobs`, results that no worker's count shows, or not yet

    @classmethod
    def none(cls) -> "Completions":
        return cls(Counter(), Counter(), set(), Counter())


class Totals(NamedTuple):
    """RQ counts no arrivals, so they are the jobs that have ended plus those that are there."""

    arrived: int = 0
    completed: int = 0
    failed: int = 0
    removed: int = 0  # cancelled, expired, or left by a dead worker
    missing: int = 0  # at the last look, and perhaps only on their way from one key to the next

    def follow(self, ended: int, failed: int, present: int, workers: int) -> "Totals":
        """A job that a worker has just taken is in no key. One that is missing twice in a row is gone."""
        completed = self.completed + ended
        found = completed + present + self.removed
        missing = max(0, self.arrived - found)
        gone = max(missing - workers, min(missing, self.missing))
        return Totals(max(self.arrived, found), completed, self.failed + failed, self.removed + gone, missing - gone)


def between(before: Snapshot, after: Snapshot, last: Completions) -> Completions:
    ended: Counter[frozenset[str]] = Counter()
    failed: Counter[frozenset[str]] = Counter()
    for key, worker, was in _with_last_counts(before, after):
        listed = (name for name, queue in after.queues.items() if key in queue.workers)
        queues = worker.queues or frozenset(listed) or frozenset(after.queues)  # if Redis has lost its list
        ended[queues] += max(0, worker.ended - was.ended)
        failed[queues] += max(0, worker.failed - was.failed)

    shown = {name: _shown(before.queues[name], queue) for name, queue in after.queues.items()}
    failures = {
        n: queue.results_as_before.failed - before.queues[n].results.failed for n, queue in after.queues.items()
    }
    found = Completions.none()
    for queues in sorted(ended, key=lambda queues: (len(queues), sorted(queues))):  # the least doubtful first
        jobs, failing = ended[queues], failed[queues]
        unexplained = {name: max(0, shown[name] - found.jobs[name]) for name in shown if name in queues}
        if len(unexplained) < len(queues):  # the rest may belong to a queue that is not watched
            jobs = min(jobs, sum(unexplained.values()))
            failing = failing if jobs == ended[queues] else min(failing, sum(max(0, failures[n]) for n in unexplained))
        if jobs and unexplained:
            shares = _shared_out(jobs, unexplained)
            weights = {name: max(0, failures[name] - found.failed[name]) for name in shares}
            found.jobs.update(shares)
            found.failed.update(_shared_out(failing, weights if any(weights.values()) else shares))
            if len(queues) > 1 and jobs != sum(unexplained.values()):
                found.guessed.update(unexplained)

    for name, queue in after.queues.items():  # the results of a worker that we have not seen count too
        found.failed[name] = min(found.failed[name], found.jobs[name])
        at_least = found.failed[name] + max(0, queue.results_as_before.finished - before.queues[name].results.finished)
        found.unclaimed[name] = max(0, at_least - found.jobs[name])
        found.jobs[name] = max(at_least, found.jobs[name] - last.unclaimed[name])
    return found


def _with_last_counts(before: Snapshot, after: Snapshot) -> Iterator[tuple[bytes, WorkerRecord, WorkerRecord]]:
    for key, worker in after.workers.items():
        if was := before.workers.get(key):
            # With the same birth, a count that steps back is a replica's that was behind.
            goes_on = was.birth == worker.birth and (worker.birth or was.ended <= worker.ended)
            yield key, worker, was if goes_on else WorkerRecord()
        elif key in after.registered and not before.too_many_workers:  # or else it is an old worker, found only now
            yield key, worker, WorkerRecord()


def _shown(before: QueueKeys, after: QueueKeys) -> int:
    """At least so many ended. The registries have them all, unless results are not kept or jobs are retried."""
    new_results = sum(after.results_as_before) - sum(before.results)
    no_longer_running = len(before.leases.keys() - after.leases.keys())
    fewer = before.length + before.started - after.length - after.started
    return max(new_results, no_longer_running) if new_results > 0 else max(no_longer_running, fewer)


def _shared_out(jobs: int, weights: Mapping[str, int]) -> dict[str, int]:
    """In whole numbers that add up. With nothing to go by, evenly."""
    if not any(weights.values()):
        weights = dict.fromkeys(weights, 1)
    shares, weight_left = {}, sum(weights.values())
    for name, weight in weights.items():
        shares[name] = round(jobs * weight / weight_left) if weight else 0
        jobs, weight_left = jobs - shares[name], weight_left - weight
    return shares
