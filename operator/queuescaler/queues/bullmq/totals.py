"""Running totals of arrivals, completions and failures. Each attempt at a job is one arrival and one completion.

The log gives them exactly. Without all of it they come from the counter `id`, which a refused add raises too.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from queuescaler.queues.bullmq.keys import Job
from queuescaler.queues.bullmq.snapshot import Kept, Snapshot

ENDS = b"completed", b"failed"


class Change(NamedTuple):
    starts: int = 0
    completed: int = 0
    failed: int = 0
    doubtful: int = 0  # adds that left no trace: each was refused, or else its job was quickly done and removed


class Totals:
    """They last for one epoch. A pause and a resumption each end one, since no job arrives or finishes by them."""

    def __init__(self, first: Snapshot, *, resumed: bool) -> None:
        so_far = first.events.count(*ENDS) if first.events.whole else max(0, first.gone)
        self.completed = 0 if resumed or first.paused else so_far
        self.arrived, self.failed = self.completed + first.waiting + first.active, 0
        self._unique = self._fleeting = False  # whether any job has been
        self._failing = 0.0  # the share of the ends, in the last part of the log that had any

    def note(self, snapshot: Snapshot, jobs: Collection[Job], *, logged: bool) -> None:
        """Notes how jobs are added here, for intervals of which the log is missing."""
        self._unique |= bool(snapshot.events.count(b"duplicated", b"deduplicated", b"debounced"))
        self._unique |= not logged and any(job.unique for job in jobs)
        self._fleeting |= any(job.fleeting for job in jobs)

    def add(self, last: Snapshot, snapshot: Snapshot, jobs: Mapping[bytes, Job], head: list[bytes]) -> Change:
        """`head` is the waiting jobs that the last snapshot named."""
        growth, events = snapshot.waiting + snapshot.active - last.waiting - last.active, snapshot.events
        if ends := events.count(*ENDS):
            self._failing = events.count(b"failed") / ends
        change = _logged(last, snapshot, jobs) if events.whole else self._counted(last, snapshot, jobs, head)
        new = sum(event.name == b"waiting" and not event.previous for event in events.entries)
        self.arrived += max(0 if snapshot.paused else new, change.completed + growth)  # a removal hides some growth
        self.completed += change.completed
        self.failed += change.failed
        return change

    def _counted(self, last: Snapshot, snapshot: Snapshot, jobs: Mapping[bytes, Job], head: list[bytes]) -> Change:
        present = {*snapshot.next_in_line, *snapshot.next_delayed, *snapshot.oldest_active}
        ended, left = (len({*each} - present) for each in (last.oldest_active, head))
        failed = _new(last.failed, snapshot.failed)
        kept = _new(last.completed, snapshot.completed) + failed
        trimmed = snapshot.completed.newer > max(0, snapshot.completed.size - last.completed.size)
        self._fleeting |= trimmed or ended > kept

        gone = 0 if snapshot.paused else snapshot.gone - last.gone
        completed, doubtful = max(0, gone, last.waiting + last.active - snapshot.waiting - snapshot.active), 0
        retries = sum(bool(jobs[job].attempts) for job in newly_delayed(last, snapshot) if job in jobs)
        if snapshot.completed.size and not self._fleeting:  # a job that ended is in a set, and any other was removed
            completed, doubtful = kept + retries, 0 if self._unique else max(0, gone - max(kept, ended + left))
        elif self._unique and (left < len(head) or len(head) >= last.waiting):
            seen = min(completed, max(kept + retries, ended + left))
            # While jobs that we knew of still wait, no worker had time for others.
            completed, doubtful = seen, 0 if left < len(head) else completed - seen
        else:
            completed = max(completed, gone + retries)
        failed = min(completed, max(failed + retries, round(self._failing * completed)))
        return Change(max(0, completed + snapshot.active - last.active), completed, failed, doubtful)


def newly_delayed(last: Snapshot, snapshot: Snapshot) -> list[bytes]:
    """Retries are among them. None can be told while more are delayed than a snapshot names."""
    known = last.next_delayed
    return [job for job, due in snapshot.next_delayed.items() if known.get(job) != due and len(known) >= last.delayed]


def put_back(last: Snapshot, snapshot: Snapshot) -> Counter[tuple[bytes, bytes]]:
    """The jobs that left a worker without ending, and where each went."""
    running, moves = set(last.oldest_active), Counter[tuple[bytes, bytes]]()
    for event in snapshot.events.entries:
        if event.name == b"active":
            running.add(event.job)
        elif event.job in running and event.name in (*ENDS, b"waiting", b"delayed", b"waiting-children"):
            running.remove(event.job)
            moves[event.job, event.name] += event.name not in ENDS
    return +moves


def _logged(last: Snapshot, snapshot: Snapshot, jobs: Mapping[bytes, Job]) -> Change:
    events = snapshot.events
    ends = {event.job: event.name for event in events.entries if event.name in ENDS}
    completed, failed = events.count(*ENDS), events.count(b"failed")
    for (job, state), times in put_back(last, snapshot).items():
        # The log shows a retry just as it does a stall, or a job that put itself off. Only a retry costs an attempt.
        attempts = jobs[job].attempts if job in jobs else None
        if attempts is None:
            retries = times if ends.get(job) == b"failed" else 0
        else:
            retries = min(times, max(0, attempts - (job in ends)))
        completed += retries if state == b"waiting" else times
        failed += retries
    return Change(events.count(b"active"), completed, failed)


def _new(before: Kept, after: Kept) -> int:
    """A trim hides some from the size, and a worker's slow clock hides some from the scores."""
    return max(after.size - before.size, after.newer)
