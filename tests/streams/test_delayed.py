"""Jobs that wait in a sorted set until a worker moves them into the stream."""

from datetime import UTC, datetime, timedelta

import pytest
from docket import Docket

from queuescaler.scaling.sample import Effect, Fleet, Problem, Sample
from queuescaler.scaling.settings import Settings
from tests.streams.test_connections import DOCUMENTED_ACL
from tests.support.local_run import running
from tests.support.redis_server import RedisServer
from tests.support.streams import add, create, failure_of, sampling, secret, work
from tests.support.timeline import decider
from tests.support.waiting import wait_for

DELAYED = [{"name": "jobs", "delayed": {"key": "later", "unit": "Seconds"}}]
USUAL = {
    "docket": ("docket:stream", "docket-workers", "docket:queue", 1),
    "streaq": ("streaq:default:queues:normal", "workers", "streaq:default:queues:delayed:normal", 1000),
    "Symfony": ("messages", "symfony", "messages__queue", 1000),
}


def schedule(client, key, seconds, count=1, per_second=1):
    due = (client.time()[0] + seconds) * per_second
    client.zadd(key, {f"{seconds} {number}": due for number in range(count)})


async def test_an_overdue_job_waits_and_arrives_only_once_and_others_are_upcoming(server):
    client = server.client
    create(client)
    for seconds, count in ((-480, 2), (100, 50), (10**6, 7)):
        schedule(client, "later", seconds, count)

    async with sampling(server.url, streams=DELAYED) as sampler:
        overdue = await sampler.read()
        client.zpopmin("later", 2)
        add(client, 2)
        moved = await sampler.read()

    assert (overdue.waiting, overdue.oldest_age >= 480, overdue.arrived, overdue.completed) == (2, True, 2, 0)
    assert (moved.waiting, moved.arrived, moved.completed, moved.epoch) == (2, 2, 0, overdue.epoch)
    assert moved.oldest_age >= 480, "though their ids are new"
    ((seconds, messages),) = moved.upcoming
    assert (60 < seconds <= 100, messages) == (True, 50)


async def test_cancelled_jobs_are_not_begun_and_hide_no_arrivals(server):
    create(server.client)
    schedule(server.client, "later", -60, 50)
    decide = decider(Settings(10, 5))

    async with sampling(server.url, streams=DELAYED) as sampler:
        decide(Sample(0, await sampler.read(), Fleet(1, 1)))
        server.client.delete("later")
        decide(Sample(2, await sampler.read(), Fleet(1, 1)))
        add(server.client, 30)
        work(server.client, 30)
        totals = decide(Sample(4, await sampler.read(), Fleet(1, 1))).account.totals

    assert (totals.started, totals.late) == (30, 0)


@pytest.mark.parametrize(("unit", "per_second"), [("Seconds", 1000), ("Milliseconds", 1)])
async def test_a_wrong_unit_is_named(server, unit, per_second):
    create(server.client)
    schedule(server.client, "later", 5, per_second=per_second)
    streams = [{"name": "jobs", "delayed": {"key": "later", "unit": unit}}]

    assert "another unit" in str(await failure_of(sampling(server.url, streams=streams)))


@pytest.mark.parametrize("pattern", ["streaq:default:queues:*", "streaq:*"])
async def test_a_pattern_over_a_librarys_streams_keeps_a_pod_for_its_delayed_jobs(server, pattern):
    async with sampling(server.url, may_sleep=True, streams=[{"pattern": pattern}]) as sampler:
        remarks = {remark.reason: remark.effect for remark in (await sampler.read()).remarks}

    assert remarks == {"NoStreams": Effect.NONE, "DelayedJobsUnseen": Effect.KEEPS_ONE_POD}


async def test_a_key_that_is_no_sorted_set_is_named(server):
    create(server.client)
    server.client.set("later", 1)

    failure = await failure_of(sampling(server.url, streams=DELAYED))

    assert (failure.problem, "'later' is not a sorted set" in str(failure)) == (Problem.WRONG_TYPE, True)


async def task():
    pass


async def test_the_first_delayed_task_of_a_real_docket_is_seen_with_no_setting(server):
    async with Docket(url=server.url) as docket:
        await docket.add(task, when=datetime.now(UTC) + timedelta(seconds=600))()

    async with sampling(
        server.url, may_sleep=True, streams=[{"name": "docket:stream"}], group="docket-workers"
    ) as sampler:
        assert [each.messages for each in (await sampler.read()).upcoming] == [1]


@pytest.mark.parametrize("library", USUAL)
@pytest.mark.parametrize("may_sleep", [True, False])
async def test_the_usual_keys_are_read_if_the_fleet_may_sleep(server, library, may_sleep):
    stream, group, key, per_second = USUAL[library]
    create(server.client, stream, group)
    schedule(server.client, key, -60, per_second=per_second)

    async with sampling(server.url, may_sleep=may_sleep, streams=[{"name": stream}], group=group) as sampler:
        assert (await sampler.read()).waiting == may_sleep


@pytest.mark.parametrize("library", [*USUAL, None])
async def test_a_user_who_may_read_only_the_stream_still_measures_it_and_strands_nothing(library):
    stream, group, *_ = USUAL.get(library, ("emails", "workers"))
    with RedisServer() as server:
        create(server.client, stream, group)
        add(server.client, 3, stream)
        server.client.execute_command("ACL", "SETUSER", *DOCUMENTED_ACL.replace("emails", stream).split())
        login = {"usernameFrom": secret("user"), "passwordFrom": secret("password")}
        secrets = {"user": b"queuescaler", "password": b"PASSWORD"}

        async with sampling(
            server.url, secrets, may_sleep=True, streams=[{"name": stream}], group=group, **login
        ) as sampler:
            readings = [await sampler.read() for _ in range(3)]

        assert {(each.waiting, *(remark.effect for remark in each.remarks)) for each in readings} == {
            (3, Effect.KEEPS_ONE_POD) if library else (3,)
        }
        assert sum(entry["count"] for entry in server.client.acl_log()) == 1


def test_run_wakes_a_worker_for_an_overdue_job_with_no_setting(server, tmp_path):
    stream, group, key, _ = USUAL["docket"]
    create(server.client, stream, group)
    schedule(server.client, key, -480)
    redis = {"url": "redis://redis", "streams": [{"name": stream}], "group": group}

    with running(tmp_path, server, "touch", "woken", redis=redis, minReplicas=0):
        wait_for((tmp_path / "woken").exists, "a worker", timeout=60, every=0.1)
