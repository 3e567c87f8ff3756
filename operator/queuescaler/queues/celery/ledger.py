"""Running totals for each queue, and the waits of the tasks that began.

The heartbeats count every task, but a little late, and name no queue. The keys show at once which task left, but miss
those that come and go between two readings. So each departure that is seen is matched with a start that a heartbeat
reports. A start that is left over is an entry that began, or else an unseen arrival. A departure that is left over
was a removal.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence

from queuescaler.queues.celery.acks import Acks
from queuescaler.queues.celery.heartbeats import BEAT_SECONDS, MARGIN, Heartbeats
from queuescaler.queues.celery.lists import TaskList
from queuescaler.queues.celery.tasks import Cohort, Task, Tasks, count, take
from queuescaler.scaling.sample import Begun

MEMORY_TASKS = 200  # by which unseen ones are shared out


class Ledger:
    def __init__(self, lists: Mapping[str, Sequence[TaskList]], tasks: Tasks, workers: Heartbeats, acks: Acks) -> None:
        self._lists, self._tasks, self._workers, self._acks = lists, tasks, workers, acks
        self.arrived, self.completed, self.running = Counter[str](), Counter[str](), Counter[str]()
        self._traffic, self._owed = dict.fromkeys(lists, 0.0), dict.fromkeys(lists, 0.0)  # lately; by rounding
        self._unmatched: list[tuple[float, deque[Cohort], bool]] = []  # when they left, and whether they are counted
        self._left: list[tuple[float, Task]] = []  # entries that stayed a while, until heartbeats say what they were
        self._freed_at = -math.inf  # when a slot last came free

    def follow(self, started: int) -> None:
        tasks, workers, midway = self._tasks, self._workers, self._tasks.midway
        fading = MEMORY_TASKS / max(MEMORY_TASKS, sum(self._traffic.values()))
        self._traffic = {queue: fading * each + tasks.arrived[queue] for queue, each in self._traffic.items()}
        self.arrived, self.waits = self.arrived + tasks.arrived, defaultdict[str, list[Begun]](list)
        self._left += [(midway, task) for task in tasks.left if task.began or midway - task.taken > BEAT_SECONDS]
        # If heartbeats are rare or missing, a departure counts as a start at once.
        prompt = workers.interval <= 2 * BEAT_SECONDS and bool(workers.ours)
        up_to_date = prompt or not (tasks.left or self._unmatched or tasks.arrived.total())
        departed = [*tasks.passed, *(task.arrival for task in tasks.left if not task.began)]
        self._unmatched.append((midway, deque(departed), not prompt))
        self._begin([] if prompt else departed, midway)
        spare = self._match(started)

        evident = self._acks.learn(tasks, self._left, workers, started, spare) if up_to_date and workers.live else 0
        for at, task in self._left:
            if task.began and at < workers.all_heard_at - 2 * BEAT_SECONDS:
                self._note([task.arrival], task.began if self._acks.is_late(task) else at)
        self._left = [(at, task) for at, task in self._left if at >= workers.all_heard_at - 2 * BEAT_SECONDS]
        ahead = sum(count(cohorts) for _, cohorts, counted in self._unmatched if counted)
        active = min(workers.active + ahead, workers.slots * len(workers.live))
        marked = self._mark(max(spare, evident, active - self.running.total()) if prompt else len(tasks.due), active)
        self._unmatched.append((midway, deque([] if prompt else marked[spare:]), True))
        self._add_unseen(spare - len(marked))
        self._finish(active)

    def _note(self, cohorts: Iterable[Cohort], began: float) -> None:
        for arrived, queue, tasks, sure in cohorts:
            self.waits[queue].append(Begun(tasks, wait := max(0, began - arrived), wait if sure else None))

    def _begin(self, cohorts: Sequence[Cohort], at: float) -> None:
        self._note(cohorts, at)
        for cohort in cohorts:
            self.running[cohort.queue] += cohort.tasks

    def _match(self, started: int) -> int:
        """Returns the starts that are left over."""
        for at, cohorts, counted in self._unmatched:
            started -= count(matched := take(cohorts, started))
            self._begin([] if counted else matched, at)
        too_old = self._workers.all_heard_at - 2 * BEAT_SECONDS
        self._unmatched = [each for each in self._unmatched if each[1] and each[0] > too_old]
        return started

    def _mark(self, starts: int, active: int) -> list[Cohort]:
        """Takes the oldest entries that are acknowledged late to have begun."""
        due, live, midway = self._tasks.due, self._workers.live, self._tasks.midway
        for task in due:
            if task.began and not self._acks.is_late(task):  # that start was another task's
                self._note([task.arrival], task.began)
                task.began = None
        running = [task for task in due if task.began]
        held_up = min((each.changed_at for each in live if each.last.active), default=midway)
        if running and held_up < midway - MARGIN and not all(task.began for task in self._tasks.left):
            # Newer entries have overtaken it, so it may well be in the buffer of the worker that is held up.
            running[-1].began = midway if (running[-1].began or 0) > held_up else running[-1].began
        self._freed_at = midway if self._tasks.left or self._tasks.passed else self._freed_at
        ready = [task for task in due if not task.began and self._acks.is_late(task)]
        for task in (marked := ready[: max(0, min(starts, active - len(running)))]):
            task.began = max(task.taken, task.arrival.arrived, self._freed_at)
            self.running[task.arrival.queue] += 1
        return [task.arrival for task in marked]

    def _add_unseen(self, tasks: int) -> None:
        """Workers take from the first list that has a task, so a backlog in a later one proves nothing."""
        ways = {queue: next((each for each in lists if each.in_use), lists[0]) for queue, lists in self._lists.items()}
        weights = {
            queue: (self._traffic[queue] + 1) * (1e-6 if way.exact_for > 1 else 1) for queue, way in ways.items()
        }
        for queue, share in _share_out(tasks, weights, self._owed).items():
            way, unseen = ways[queue], Cohort(self._tasks.midway, queue, share)
            through = deque([unseen]) if way.exact_for > 1 else self._tasks.listed[way.key]
            through.extend(() if way.exact_for > 1 else [unseen])
            self.arrived[queue] += share
            self._begin(take(through, share), unseen.arrived)

    def _finish(self, active: int) -> None:
        """Those that have begun and are not running have finished. An entry that runs says which queue's it is."""
        loose = self.running - Counter(task.arrival.queue for task in self._tasks.due if task.began)
        done = _share_out(min(self.running.total() - active, loose.total()), loose)
        found = _share_out(active - self.running.total(), self._traffic)  # at a worker's first heartbeat
        self.completed, self.running = self.completed + done, self.running - done + found


def _share_out(total: int, weights: Mapping[str, float], owed: dict[str, float] | None = None) -> Counter[str]:
    """Whole shares that add up to the total. `owed` carries what rounding took from each over to the next time."""
    whole, owed = sum(weights.values()), {} if owed is None else owed
    for key, weight in weights.items():
        owed[key] = owed.get(key, 0) + max(0, total) * (weight / whole if whole else 1 / len(weights))
    shares = Counter({key: max(0, math.floor(owed[key]) - 1) for key in weights})
    for _ in range(total - shares.total()):
        shares[max(weights, key=lambda key: owed[key] - shares[key])] += 1
    owed |= {key: owed[key] - share for key, share in shares.items()}
    return +shares
