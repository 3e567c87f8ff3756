"""Each kind of untidy stream again, with 50,000 waiting behind 50,000 done: too far in for the windows to reach."""

from functools import cache
from itertools import accumulate

import pytest
from redis import ResponseError

from tests.support.redis_server import RedisServer
from tests.support.streams import create, sampling

pytestmark = pytest.mark.slow

HALF = 50_000
FEW_SAMPLES = 7

# A third of the entries come 20 ms apart, and the rest 100 to the millisecond, so that ids are no guide to counts.
STEPS = (20 if number // 5000 % 3 == 0 else number % 100 == 0 for number in range(120_000))
IDS = [f"{1_700_000_000_000 + time}-{number}" for number, time in enumerate(accumulate(STEPS))]
FILL = "for _, id in ipairs(ARGV) do redis.call('XADD', KEYS[1], id, 'n', 1) end"


@cache
def filled_by(client):
    for first in range(0, len(IDS), 5000):
        client.eval(FILL, 1, "jobs", *IDS[first : first + 5000])
    return client.dump("jobs")


@cache
def filled_natively():
    """The other servers may be emulated, and then take many seconds to fill."""
    with RedisServer() as server:
        return filled_by(server.client)


class Stream:
    """120,000 entries, of which each kind leaves 50,000 waiting."""

    def __init__(self, client):
        self.client = client
        try:
            client.restore("jobs", 0, filled_natively())
        except ResponseError:  # Valkey can't read the dumps of Redis 7.4 or later
            client.restore("jobs", 0, filled_by(client), replace=True)

    def start(self, after=0):
        self.client.xgroup_create("jobs", "workers", IDS[after - 1] if after else "0")
        return self

    def read(self, count, pending=False):
        """With no reply, since writing that is most of a read's cost."""
        with self.client.client() as alone:
            alone.connection.send_command("CLIENT", "REPLY", "SKIP")
            options = "COUNT", count, *([] if pending else ["NOACK"])
            alone.connection.send_command("XREADGROUP", "GROUP", "workers", "worker", *options, "STREAMS", "jobs", ">")
            assert alone.ping()
        return self

    def delete(self, which):
        self.client.xdel("jobs", *IDS[which])
        return self

    def trim(self, count):
        self.client.xtrim("jobs", minid=IDS[count], approximate=False)
        return self

    def move(self, after, **options):
        self.client.xgroup_setid("jobs", "workers", IDS[after - 1], **options)
        return self


KINDS = {
    "read in order": lambda stream: stream.start().read(70_000),
    "never acknowledged": lambda stream: stream.start().read(70_000, pending=True),
    "created in the middle": lambda stream: stream.start(after=70_000),
    "created in the middle, then read": lambda stream: stream.start(after=20_000).read(HALF),
    "deleted after the ack, newest first": lambda stream: stream.start().read(70_000).delete(slice(HALF, 70_000)),
    "waiting entries deleted": lambda stream: stream.start().read(HALF).delete(slice(60_000, 100_000, 2)),
    "deleted, then read past": lambda stream: stream.start().read(1000).delete(slice(1000, 21_000)).read(49_000),
    "head deleted past the cursor, then read": lambda stream: (
        stream.start().read(1000).delete(slice(20_000)).read(HALF)
    ),
    "trimmed behind the cursor": lambda stream: stream.start().read(70_000).trim(20_000),
    "trimmed past the cursor": lambda stream: stream.start().read(HALF).trim(70_000),
    "trimmed past the cursor, then read": lambda stream: stream.start().read(1000).trim(20_000).read(HALF),
    "pending entries trimmed": lambda stream: stream.start().read(70_000, pending=True).trim(20_000),
    "rewound": lambda stream: stream.start().read(90_000).move(70_000),
    "entries-read set too high": lambda stream: stream.start().move(70_000, entries_read=120_000),
    "entries-read set too low": lambda stream: stream.start().move(70_000, entries_read=40_000),
}
EXACT_EVERYWHERE = {"read in order", "never acknowledged", "trimmed behind the cursor", "trimmed past the cursor"}


@pytest.mark.parametrize("kind", KINDS)
async def test_the_count_is_exact_or_marked_as_an_estimate_within_two_percent(any_server, kind):
    stream = KINDS[kind](Stream(any_server.client))
    async with sampling(any_server.url) as sampler:
        readings = [await sampler.read() for _ in range(FEW_SAMPLES)]

    assert all(reading.estimated or reading.waiting == HALF for reading in readings)
    assert readings[-1].waiting == pytest.approx(HALF, rel=0 if kind in EXACT_EVERYWHERE else 0.02)
    ((oldest, _),) = stream.client.xrange(
        "jobs", b"(" + stream.client.xinfo_groups("jobs")[0]["last-delivered-id"], count=1
    )
    assert 0 <= stream.client.time()[0] + 1 - int(oldest.split(b"-")[0]) / 1000 - readings[0].oldest_age < 60


@pytest.mark.parametrize("kind", ["created in the middle", "deleted, then read past"])
async def test_an_estimate_follows_the_cursor_and_so_do_completions(any_server, kind):
    stream = KINDS[kind](Stream(any_server.client))
    async with sampling(any_server.url) as sampler:
        first = await sampler.read_settled()
        for taken in range(3000, 48_001, 3000):
            stream.read(3000)
            reading = await sampler.read()

            assert reading.waiting == pytest.approx(HALF - taken, rel=0.02, abs=100)
            assert reading.completed - first.completed == pytest.approx(taken, abs=200)


async def test_a_short_backlog_with_no_lag_is_followed_entry_by_entry(server):
    stream = Stream(server.client).start(after=len(IDS) - 500)
    async with sampling(server.url) as sampler:
        await sampler.read_settled()
        counts = []
        for _ in range(40):
            stream.read(7)
            counts.append((await sampler.read()).waiting)

    assert counts == list(range(493, 219, -7))


@pytest.mark.parametrize("entry_id", ["0-*", "{}-0"], ids=["all in one millisecond", "counters"])
async def test_ids_that_are_not_times(server, entry_id):
    batch = server.client.pipeline(transaction=False)
    for number in range(1, 2 * HALF + 1):
        batch.xadd("jobs", {"n": 1}, id=entry_id.format(number))
    create(server.client, start=batch.execute()[HALF - 1])

    async with sampling(server.url) as sampler:
        reading = await sampler.read_settled()

    assert (reading.waiting, reading.oldest_age) == (pytest.approx(HALF, rel=0.02), None)
