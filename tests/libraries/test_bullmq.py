"""The BullMQ reader, on keys that BullMQ 5 and 6 wrote."""

import asyncio
import json
import subprocess
import time
from contextlib import ExitStack

import pytest

from queuescaler.queues.bullmq.reader import MAX_ACTIVE_JOBS, BullMqReader
from queuescaler.resource.bullmq import BullMq
from queuescaler.scaling.decide import decide
from queuescaler.scaling.sample import Fleet, Pod, Problem, Removal, Sample, UnmeasurableError
from queuescaler.scaling.settings import Settings
from queuescaler.scaling.state import State
from tests.libraries.with_bullmq.library import HERE, LIBRARY, prepare
from tests.support.redis_cluster import three_nodes
from tests.support.streams import failure_of, sampling, secret
from tests.support.waiting import eventually

ADD = "await queue.addBulk(Array({}).fill({{name: 'job', data: {{card: 'SECRET'}}, opts: {}}}));"
FINISH = "await (await take()).moveToCompleted('SECRET', '11111111-uuid:0', false);"


def add(count, **options):
    return ADD.format(count, json.dumps(options))


def ago(seconds):
    return round(1000 * (time.time() - seconds))


def sampling_of(url, names=("mail",), prefix="bull", **fields):
    fields["bullmq"] = {"prefix": prefix, "queues": [{"name": name} for name in names]}
    return sampling(secrets={"url": url.encode()}, urlFrom=secret("url"), streams=None, group=None, **fields)


