"""What only a job library's reader can tell the core: limits, failures, slots, and workers that take nothing."""

from collections import deque
from random import Random

import pytest

from queuescaler.scaling.decision import Estimates, PressureState, Trouble
from queuescaler.scaling.sample import Allowance, Fleet, Held, Reading, Sample
from queuescaler.scaling.settings import Settings
from tests.support.sums import check_by_hand
from tests.support.timeline import counts, decider, troubles

TICK, STARTUP, DRAIN_TIME = 0.05, 5, 30


class Library:
    """Pods of several slots on one queue. The newest pods go first."""

    def __init__(self, seed, job, slots=1, **settings):
        self._decide = decider(Settings(DRAIN_TIME, **{"max_replicas": 8} | settings), Estimates(startup=STARTUP))
        self._chance, self.job, self._slots = Random(seed), job, slots
        self.now, self.pods, self._leaving, self.decisions = 0, [self._pod(-STARTUP)], [], []
        self.waiting, self.waits, self.arrived, self.failed = deque(), [], 0, 0
        self.failing, self.claims, self.limiter, self.concurrency = False, False, None, None
        self._window, self._limited_at, self._most = [], -100, 0

    def _pod(self, asked_at):
        return {"ready_at": asked_at + STARTUP, "jobs": [], "deaf_since": None}

    def send(self, count):
        self.waiting += [self.now] * count
        self.arrived += count

    def run(self, seconds, rate=0.0):
        first = len(self.decisions)
        for tick in range(1, round(seconds / TICK) + 1):
            self.now += TICK
            self.send(sum(self._chance.random() < rate * TICK / 4 for _ in range(4)))
            self._work()
            if tick % round(2 / TICK) == 0:
                self._scale()
        return self.decisions[first:]

    @property
    def _jobs(self):
        return [(str(id(pod)), job) for pod in self.pods + self._leaving for job in pod["jobs"]]

    def _is_limited(self):
        if self.limiter and self._window and self.now - self._window[0] >= self.limiter[1]:
            self._window = []
        limited = len(self._window) >= self.limiter[0] if self.limiter else len(self._jobs) >= (self.concurrency or 1e9)
        self._limited_at = self.now if limited else self._limited_at
        return limited

    def _work(self):
        for pod in self.pods + self._leaving:
            self.failed += sum(fails for _, end, fails in pod["jobs"] if end <= self.now)
            pod["jobs"] = [job for job in pod["jobs"] if job[1] > self.now]
        for pod in self._chance.sample(pods := self.pods[: 1 if self.claims else None], len(pods)):
            at_work = pod["ready_at"] <= self.now and pod["deaf_since"] is None
            if at_work and len(pod["jobs"]) < self._slots and self.waiting and not self._is_limited():
                self.waits.append(self.now - self.waiting.popleft())
                seconds = TICK if self.failing else self.job * self._chance.uniform(0.8, 1.2)
                pod["jobs"].append((self.now, self.now + seconds - TICK / 2, self.failing))
                self._window.append(self.now)
                self._most = max(self._most, len(pod["jobs"]))

    def _scale(self):
        jobs, waiting, (most, window) = self._jobs, len(self.waiting), self.limiter or (0, 2)
        allowance = Allowance(most / window or None, self.concurrency, self.now - self._limited_at < window)
        reading = Reading(
            waiting,
            len(jobs),
            self.now - self.waiting[0] if waiting else None,
            self.arrived,
            self.arrived - waiting - len(jobs),
            held=tuple(Held(name, self.now - job[0], 1) for name, job in jobs),
            failed=self.failed,
            claimed=waiting * self.claims,
            slots=0 if self.limiter or self.concurrency else self._most,
            deaf=sum(self.now - (pod["deaf_since"] or self.now) > 8 for pod in self.pods),
            allowance=allowance if self.limiter or self.concurrency else None,
        )
        fleet = Fleet(len(self.pods), sum(pod["ready_at"] <= self.now for pod in self.pods))
        self.decisions.append(decision := self._decide(Sample(self.now, reading, fleet)))
        check_by_hand(decision)
        self._leaving += self.pods[decision.replicas :]
        self.pods[decision.replicas :] = [self._pod(self.now) for _ in range(decision.replicas - len(self.pods))]


def mean(decisions):
    return sum(counts(decisions)) / len(decisions)


@pytest.mark.parametrize(
    ("limit", "pods"), [({"limiter": (40, 10)}, 1), ({"limiter": (120, 10)}, 3), ({"concurrency": 2}, 2)]
)
def test_a_librarys_own_limit_gets_the_pods_that_it_can_use(seed, limit, pods):
    library = Library(seed, job=0.2)
    vars(library).update(limit)
    library.send(5000)

    decisions = library.run(150)

    rate = limit["limiter"][0] / limit["limiter"][1] if "limiter" in limit else 2 / 0.2
    assert mean(decisions) <= pods + 1
    assert len(library.waits) > 0.85 * 150 * rate
    assert troubles(decisions[15:]) == {Trouble.RATE_LIMITED}
    assert (decisions[-1].pressure.state, decisions[-1].estimates.reserve.pods) == (PressureState.SHED, 0)


def test_a_limit_that_the_load_is_far_below_changes_nothing(seed):
    def replicas(limiter):
        library = Library(seed, job=1)
        library.limiter = limiter
        library.run(60, rate=0.5)
        library.send(100)
        return counts(library.run(100, rate=0.5))

    assert replicas((1000, 10)) == replicas(None)


def test_a_fleet_that_fails_everything_at_once_is_not_taken_for_a_fast_one(seed):
    library = Library(seed, job=1)
    before = library.run(200, rate=4)[-1]
    library.failing = True

    meanwhile = library.run(200, rate=4)
    library.failing = False
    after = library.run(100, rate=4)

    assert {each.alarm and each.alarm.trouble for each in meanwhile[3:]} == {Trouble.JOBS_FAILING}
    assert meanwhile[-1].estimates.service_rate == pytest.approx(before.estimates.service_rate, rel=0.1)
    assert (after[-1].alarm, max(library.waits[400:]) < DRAIN_TIME) == (None, True)


def test_workers_that_take_nothing_are_no_capacity(seed):
    library = Library(seed, job=1, max_replicas=12)
    library.run(200, rate=2.5)
    began, deaf = len(library.waits), len(library.pods)
    for pod in library.pods:
        pod["deaf_since"] = library.now

    decisions = library.run(200, rate=2.5)

    waits = library.waits[began:]
    assert sum(wait > DRAIN_TIME for wait in waits) < 0.05 * len(waits)
    assert troubles(decisions) == {Trouble.NOT_CONSUMED}
    assert deaf + 3 <= decisions[-1].replicas <= deaf + 4
    assert "deaf pods" in decisions[-1].message


def test_no_pod_is_bought_for_what_the_only_worker_has_taken(seed):
    library = Library(seed, job=2)
    library.run(100, rate=0.1)
    library.claims = True
    library.send(70)

    decisions = library.run(130)

    assert (max(counts(decisions)), troubles(decisions)) == (1, {Trouble.PREFETCHING})


def test_where_the_slots_are_known_the_rate_is_learned_while_they_have_room(seed):
    library = Library(seed, job=1, slots=2, min_replicas=6)
    library.run(20, rate=0.5)

    assert library.run(60, rate=7)[-1].estimates.service_rate == pytest.approx(2, rel=0.15)
