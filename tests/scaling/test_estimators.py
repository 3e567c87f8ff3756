"""Each estimator by itself, on figures that can be worked out by hand."""

import itertools
import math

import pytest

from queuescaler.scaling.decision import Cap, Choice, DownstreamLimit, Estimates, Floor, Reason, resolve
from queuescaler.scaling.estimate.arrivals import Arrivals, Backlog
from queuescaler.scaling.estimate.average import Tally
from queuescaler.scaling.estimate.interval import Interval
from queuescaler.scaling.estimate.jobs import Jobs, Occupancy
from queuescaler.scaling.estimate.limit import Experiment, Quota
from queuescaler.scaling.estimate.reserve import Lateness, Reserve, Timetable
from queuescaler.scaling.estimate.service import Concurrency, ServiceRate, Visibility
from queuescaler.scaling.estimate.startup import Startup
from queuescaler.scaling.estimate.survival import Survival
from queuescaler.scaling.estimate.work import Losses, Stall, Transient, Work
from queuescaler.scaling.sample import Fleet, Held, Reading
from queuescaler.scaling.state import State


def reading(waiting=0, arrived=0, completed=0, held=(), **more):
    rows = tuple(Held(f"pod-{place}", seconds, 1) for place, seconds in enumerate(held))
    return Reading(waiting, len(rows), 5 if waiting else None, arrived, completed, held=rows, **more)


def interval(before, after, end=2):
    return Interval(end, 2, before, after)


def test_within_a_tier_the_order_does_not_matter_and_a_floor_outranks_a_cap():
    tier = Cap(3, Reason.LEARNING, "a"), Cap(6, Reason.FEW_MESSAGES, "b"), Floor(5, Reason.RESERVE, "c"), None

    (choice,) = {resolve(Choice(9, Reason.STEADY, "9."), *order) for order in itertools.permutations(tier)}

    assert choice == (5, Reason.RESERVE, "9. a, so 3. c, so 5.")


class TestSurvival:
    def test_it_gives_the_quantiles_and_the_mean_of_what_ended(self):
        curve = Survival().add([(0, 10, 3, True), (0, 100, 1, True)], memory=1e9)

        assert (curve.quantile(0.5), curve.quantile(0.9), curve.longest) == pytest.approx((10, 100, 100))
        assert (curve.mean(math.inf), curve.mean(up_to=50)) == pytest.approx((32.5, 20))

    def test_an_unfinished_item_counts_as_at_least_that_long(self):
        curve = Survival().add([(0, 10, 1, True), (0, 70, 3, False)], memory=1e9)

        assert (curve.quantile(0.2), curve.quantile(0.5), curve.longest) == pytest.approx((10, 64, 10))

    def test_one_that_is_younger_than_all_that_ended_changes_nothing(self):
        assert Survival().add([(0, 10, 1, True), (0, 5, 30, False)], memory=1e9).quantile(0.9) == pytest.approx(10)

    def test_the_common_ages_follow_a_change_and_a_rare_one_is_remembered(self):
        curve = Survival().add([(0, 500, 1, True), *[(0, 10, 1, True)] * 50, *[(0, 1, 1, True)] * 50], memory=10)

        assert (curve.quantile(0.9), curve.longest) == pytest.approx((1, 500))


class TestStartup:
    @staticmethod
    def after(*durations, reading=math.inf):
        startup, time = Startup(), 0
        for pods, seconds in enumerate(durations, 1):
            for passed in range(2, seconds + 3, 2):
                fleet = Fleet(pods, pods - (passed <= seconds))
                startup = startup.learn(time + passed, time + passed - 2, passed == 2, fleet, reading)
            time += seconds + 2
        return startup

    def test_a_start_that_gets_slower_is_learned(self):
        assert self.after(*[10] * 5).seconds() == pytest.approx(10, abs=2)
        assert self.after(*[10] * 5, *[150] * 10).seconds() == pytest.approx(150, abs=2)

    def test_one_slow_start_is_allowed_for_and_is_not_the_usual_one(self):
        startup = self.after(10, 10, 10, 150)

        assert (startup.seconds(), startup.seconds(0.85)) == pytest.approx((10, 150), abs=2)

    def test_readiness_that_no_backlog_confirms_times_only_the_first_start(self):
        assert self.after(40, 2, 2, 2, reading=None).seconds() == pytest.approx(40, abs=2)

    def test_a_pod_is_overdue_after_twice_a_slow_start_and_stuck_after_two_minutes(self):
        startup = Startup.guessed(10).learn(2, 0, 1, Fleet(1, 0), None)

        assert [(startup.overdue(time), startup.stuck(time)) for time in (19, 21, 121)] == [(0, 0), (1, 0), (1, 1)]