async def reading_where(sampler, check):
    async with asyncio.timeout(30):
        while not check(reading := await sampler.read()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return reading


def counts(reading):
    return reading.waiting, reading.in_flight, reading.arrived, reading.completed


@pytest.fixture(scope="module", params=["bullmq5", "bullmq6"])
def driver(request):
    prepare()
    command = ["node", HERE / "driver.js", request.param]
    with ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        stack.callback(process.kill)
        yield process


@pytest.fixture
def bullmq(driver, server):
    """Runs JavaScript, with the names that driver.js gives it."""

    def call(code, name="mail", prefix="bull", port=server.port, cluster=False):
        request = {"code": code, "name": name, "prefix": prefix, "port": port, "cluster": cluster}
        driver.stdin.write(json.dumps(request).encode() + b"\n")
        driver.stdin.flush()
        return json.loads(driver.stdout.readline())

    return call


@pytest.fixture
async def sampler(server):
    """It logs in as the user of docs/bullmq.md."""
    async with sampling_of(LIBRARY.create_user(server)) as sampler:
        yield sampler
    server.client.acl_deluser("queuescaler")


async def test_jobs_are_counted_in_each_state_even_if_finished_ones_are_removed(bullmq, sampler):
    bullmq("")
    assert counts(await sampler.read()) == (0, 0, 0, 0)

    bullmq(add(4, removeOnComplete=True) + add(3, priority=5) + add(2, delay=60_000) + 2 * FINISH + "await take();")
    reading = await sampler.read()

    assert counts(reading) == (4, 1, 7, 2)
    assert [(share.stream, share.group, counts(share.reading)) for share in reading.shares] == [
        ("mail", "", (4, 1, 7, 2))
    ]
    assert [(round(each.seconds, -1), each.messages) for each in reading.upcoming] == [(60, 2)]
    assert not reading.estimated


async def test_no_data_crosses_the_network(bullmq, sampler, server):
    size = 1_000_000  # far more than INFO's reply and the other clients' chatter, which are counted too
    bullmq(
        f"for (const priority of [0, 0, 0, 1]) await queue.add('job', 'x'.repeat({size}), {{priority}}); await take();"
    )
    before = server.client.info("stats")["total_net_output_bytes"]

    assert counts(await sampler.read()) == (3, 1, 4, 0)
    assert server.client.info("stats")["total_net_output_bytes"] - before < size


@pytest.mark.parametrize("oldest", [0, 1, 7, 2_000_000])
async def test_the_oldest_job_may_have_any_priority(bullmq, sampler, oldest):
    others = "".join(add(2, priority=priority) for priority in (0, 1, 7, *range(10, 30), 2_000_000))
    bullmq("")  # Node's start must not count towards the age
    bullmq(add(1, priority=oldest, timestamp=ago(100)) + others)

    reading = await sampler.read()
    assert (reading.oldest_age, reading.in_order) == (pytest.approx(100, abs=3), False)


async def test_a_delayed_job_arrives_when_it_is_due_and_only_once(bullmq, sampler):
    bullmq("")  # Node's start must not count towards the age
    bullmq(add(1, delay=3_600_000) + add(3, timestamp=ago(1000), delay=980_000))
    overdue = await sampler.read()
    bullmq("await take();")  # which moves all that are due to `wait`
    moved = await sampler.read()

    assert (counts(overdue), counts(moved)) == ((3, 0, 3, 0), (2, 1, 3, 0))
    assert (overdue.oldest_age, moved.oldest_age) == pytest.approx((20, 20), abs=3)


async def test_a_retry_leaves_and_comes_again_with_a_new_age(bullmq, sampler):
    bullmq(add(1, timestamp=ago(500), attempts=2, backoff=600_000))
    first = await sampler.read()
    bullmq("await (await take()).moveToFailed(new Error('no'), '11111111-uuid:0', false);")
    backing_off = await sampler.read()
    bullmq("await queue.promoteJobs();")
    again = await sampler.read()

    assert [counts(each) for each in (first, backing_off, again)] == [(1, 0, 1, 0), (0, 0, 1, 1), (1, 0, 2, 1)]
    assert first.epoch == again.epoch
    assert again.oldest_age < 3


async def test_a_refused_duplicate_passes_for_a_finished_job_as_the_docs_say(bullmq, sampler):
    bullmq(add(3, jobId="same"))

    assert counts(await sampler.read()) == (1, 0, 3, 2)


async def test_a_parent_arrives_when_its_children_are_done(bullmq, sampler):
    children = [{"name": "child", "queueName": "parts"}]
    flow = {"name": "parent", "queueName": "mail", "opts": {"timestamp": ago(500)}, "children": children}
    bullmq(f"await flows.add({json.dumps(flow)});")
    before = await sampler.read()
    bullmq(FINISH, name="parts")
    after = await sampler.read()

    assert (counts(before), counts(after)) == ((0, 0, 0, 0), (1, 0, 1, 0))
    assert after.oldest_age < 3


async def test_a_paused_queue_is_not_scaled_for_and_its_resumption_is_no_rate(bullmq, sampler):
    bullmq(add(50, timestamp=ago(500)) + add(5, priority=1) + add(1, delay=5000) + "await queue.pause();")
    paused = [await sampler.read()]
    bullmq(add(50))
    paused.append(await sampler.read())
    bullmq("await queue.resume();")
    resumed = await sampler.read()

    assert [(counts(each), each.oldest_age, each.upcoming) for each in paused] == 2 * [((0, 0, 0, 0), None, ())]
    assert [remark.reason for remark in paused[1].remarks] == ["QueuePaused"]
    assert (resumed.waiting, resumed.remarks) == (105, ())
    assert resumed.oldest_age < 3
    decisions = decisions_on([*5 * paused[:1], *5 * paused[1:], *5 * [resumed]], Fleet(0, 0))
    assert [bool(each.replicas) for each in decisions] == 10 * [False] + 5 * [True]
    assert not any(each.estimates.arrival_rate for each in decisions)


async def test_a_pause_completes_nothing(bullmq, sampler):
    bullmq(add(50) + "await take();")
    before = await sampler.read()
    bullmq("await queue.pause();")
    after = await sampler.read()

    assert (counts(before), counts(after)) == ((49, 1, 50, 0), (0, 1, 1, 0))
    assert after.epoch != before.epoch


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("await queue.setGlobalConcurrency(4);", "ConcurrencyLimited"),
        ("await queue.setGlobalRateLimit(4, 1000);", "RateLimited"),
        (add(1) + "await take({limiter: {max: 1, duration: 60000}});", "RateLimited"),
    ],
    ids=["concurrency", "rate", "a worker's rate"],
)
async def test_a_limit_gets_a_remark(bullmq, sampler, code, reason):
    bullmq(code)

    assert [remark.reason for remark in (await sampler.read()).remarks] == [reason]


