"""Pods whose workers are idle and take nothing, as after a lost connection.

An idle worker waits on its queues, and takes a job at once. But one that was killed looks idle for minutes, so only
the list of pods makes it certain.
"""

import time

from queuescaler.queues.reader import PodNames
from queuescaler.queues.rq.snapshot import Snapshot

DEAF_AFTER = 10.0  # seconds, since an idle worker may be sweeping the registries
LIST_EVERY = 30.0  # seconds, while a pod is suspected


class DeafPods:
    def __init__(self, pods: PodNames | None) -> None:
        self._pods = pods
        self._since: dict[bytes, tuple[float, float]] = {}  # by Redis's clock, and by ours

    def count(self, last: Snapshot | None, snapshot: Snapshot) -> int:
        if not (pods := self._pods) or not last or last.suspended or snapshot.suspended:
            self._since = {}
            return 0
        untouched = {name for name, queue in snapshot.queues.items() if set(queue.head) & set(last.queues[name].head)}
        alive = {key: worker for key, worker in snapshot.workers.items() if worker.alive}
        self._since = {
            key: self._since.get(key, (snapshot.now, time.monotonic()))
            for key, worker in alive.items()
            if not worker.busy and worker.queues & untouched and last.workers.get(key, worker).ended == worker.ended
        }
        idle = {key: ours for key, (since, ours) in self._since.items() if snapshot.now - since >= DEAF_AFTER}
        hosts = {key: worker.consumer.partition("#")[0] for key, worker in alive.items()}
        suspects = {hosts[key] for key in idle} - {host for key, host in hosts.items() if key not in idle}
        confirmed = {hosts[key] for key in idle if idle[key] <= pods.listed_at}.intersection(suspects, pods.names)
        pods.wanted_since = max([pods.wanted_since, *idle.values()])
        if confirmed and time.monotonic() - pods.listed_at > LIST_EVERY:
            pods.wanted_since = time.monotonic()
        return len(confirmed)