class TestJobs:
    @staticmethod
    def of_ten_seconds():
        jobs = Jobs()
        for step in range(100):
            before, after = (reading(completed=done // 5, held=[done % 5 * 2 + 1]) for done in (step, step + 1))
            jobs = jobs.learn(interval(before, after), 1, 1)
        return jobs

    def test_it_learns_how_long_an_entry_is_held_and_what_is_long(self):
        jobs = self.of_ten_seconds()

        assert (jobs.holding_time, jobs.long_after) == pytest.approx((10, 30))

    @pytest.mark.parametrize(("held", "caught"), [([3, 90], 1), ([3, 5, 90], 0)], ids=["a long job", "a leftover"])
    def test_a_pod_is_caught_if_messages_wait_while_it_holds_nothing_newer(self, held, caught):
        assert (
            self.of_ten_seconds().occupancy(reading(9, held=held), Fleet(2, 2), 2, Occupancy(), judge=True).caught
            == caught
        )


class TestArrivals:
    @staticmethod
    def rate_after(counts):
        arrivals = Arrivals()
        for step, count in enumerate(counts, 1):
            arrivals = arrivals.learn(interval(reading(), reading(arrived=count), end=2 * step), drain_time=60)
        return arrivals.rate(2 * len(counts), drain_time=60)

    def test_one_lump_is_no_rate(self):
        assert self.rate_after([10] * 30 + [5000] + [10] * 5) == pytest.approx(5)

    def test_lumps_that_keep_coming_are(self):
        assert self.rate_after([0, 0, 0, 0, 100] * 12) == pytest.approx(10, rel=0.1)


class TestBacklog:
    def test_deadlines_run_from_each_cohorts_arrival_and_the_oldest_leave_first(self):
        backlog = Backlog().learn(interval(reading(), reading(10, arrived=10), end=2), drain_time=30)
        backlog = backlog.learn(interval(reading(10, arrived=10), reading(11, arrived=15), end=12), drain_time=30)

        assert list(backlog.deadlines(12, reading(11), drain_time=30)) == [(6, 18), (11, 28)]

    def test_what_is_overdue_at_first_sight_gets_one_whole_drain_time(self):
        queue = Reading(50, 0, 900, 50, 0)

        assert list(Backlog.at_first_sight(0, queue, 0, drain_time=30).deadlines(0, queue, 30)) == [(50, 30)]


class TestServiceRate:
    @staticmethod
    def after(work, concurrency, visible, full=False):
        service = ServiceRate()
        for _ in range(20):
            service = service.learn(work, concurrency, 0.5, full, exact=True, seen=visible)
        return service.rate, service.measured

    def test_a_pod_that_takes_one_at_a_time_is_busy_while_it_holds_one(self):
        work = Work(done=Tally(8, 20, 2), held_seconds=4)

        assert self.after(work, Concurrency(), visible=True) == (pytest.approx(2), True)

    @pytest.mark.parametrize(("full", "rate"), [(True, 4), (False, 8)])
    def test_other_pods_are_measured_when_full_and_otherwise_half_of_them_are_tried(self, full, rate):
        work = Work(done=Tally(32, 8, 2), held_seconds=80)

        assert self.after(work, Concurrency(10), visible=False, full=full) == (pytest.approx(rate), full)

    @pytest.mark.parametrize(("ages", "holds"), [([0.1] * 8, False), ([0.2, 0.7, 1.2, 1.7] * 2, True)])
    def test_samples_that_see_every_message_just_after_it_came_dont_show_busy_time(self, ages, holds):
        visibility = Visibility()
        for _ in range(10):
            visibility = visibility.learn(interval(reading(held=ages), reading(0, 8, 8, held=ages)))

        assert visibility.holds(Reading(0, 0, None, 0, 0), Concurrency(), rate=None) is holds


class TestWork:
    WAITING = interval(reading(9, held=[1]), reading(9, held=[3]))

    def test_a_stall_becomes_unusual_and_ends_when_anything_finishes(self):
        stalls = [Stall()]
        for finished in (0, 0, 0, 1):
            stalls.append(stalls[-1].learn(self.WAITING, Work(Tally(finished, 2, 2)), Occupancy(1, 1), longest=4))

        assert [(each.seconds, each.unusual) for each in stalls[1:]] == [(2, False), (4, False), (6, True), (0, False)]

    def test_after_growth_nothing_is_steady_until_a_job_has_passed(self):
        jobs = Jobs(holding_time=20, long_after=60)

        assert Transient(full=True).learn(self.WAITING, 1, Occupancy(4, 4), jobs, tolerated=1).steady_from == 22

    @pytest.mark.parametrize(("completed", "lost"), [(22, 0), (200, 180)])
    def test_a_trim_with_far_more_completions_than_the_pods_can_do_is_a_loss(self, completed, lost):
        trimmed = interval(reading(), reading(completed=completed, overrun=True))

        assert Losses().learn(trimmed, capacity=10).recent(2) == lost


class TestExperiment:
    @staticmethod
    def through(*sizes, experiment=None):
        """Each is so many pods, and what they all do in a second, for 20 s. One pod alone does 1."""
        experiment, time = experiment or Experiment(), 0
        for pods, throughput in sizes:
            for _ in range(10):
                work, time = Work(done=Tally(2 * throughput, 2 * pods, 2), job=1), time + 2
                experiment = experiment.at(time, backlog=True).learn(time, work, Tally(500, 500, 50), 99, None)
        return experiment

    def test_slower_pods_are_only_a_suspicion(self):
        experiment = self.through((10, 10), (40, 20))

        assert (experiment.suspected.pods, experiment.limit) == (40, None)

    def test_more_pods_that_do_more_clear_it(self):
        assert self.through((10, 10), (40, 20), (60, 30)).suspected is None

    @pytest.mark.parametrize(("with_fewer", "confirmed"), [(20, True), (7, False)])
    def test_more_that_do_no_more_lead_to_a_step_back_which_must_confirm_the_limit(self, with_fewer, confirmed):
        on_trial = self.through((10, 10), (40, 20), (60, 20))
        assert (on_trial.limit, on_trial.confirmed) == (DownstreamLimit(21, 60, 20, 1), False)

        judged = self.through((21, with_fewer), experiment=on_trial)

        assert (judged.confirmed, judged.limit is not None) == (confirmed, confirmed)

    def test_a_new_leader_has_yet_to_confirm_the_limit_that_it_is_handed(self):
        experiment = State.starting_from(Estimates(limit=DownstreamLimit(21, 60, 20, 1)), 0).experiment

        assert (experiment.limit.replicas, experiment.confirmed) == (21, False)

    def test_one_pause_is_an_outage_and_a_second_ends_a_cycle(self):
        quota, cycle = Quota().learn(60, Tally(5, 2, 2), resumed=True)
        assert cycle is None

        quota, _ = quota.learn(118, Tally(95, 58, 58), resumed=False)
        assert quota.learn(120, Tally(5, 2, 2), resumed=True)[1] == Tally(100, 60, 60)


class TestReserve:
    CALM = Lateness(late=0, allowed=0, overdue=False, excused=False)

    def after(self, *samples):
        reserve = Reserve()
        for step, lateness in enumerate([*samples, *[self.CALM] * 20]):
            reserve = reserve.learn(2 * step, 2, 1, lateness, quiet=30)
        return reserve.pods

    def test_an_episode_adds_what_its_messages_lacked_up_to_a_few_pods(self):
        late = self.CALM._replace(late=0.5, overdue=True)

        assert (self.after(*[late] * 3), self.after(*[late] * 300)) == pytest.approx((1.5, 4), rel=0.01)

    def test_an_excuse_that_shows_only_later_voids_the_whole_episode(self):
        assert self.after(self.CALM._replace(late=2, overdue=True), self.CALM._replace(excused=True)) == 0

    def test_half_of_it_is_gone_in_three_hours(self):
        reserve = Reserve(4)
        for minute in range(180):
            reserve = reserve.learn(60 * minute, 60, 1, self.CALM, quiet=30)

        assert reserve.pods == pytest.approx(2, rel=0.05)

    @pytest.mark.parametrize(("period", "trusted"), [(15, True), (60, True), (17, False)])
    def test_the_clock_is_trusted_only_if_lumps_come_at_the_same_minutes(self, period, trusted):
        timetable = Timetable()
        for minute in range(190):
            timetable = timetable.learn(60 * minute, 200 * (minute % period == 5))

        assert timetable.trusted is trusted