async def test_each_worker_is_a_consumer_and_a_live_one_renews_its_jobs(bullmq, sampler):
    start = "work(() => new Promise(() => {{}}), {{concurrency: 2, lockRenewTime: 200, {}}})"
    bullmq(add(4) + f"globalThis.workers = [{start.format('name: `pod-7`')}, {start.format('')}];")
    try:
        reading = await reading_where(sampler, lambda each: sum(held.renewed is not None for held in each.held) == 4)
    finally:
        bullmq("await Promise.all(workers.map((worker) => worker.close(true)));")

    consumers = [held.consumer for held in reading.held]
    assert [consumers.count(each) for each in consumers] == [2, 2, 2, 2]
    assert sum(each.startswith("pod-7:") for each in consumers) == 2
    assert all(held.consumer and held.renewed < held.seconds < 30 for held in reading.held)


def decisions_on(readings, fleet):
    settings = Settings(drain_time=60, min_replicas=0, max_replicas=10, service_rate=1 / 60)
    state, decisions = State(), []
    for place, reading in enumerate(readings):
        decision, state = decide(settings, Sample(2.0 * place, reading, fleet), state)
        decisions.append(decision)
    return decisions


@pytest.mark.parametrize(
    ("options", "is_dead", "replicas", "busy"),
    [({"name": "pod-2"}, False, 1, {"pod-2"}), ({}, False, 3, set()), ({"lockDuration": 1}, True, 1, set())],
    ids=["named", "unnamed", "dead"],
)
async def test_whom_a_long_job_protects(bullmq, sampler, server, options, is_dead, replicas, busy):
    bullmq(add(1) + f"await take({json.dumps(options)});")
    server.client.hset("bull:mail:1", "processedOn", ago(100))
    await eventually(lambda: server.client.exists("bull:mail:1:lock") != is_dead, "the lock to expire")
    pods = tuple(Pod(f"pod-{number}", ready=True, terminating=False, grace=30) for number in range(3))

    last = decisions_on(40 * [await sampler.read()], Fleet(3, 3, 1000, pods, Removal.IDLE_FIRST))[-1]

    assert (last.replicas, last.busy_pods) == (replicas, busy), last.message


async def test_only_so_many_active_jobs_are_looked_at(server, sampler):
    server.client.lpush("bull:mail:active", *range(5000))
    server.client.set("bull:mail:id", 5000)

    held = (await sampler.read()).held

    assert (len(held), sum(each.entries for each in held)) == (MAX_ACTIVE_JOBS + 1, 5000)


async def test_a_queue_that_is_made_anew_begins_an_epoch(bullmq, sampler):
    bullmq(add(5))
    before = await sampler.read()
    bullmq("await queue.obliterate();" + add(2))
    after = await sampler.read()

    assert counts(after) == (2, 0, 2, 0)
    assert after.epoch != before.epoch


async def test_a_missing_queue_does_not_hide_the_others(bullmq, server):
    bullmq(add(2))
    async with sampling_of(server.url, ("mail", "typo")) as sampler:
        reading = await sampler.read()
    failure = await failure_of(sampling_of(server.url, prefix="other"))

    assert (reading.waiting, [share.problem for share in reading.shares]) == (2, [None, Problem.STREAM_MISSING])
    assert failure.problem is Problem.STREAM_MISSING
    assert "The BullMQ queue 'mail' does not exist" in str(failure)


