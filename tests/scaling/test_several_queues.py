"""One fleet for queues with promises of their own, and for delayed jobs. Each pod takes one message at a time."""

from collections import deque
from dataclasses import replace
from itertools import cycle
from random import Random

import pytest

from queuescaler.queues.reader import total_of
from queuescaler.scaling.decision import Estimates, PressureState, Reason, Trouble
from queuescaler.scaling.report.totals import on_time_percent
from queuescaler.scaling.sample import Effect, Fleet, Held, Reading, Remark, Sample, Share, Upcoming
from queuescaler.scaling.settings import Settings
from tests.support.sums import check_by_hand
from tests.support.timeline import decider

TICK, STARTUP = 0.05, 5
DRAIN_TIMES = {"high": 10, "low": 600}


class TwoQueues:
    """The simulator has one stream, so this is a small one with two."""

    def __init__(self, order, seed, job=0.5, drain_times=DRAIN_TIMES, **settings):
        times = {(name, "g"): seconds for name, seconds in drain_times.items()}
        self._settings = Settings(min(times.values()), drain_times=times, **{"max_replicas": 30} | settings)
        self._decide, self._chance, self._job = decider(self._settings, Estimates(startup=STARTUP)), Random(seed), job
        self.order, self._turns = order, cycle([("high", "low"), ("low", "high")])
        self.now, self.pods, self.decisions = 0, [{"name": "0", "ready_at": 0, "job": None}], []
        self.waiting, self.arrived = {name: deque() for name in drain_times}, dict.fromkeys(drain_times, 0)
        self.waits, self._leaving = {name: [] for name in drain_times}, []

    def send(self, queue, count):
        self.waiting[queue] += [self.now] * count
        self.arrived[queue] += count

    def run(self, seconds, **rates):
        for tick in range(1, round(seconds / TICK) + 1):
            self.now += TICK
            for queue, rate in rates.items():
                self.send(queue, sum(self._chance.random() < rate * TICK / 4 for _ in range(4)))
            self._work()
            if tick % round(2 / TICK) == 0:
                self._scale()

    def late(self, queue):
        drain_time = self._settings.drain_time_of((queue, "g"))
        assert not self.waiting[queue] or self.now - self.waiting[queue][0] < drain_time
        return sum(wait > drain_time for wait in self.waits[queue]) / len(self.waits[queue])

    def _work(self):
        for pod in self.pods + self._leaving:
            if pod["job"] and pod["job"][2] <= self.now:
                pod["job"] = None
        for pod in self.pods:
            if pod["ready_at"] <= self.now and not pod["job"]:
                order = next(self._turns) if self.order == "in turn" else self.order
                if queue := next((name for name in order if self.waiting[name]), None):
                    self.waits[queue].append(self.now - self.waiting[queue].popleft())
                    pod["job"] = queue, self.now, self.now + self._job * self._chance.uniform(0.7, 1.2)

    def _share(self, queue):
        jobs = [(pod["name"], pod["job"]) for pod in self.pods + self._leaving if pod["job"]]
        held = tuple(Held(name, self.now - job[1], 1) for name, job in jobs if job[0] == queue)
        waiting, arrived = self.waiting[queue], self.arrived[queue]
        age = self.now - waiting[0] if waiting else None
        completed = arrived - len(waiting) - len(held)
        return Share(queue, "g", Reading(len(waiting), len(held), age, arrived, completed, held=held))

    def _scale(self):
        fleet = Fleet(len(self.pods), sum(pod["ready_at"] <= self.now for pod in self.pods))
        decision = self._decide(Sample(self.now, total_of([*map(self._share, self.waiting)], 0), fleet))
        check_by_hand(decision)
        self.decisions.append(decision)
        self._leaving += self.pods[decision.replicas :]
        del self.pods[decision.replicas :]
        for number in range(len(self.pods), decision.replicas):
            self.pods.append({"name": f"{self.now} {number}", "ready_at": self.now + STARTUP, "job": None})

    @property
    def most(self):
        return max(decision.replicas for decision in self.decisions)


ORDERS = pytest.mark.parametrize("order", [("high", "low"), "in turn"], ids=["by priority", "in turn"])


@ORDERS
def test_200_patient_jobs_need_no_second_pod_and_no_shedding(order, seed):
    fleet = TwoQueues(order, seed, max_replicas=5)
    fleet.run(120, high=0.3)

    fleet.send("low", 200)
    fleet.run(300, high=0.3)

    assert (fleet.most, fleet.late("high"), fleet.late("low")) == (1, 0, 0)
    assert {decision.pressure.state for decision in fleet.decisions} == {PressureState.OK}


@ORDERS
@pytest.mark.parametrize("high", [1.5, 8])
def test_both_promises_hold_with_a_large_backlog_beside_a_busy_urgent_stream(order, high, seed):
    fleet = TwoQueues(order, seed)
    fleet.run(200, high=high)
    fleet.waits["high"].clear()

    fleet.send("low", 3000)
    fleet.run(640, high=high)

    assert max(fleet.late("high"), fleet.late("low")) <= 0.01
    assert fleet.most <= 2 * high * 0.5 + 5


