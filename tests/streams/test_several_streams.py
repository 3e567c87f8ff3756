import pytest

from queuescaler.queues.reader import Quota
from queuescaler.scaling.sample import Problem, UnmeasurableError
from tests.support.streams import add, create, failure_of, sampling, take

STREAMS = [{"name": "jobs"}, {"name": "urgent", "group": "runners"}, {"name": "later"}]


async def test_counts_are_summed_the_age_is_the_oldest_and_each_share_is_shown(server):
    client = server.client
    create(client)
    create(client, "urgent", "runners")
    client.xadd("urgent", {"n": 1}, id=f"{(client.time()[0] - 500) * 1000}-0")
    add(client, 40)
    take(client, 3)

    async with sampling(server.url, streams=STREAMS) as sampler:
        reading = await sampler.read()

    assert (reading.waiting, reading.in_flight, reading.arrived) == (38, 3, 41)
    assert reading.oldest_age >= 500
    shares = [(share.stream, share.reading and share.reading.waiting, share.problem) for share in reading.shares]
    assert shares == [("jobs", 37, None), ("urgent", 1, None), ("later", None, Problem.STREAM_MISSING)]


async def test_a_stream_that_appears_with_a_history_is_no_burst_of_arrivals(server):
    create(server.client)
    async with sampling(server.url, streams=STREAMS) as sampler:
        before = await sampler.read()
        add(server.client, 500, "later")
        create(server.client, "later", start="$")

        assert (await sampler.read()).epoch != before.epoch


async def test_with_none_of_them_there_the_queue_is_unmeasurable(server):
    async with sampling(server.url, streams=STREAMS) as sampler:
        with pytest.raises(UnmeasurableError, match="'jobs' does not exist"):
            await sampler.read()


@pytest.mark.parametrize("streams", [[{"name": "later"}], STREAMS], ids=["alone", "after missing streams"])
async def test_a_stream_with_no_group_tells_its_length(server, streams):
    add(server.client, 7, "later")

    failure = await failure_of(sampling(server.url, streams=streams))

    assert (failure.problem, failure.entries) == (Problem.GROUP_MISSING, 7)


async def test_in_a_full_operator_fewer_pending_entries_are_listed_and_all_are_counted(server):
    for stream, entries in (("few", 4), ("many", 300)):
        create(server.client, stream)
        add(server.client, entries, stream)
        take(server.client, entries, stream=stream)

    async with sampling(server.url, streams=[{"name": "few"}, {"name": "many"}], quota=Quota(110)) as sampler:
        *_, reading = [await sampler.read() for _ in range(2)]

    listed = [sum(held.entries for held in share.reading.held if held.consumer) for share in reading.shares]
    assert (listed[0], 50 <= listed[1] <= 100, sum(held.entries for held in reading.held)) == (4, True, 304)
