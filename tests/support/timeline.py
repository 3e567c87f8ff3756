"""The simulator and the real core, for tests that change the workers, the settings and the load as they go."""

from dataclasses import replace
from itertools import pairwise
from random import Random

import pytest

from queuescaler.scaling.sample import Sample
from queuescaler.scaling.settings import Settings
from queuescaler.simulation.behaviour import Behaviour
from queuescaler.simulation.core import Core
from queuescaler.simulation.scenario import score_of
from queuescaler.simulation.traffic import Message, poisson_times
from queuescaler.simulation.world import World
from tests.support.sums import check_by_hand

INTERVAL = 2
MINUTES = 60
MAX_LATE = 0.01  # the share of late messages that still counts as on time


@pytest.fixture(params=[1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 6))], ids="seed {}".format)
def seed(request):
    return request.param


class Timeline(World):
    """Each decision applies at once. Starts have no jitter and an overload costs nothing, unless a test says so."""

    def __init__(self, seed, replicas=1, guesses=None, drain_time=60, max_replicas=100, **settings):
        behaviour = Behaviour(startup_jitter=0, overload_loss=0)
        super().__init__(behaviour, replicas=replicas, drain_time=drain_time, seed=seed, keep_waits=True)
        self.settings = Settings(drain_time, max_replicas, **settings)
        self.core = Core(guesses)
        self.decisions = []
        self.waits, self.waiting, self.pods = self.ledger.waits, self.stream.waiting, self.cluster.pods
        self._spread = 0.1
        self._arrivals, self._sizes = Random(f"arrivals {seed}"), Random(f"sizes {seed}")
        self._counted_from = (0, 0)
        self._last_queue = None

    @property
    def last(self):
        return self.decisions[-1]

    @property
    def score(self):
        return score_of(self)

    @property
    def arrived(self):
        return self.stream.added

    @property
    def completed(self):
        return self.ledger.succeeded

    @property
    def lost(self):
        return self.stream.trimmed

    @property
    def oldest_age(self):
        """The truth, which counts the pods' buffers."""
        queues = (self.waiting, *(pod.buffer for pod in self.pods + self.cluster.terminating))
        return max((self.now - queue[0].arrived_at for queue in queues if queue), default=0)

    @property
    def oldest_age_shown(self):
        """What status would say after the last decision."""
        return self._last_queue.longest_wait or 0

    def set(self, spread=None, **behaviour):
        """Fields of Behaviour. `spread` is the share by which a job's length may differ from `job`."""
        self._spread = self._spread if spread is None else spread
        self.change(**behaviour)
        return self

    def edit(self, **settings):
        """As someone who edits or pauses the QueueScaler does."""
        self.settings = replace(self.settings, **settings)
        self.core.edit()

    def burst(self, count, job=None):
        """`job` gives these messages a length of their own."""
        for _ in range(count):
            self.send(self._size() if job is None else job / self.behaviour.job)

    def leave_pending(self, count, delivered_at, consumer="departed"):
        for _ in range(count):
            self.stream.add_abandoned(consumer, delivered_at)

    def reset_counters(self):
        reading = super().reading()
        self._counted_from = reading.arrived, reading.completed

    def run(self, seconds, rate=0.0, sampled=True, long_share=0.0, long_job=0.0):
        """Plays random arrivals, and returns the decisions made meanwhile."""
        first, turns = len(self.decisions), round(seconds / INTERVAL)
        times = poisson_times([(self.now, rate), (self.now + turns * INTERVAL, rate)], self._arrivals)
        self.feed(Message(time, self._size(long_share, long_job)) for time in times)
        for _ in range(turns):
            self.run_until(self.now + INTERVAL)
            if sampled:
                self.decide(self.reading())
        return self.decisions[first:]

    def reading(self):
        reading, (arrived, completed) = super().reading(), self._counted_from
        return replace(reading, arrived=reading.arrived - arrived, completed=reading.completed - completed)

    def decide(self, queue):
        self._last_queue = queue
        self.decisions.append(self.core.decide(self.settings, Sample(self.now, queue, self.fleet())))
        check_by_hand(self.last)
        self.cluster.scale(self.last.replicas, *self.last.jobs)
        return self.last

    def _size(self, long_share=0.0, long_job=0.0):
        size = self._sizes.uniform(1 - self._spread, 1 + self._spread)
        return size * long_job / self.behaviour.job if long_share and self._sizes.random() < long_share else size


def decider(settings, guesses=None):
    """For a test that writes its own samples: a function from each sample, in turn, to its decision."""
    core = Core(guesses)
    return lambda sample: core.decide(settings, sample)


def counts(decisions):
    return [decision.replicas for decision in decisions]


def changes(decisions):
    return sum(before != after for before, after in pairwise(counts(decisions)))


def troubles(decisions):
    return {decision.alarm.trouble for decision in decisions if decision.alarm}
