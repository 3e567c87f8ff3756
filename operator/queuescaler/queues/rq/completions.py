"""How many of each queue's jobs ended between two looks.

Each worker counts the jobs that it has ended, exactly, but for all its queues together. Where it has several, the
count is shared out by what each queue shows.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from queuescaler.queues.rq.snapshot import Queue, Snapshot, Worker


class Completions(NamedTuple):
    jobs: Counter[str]
    guessed: set[str]  # queues whose count is approximate


def between(before: Snapshot, after: Snapshot) -> Completions:
    by_queues: Counter[frozenset[str]] = Counter()
    for worker, jobs in _ended_by_each(before, after):
        by_queues[worker.queues] += jobs

    shown = {name: _shown(before.queues[name], queue) for name, queue in after.queues.items()}
    found = Completions(Counter(), set())
    for queues in sorted(by_queues, key=lambda queues: (len(queues), sorted(queues))):  # the least doubtful first
        jobs = by_queues[queues]
        unexplained = {name: max(0, shown[name] - found.jobs[name]) for name in shown if name in queues}
        if len(unexplained) < len(queues):  # the rest may belong to a queue that is not watched
            jobs = min(jobs, sum(unexplained.values()))
        if jobs and unexplained:
            found.jobs.update(_shared_out(jobs, unexplained))
            if len(queues) > 1 and jobs != sum(unexplained.values()):
                found.guessed.update(unexplained)
    return found


def _ended_by_each(before: Snapshot, after: Snapshot) -> Iterator[tuple[Worker, int]]:
    for key, worker in after.workers.items():
        was = before.workers.get(key)
        if not worker.queues:  # its hash expired, and its next write made a new one
            worker = worker._replace(queues=frozenset(n for n, queue in after.queues.items() if key in queue.workers))
        if was and was.birth == worker.birth and was.ended <= worker.ended:
            yield worker, worker.ended - was.ended
        elif was or not before.too_many_workers:  # or else it may be an old worker that was left out
            yield worker, worker.ended


def _shown(before: Queue, after: Queue) -> int:
    """At least so many ended. The registries have them all, unless results are not kept or jobs are retried."""
    new_results = after.results_as_before - before.results
    no_longer_running = len(set(before.executions) - set(after.executions))
    fewer = before.length + before.running - after.length - after.running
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
