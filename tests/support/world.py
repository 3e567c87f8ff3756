"""A queue and its pods on virtual time, in a closed loop with the real decision core."""

import heapq
import math
import random
from collections import deque
from dataclasses import dataclass, field

from queuescaler.scaling.sample import Fleet, Held, Reading, Sample
from queuescaler.scaling.scaler import Scaler
from queuescaler.scaling.settings import Guesses, Settings

INTERVAL = 2
MINUTES = 60


@dataclass
class Pod:
    ready_at: float
    jobs: list = field(default_factory=list)  # a heap of (ends at, delivered at)
    buffer: deque = field(default_factory=deque)  # (sent at, delivered at), read and not yet begun


class World:
    """Tests set these attributes as they go."""

    job = 1.0  # seconds; math.inf hangs
    slots = 1
    read_size = 1  # a pod reads again once it has begun all of the last read; math.inf is a read with no COUNT
    startup = 15.0
    lag = 0.0  # from ready to the first read
    spread = 0.1  # of job lengths
    downstream_slots = math.inf
    noack = False
    consuming = True
    cap = math.inf  # the stream's MAXLEN
    shows_losses = True

    def __init__(self, replicas=1, guesses=None, drain_time=60, max_replicas=100, **settings):
        self.settings = Settings(drain_time, max_replicas, **settings)
        self.scaler = Scaler(guesses or Guesses())
        self.now = 0.0
        self.pods = [Pod(-1000) for _ in range(replicas)]
        self.stopping, self.waiting, self.waits, self.decisions = [], deque(), [], []
        self.left_pending = []  # when each was delivered
        self.arrived = self.completed = self.lost = 0
        self._chance = random.Random(1)
        self._overrun = False

    @property
    def replicas(self):
        return len(self.pods)

    @property
    def last(self):
        return self.decisions[-1]

    def set(self, **attributes):
        vars(self).update(attributes)
        return self

    def send(self, count):
        self.waiting.extend([self.now] * count)
        self.arrived += count
        while len(self.waiting) > self.cap:
            self.waiting.popleft()
            self.lost, self._overrun = self.lost + 1, True

    def run(self, seconds, rate=0.0, sampled=True):
        """Plays random arrivals, and returns the decisions made meanwhile."""
        first = len(self.decisions)
        for _ in range(round(seconds / INTERVAL)):
            end = self.now + INTERVAL
            while rate and (arrival := self.now + self._chance.expovariate(rate)) < end:
                self._work_until(arrival)
                self.send(1)
            self._work_until(end)
            if sampled:
                self.decide(self.reading())
        return self.decisions[first:]

    def reading(self):
        everyone = [] if self.noack else self.pods + self.stopping
        delivered = [at for pod in everyone for _, at in (*pod.jobs, *pod.buffer)]
        held = tuple(Held("worker", self.now - at, 1) for at in delivered + self.left_pending)
        overrun, self._overrun = self._overrun, False
        return Reading(
            waiting=len(self.waiting),
            in_flight=len(held),
            oldest_age=self.now - self.waiting[0] if self.waiting else None,
            arrived=self.arrived,
            completed=self.completed + (0 if self.shows_losses else self.lost),
            lost=self.lost if self.shows_losses else 0,
            held=held,
            overrun=overrun,
        )

    def decide(self, queue):
        ready = sum(pod.ready_at <= self.now for pod in self.pods)
        oldest = max([0, *(self.now - pod.ready_at for pod in self.pods + self.stopping)])
        self.decisions.append(
            self.scaler.decide(Sample(self.now, queue, Fleet(self.replicas, ready, oldest)), self.settings)
        )
        wanted = self.last.replicas
        self.pods += [Pod(self.now + self.startup) for _ in range(wanted - self.replicas)]
        self.pods.sort(key=lambda pod: (not pod.jobs, pod.ready_at))
        self.stopping = [pod for pod in self.stopping + self.pods[wanted:] if pod.jobs]
        del self.pods[wanted:]
        return self.last

    def _work_until(self, end):
        while True:
            self._deliver()
            everyone = self.pods + self.stopping
            finishes = [pod.jobs[0][0] for pod in everyone if pod.jobs]
            self.now = min([end, *finishes, *(pod.ready_at for pod in self.pods if pod.ready_at > self.now)])
            for pod in everyone:
                while pod.jobs and pod.jobs[0][0] <= self.now:
                    heapq.heappop(pod.jobs)
                    self.completed += 1
            if self.now == end:
                return self._deliver()

    def _deliver(self):
        for pod in self.stopping:
            while pod.buffer and len(pod.jobs) < self.slots:
                self._begin_a_job(pod)
        for pod in self.pods if self.consuming else ():
            while (pod.buffer or self.waiting) and pod.ready_at + self.lag <= self.now and len(pod.jobs) < self.slots:
                if not pod.buffer:
                    taken = min(self.read_size, len(self.waiting))
                    pod.buffer.extend((self.waiting.popleft(), self.now) for _ in range(taken))
                self._begin_a_job(pod)

    def _begin_a_job(self, pod):
        sent_at, delivered_at = pod.buffer.popleft()
        crowding = max(1, (len(self.waits) - self.completed + 1) / self.downstream_slots)
        self.waits.append(self.now - sent_at)
        length = self.job * crowding * self._chance.uniform(1 - self.spread, 1 + self.spread)
        heapq.heappush(pod.jobs, (self.now + length, delivered_at))


def counts(decisions):
    return [decision.replicas for decision in decisions]


def changes(decisions):
    return sum(before != after for before, after in zip(counts(decisions), counts(decisions)[1:], strict=False))


def troubles(decisions):
    return {decision.alarm.trouble for decision in decisions if decision.alarm}