@ORDERS
def test_an_urgent_burst_is_scaled_for_by_its_own_promise(order, seed):
    fleet = TwoQueues(order, seed, drain_times={"high": 30, "low": 600})
    fleet.send("low", 600)
    fleet.run(100, high=0.3)

    fleet.send("high", 200)
    fleet.run(100, high=0.3)

    assert fleet.late("high") <= 0.01


def test_a_queue_that_nobody_reads_is_named_and_buys_few_pods_while_the_other_is_scaled_for(seed):
    fleet = TwoQueues("in turn", seed, drain_times={"high": 30, "low": 30})
    fleet.run(120, high=1, low=1)
    fleet.order, began = ("high",), len(fleet.decisions)

    fleet.run(200, high=1, low=1)
    calm = fleet.decisions[began:]
    fleet.run(200, high=10, low=1)

    assert max(each.replicas for each in calm) <= 4
    assert {each.alarm and each.alarm.trouble for each in fleet.decisions[began + 30 :]} == {Trouble.NOT_CONSUMED}
    assert "'low'" in fleet.decisions[-1].alarm.message
    assert (fleet.late("high"), fleet.decisions[-1].estimates.reserve.pods) == (0, 0)
    assert 5 <= fleet.decisions[-1].replicas <= 7
    fleet.order = "in turn"
    fleet.run(120, high=10, low=1)
    assert (len(fleet.waiting["low"]) < 30, fleet.decisions[-1].alarm) == (True, None)


def test_a_queue_that_nobody_reads_is_named_also_while_the_others_are_empty(seed):
    fleet = TwoQueues(("high",), seed, drain_times={"high": 30, "low": 30})
    fleet.run(60, high=1)

    fleet.run(200, low=2)

    assert (fleet.decisions[-1].alarm.trouble, fleet.most <= 4) == (Trouble.NOT_CONSUMED, True)


def test_a_starved_stream_keeps_its_promise_among_equal_ones(seed):
    fleet = TwoQueues(("high", "low"), seed, drain_times={"high": 60, "low": 60})
    fleet.run(100, high=2, low=0.2)

    fleet.run(900, high=6.2, low=0.2)

    assert max(fleet.late("high"), fleet.late("low")) <= 0.01


def test_each_stream_has_its_own_account_and_pressure(seed):
    fleet = TwoQueues(("high", "low"), seed, max_replicas=1)
    fleet.run(20, high=0.5, low=0.5)

    fleet.send("high", 60)
    fleet.run(10, high=0.5, low=0.5)
    told = {name: pressure.state for (name, _), pressure in fleet.decisions[-1].pressures.items()}
    fleet.run(100, high=0.5, low=0.5)

    hours = fleet.decisions[-1].estimates.hours_by_queue
    assert told == {"high": PressureState.SHED, "low": PressureState.OK}
    assert on_time_percent(hours["low", "g"]) == 100
    assert on_time_percent(hours["high", "g"]) == pytest.approx(100 * (1 - fleet.late("high")), abs=2)


def counts_for(reading_at, replicas, settings):
    decide = decider(settings, Estimates(service_rate=2, startup=20))
    for time in range(0, 300, 2):
        decision = decide(Sample(time, reading_at(time), Fleet(replicas, replicas)))
        check_by_hand(decision)
        yield time, decision
        replicas = decision.replicas


IDLE = Reading(0, 0, None, 0, 0)


@pytest.mark.parametrize(("jobs", "pods"), [(1, 1), (960, 10)])
def test_pods_are_ready_when_delayed_jobs_fall_due_and_not_long_before(jobs, pods):
    decisions = counts_for(lambda time: replace(IDLE, upcoming=(Upcoming(300 - time, jobs),)), 0, Settings(60, 50, 0))

    time, first = next((time, decision) for time, decision in decisions if decision.replicas)

    assert (first.replicas, first.reason, 20 < 300 - time < 32) == (pods, Reason.FALLING_DUE, True)


def test_jobs_that_fall_due_in_several_queues_add_up():
    shares = [Share(name, "g", replace(IDLE, upcoming=(Upcoming(10, 320),))) for name in "abc"]

    _, first = next(counts_for(lambda _: total_of(shares, 0), 0, Settings(60, 50, 0)))

    assert first.replicas == 10


@pytest.mark.parametrize(("effect", "pods"), [(Effect.NONE, 0), (Effect.KEEPS_ONE_POD, 1), (Effect.HOLDS, 3)])
def test_what_can_not_be_seen_keeps_pods(effect, pods):
    *_, (_, last) = counts_for(lambda _: replace(IDLE, remarks=(Remark("", "", effect),)), 3, Settings(60, 50, 0))

    assert last.replicas == pods
