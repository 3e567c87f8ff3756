"""Finds the unacknowledged tasks that are in no live worker's buffer.

A killed worker's tasks stay unacknowledged for an hour. If they counted as waiting, idle pods would look full. An
entry names no holder, but a worker begins its tasks in order. So once each has had a free slot, or has begun as many
as there were, those that remain are not waiting for any of them.
"""

import math
from collections.abc import Collection, Sequence

from queuescaler.queues.celery.workers import BEAT_SECONDS, Worker


class Overtaken:
    def __init__(self) -> None:
        self.tags: set[bytes] = set()
        self._watched: set[bytes] = set()
        self._since = -math.inf
        self._processed: dict[tuple[str, int], int] = {}

    def follow(self, due: Collection[bytes], workers: Sequence[Worker], now: float) -> None:
        self.tags.intersection_update(due)
        if self._watched.isdisjoint(due) or not workers:
            self._watched, self._since, self._processed = set(due) - self.tags, now, {}
            return
        for worker in workers:
            if worker.heard_at > self._since:  # an earlier heartbeat leaves out some that had begun by then
                self._processed.setdefault((worker.last.node, worker.last.pid), worker.last.processed)
        if now - self._since > 2 * BEAT_SECONDS and all(map(self._is_past_them, workers)):
            self.tags |= self._watched.intersection(due)
            self._watched = set()

    def _is_past_them(self, worker: Worker) -> bool:
        processed = self._processed.get((worker.last.node, worker.last.pid), math.inf)
        return worker.had_room_at > self._since or worker.last.processed - processed >= len(self._watched)
