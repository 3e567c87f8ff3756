"""Each job library on Redis 6.2, which managed services still run."""

import pytest

from tests.libraries.harness import Library, all_libraries
from tests.streams.conftest import program_of


class OnOldRedis(Library):
    @property
    def page(self):
        """With the two changes to the user that docs/redis.md gives."""
        return super().page.replace("%R~", "~").replace(">PASSWORD ", ">PASSWORD resetchannels ")


pytestmark = [
    pytest.mark.realtime(seconds=10),
    pytest.mark.parametrize("library", [OnOldRedis(*each) for each in all_libraries()], ids=lambda each: each.name),
]


@pytest.fixture
def redis_program():
    return program_of("redis-6")


async def test_waiting_delayed_and_finished_jobs_are_counted(run, library):
    assert run.client.info("server")["redis_version"].startswith("6.2.")
    async with run.sampled():
        for rank in ("plain", "high", "low"):
            run.send(2, 0.3, rank=rank)
        await run.until(lambda: run.readings and run.readings[-1].waiting == 6, "every job to be seen")
        before = run.readings[-1]
        async with run.workers(1, library.worker_for_delayed):
            run.send(1, 0.3, delay=600)
            await run.until(lambda: run.done == 6, "the jobs")
            await run.until(lambda: run.readings[-1].upcoming, "the delayed job to be seen")
            after = await run.still_reading()

    assert before.oldest_age is not None
    assert (after.waiting, after.in_flight, after.completed - before.completed) == (0, 0, 6)
    optional = {("command", "type"), ("command", "memory")}  # the readers try these, and do without them
    assert {(entry["reason"], entry["object"]) for entry in run.client.acl_log()} <= optional