@pytest.mark.parametrize("key", ["id", "meta", "wait", "active", "prioritized", "delayed"])
async def test_a_key_of_the_wrong_type_is_named(server, key):
    server.client.set(f"bull:mail:{key}", "SECRET")

    failure = await failure_of(sampling_of(server.url))

    assert failure.problem is Problem.WRONG_TYPE
    assert str(failure) == f"The key 'bull:mail:{key}' does not hold what BullMQ keeps there."


@pytest.mark.parametrize(
    "value", ["", "nan", "-1", "1e999", "[]", '{"delay": {}}', '{"delay": 1e999}', 5000 * "["], ids=len
)
async def test_nonsense_in_a_job_is_passed_over(server, sampler, value):
    server.client.set("bull:mail:id", 2)
    for state, job in (("wait", b"\xff"), ("active", b"\xfe")):
        server.client.lpush(f"bull:mail:{state}", job)
        server.client.hset(b"bull:mail:" + job, mapping=dict.fromkeys(("opts", "processedOn", "timestamp"), value))

    reading = await sampler.read()

    assert (reading.oldest_age, reading.held[0].seconds) == (0, 0)


class ForeignServer:
    """Stands in for a client. It passes each command on to a real one, but changes one reply."""

    def __init__(self, client, place, reply):
        self._client, self._reply, self._queued, self.to_go = client, reply, [], place

    def _answer(self, reply):
        self.to_go -= 1
        return self._reply if self.to_go == -1 else reply

    async def time(self):
        return self._answer(self._client.time())

    def pipeline(self, **_):
        return self

    def execute_command(self, *command):
        self._queued.append(command)

    async def execute(self, **_):
        commands, self._queued = self._queued, []
        return [self._answer(self._client.execute_command(*command)) for command in commands]


@pytest.mark.parametrize("reply", [None, -5, 10**400, b"SECRET", [], [[1]], [b"SECRET", b"inf"]], ids=range(7))
async def test_a_foreign_reply_is_never_taken_for_our_bug(server, reply):
    server.client.set("bull:mail:id", 3)
    server.client.lpush("bull:mail:active", 1)
    server.client.set("bull:mail:1:lock", "token", ex=30)
    server.client.zadd("bull:mail:prioritized", {2: 2**32, 3: 2**33})
    place, messages = 0, []
    while True:
        foreign = ForeignServer(server.client, place, reply)
        try:
            await BullMqReader(BullMq(queues=[{"name": "mail"}])).read(foreign)
        except UnmeasurableError as error:
            messages.append(str(error))
        if foreign.to_go >= 0:
            break
        place += 1

    assert place > 25
    assert messages
    assert "SECRET" not in "".join(messages)


async def test_counts_that_keep_changing_within_a_pipeline_are_estimates(server):
    class Proxy(ForeignServer):
        def _answer(self, reply):
            self._client.incr("bull:mail:id")
            return reply

    reading = await BullMqReader(BullMq(queues=[{"name": "mail"}])).read(Proxy(server.client, 0, None))

    assert reading.estimated


@pytest.fixture(scope="module")
def nodes():
    with three_nodes() as nodes:
        yield nodes


@pytest.mark.parametrize(("prefix", "names"), [("{a}", ["mail"]), ("bull", ["{b}", "{c}"])])
async def test_on_a_cluster(bullmq, nodes, prefix, names):
    for node in nodes:
        node.client.flushall()
        LIBRARY.create_user(node)
        node.client.execute_command("ACL SETUSER queuescaler %R~{a}:* +cluster|slots +command +asking")
    for name in names:
        code = add(3) + add(1, priority=1) + add(1, priority=2) + add(1, delay=60_000) + FINISH + "await take();"
        bullmq(code, name=name, prefix=prefix, port=nodes[0].port, cluster=True)

    async with sampling_of(LIBRARY.create_user(nodes[0]), names, prefix, cluster=True) as sampler:
        reading = await sampler.read()

    assert [counts(share.reading) for share in reading.shares] == len(names) * [(3, 1, 5, 1)]
    assert len(reading.upcoming) == len(reading.held) == len(names)
