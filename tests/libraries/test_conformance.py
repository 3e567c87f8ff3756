"""Every reader against its real library, with default settings."""

import asyncio
import json
import math
import os
import sys
from contextlib import aclosing
from itertools import pairwise
from subprocess import PIPE
from types import SimpleNamespace

import pytest

from queuescaler.cli.inputs.environment import URL_VARIABLE, sampler_for
from queuescaler.scaling.decision import Reason
from queuescaler.scaling.sample import Reading
from tests.libraries.harness import DIES_WITH_US, DRAIN_TIME, all_libraries
from tests.support.local_run import running

pytestmark = [
    pytest.mark.realtime(seconds=15),
    pytest.mark.parametrize("library", all_libraries(), ids=lambda library: library.name),
]

ENDLESS = 600  # seconds: such a job is killed with its worker
ARGUMENT = 0.7316254  # a job's length, and nothing that a reading would hold by chance
SAMPLES = 5  # whose cost is added up


@pytest.fixture(autouse=True)
def _only_reads_and_never_steps_back(run):
    """Holds in every test. The user is allowed no write, so one that was sent would be in the ACL log."""
    yield
    refused = {(entry["reason"], entry["object"]) for entry in run.client.acl_log()}
    assert refused <= {("command", "type")}  # a read, tried only to say what a missing queue looks like
    for before, after in pairwise(run.readings):
        if before.epoch == after.epoch:
            assert after.arrived >= before.arrived
            assert after.completed >= before.completed


@pytest.mark.realtime(seconds=80)
async def test_the_rate_is_learned_and_a_rise_keeps_its_drain_time(run, library):
    async with run.scaled():
        run.send(1)
        await run.finish()
        await run.offer(workers_worth=0.5, seconds=8)
        await run.offer(workers_worth=3.5, seconds=50)  # the last would wait two minutes for one worker
        learned = run.last.estimates.service_rate
        await run.finish()
        seen = len(run.reports)
        await run.until(lambda: len(run.reports) >= seen + 3, "the last jobs to be counted")

    totals, most = run.last.account.totals, max(report.decision.replicas for report in run.reports)
    print(f"RESULT {library.name}: μ {learned} of {library.rate}, longest wait {max(run.waits):.1f}s, {most} replicas")
    print(f"RESULT {library.name}: {totals.started} of {run.sent} counted as started, {totals.late} as late")
    assert learned == pytest.approx(library.rate, rel=0.2)
    assert max(run.waits) < DRAIN_TIME
    assert totals.late == 0
    assert totals.started == pytest.approx(run.sent, rel=0.05)


@pytest.mark.realtime(seconds=65)
async def test_arrivals_and_completions_are_what_the_jobs_log(run, library):
    async def empty_queue():
        await run.offer(workers_worth=0.8, seconds=12)
        await run.finish()

    async def burst():
        run.send(math.ceil(2 * library.rate * 10))
        await run.finish()

    async def backlog():
        """It ends with every slot in an endless job and more behind them, so it is measured while jobs wait."""
        run.send(math.ceil(2 * library.rate * 4))
        await run.offer(workers_worth=2, seconds=8)
        short = run.sent
        run.send(2 * library.slots + 30, ENDLESS)
        await run.until(lambda: (run.done, run.started) == (short, short + 2 * library.slots), "the endless jobs")
        await run.until(lambda: run.readings[-1].waiting + run.readings[-1].buffered, "the backlog to be seen")

    async with run.sampled(), run.workers(2):
        run.send(2 * library.slots)
        await run.finish()
        before, sent_before, done_before = await run.still_reading(), run.sent, run.done
        for phase in (empty_queue, burst, backlog):
            await phase()
            after, sent, done = await run.still_reading(), run.sent, run.done
            counted = after.arrived - before.arrived, after.completed - before.completed
            logged = sent - sent_before, done - done_before
            print(f"RESULT {library.name} {phase.__name__}: arrivals and completions {counted}, logged {logged}")
            assert after.epoch == before.epoch
            assert counted == pytest.approx(logged, rel=0.05)
            before, sent_before, done_before = after, sent, done


@pytest.mark.realtime(seconds=60)
async def test_a_long_job_survives_a_scale_down(run, library):
    async with run.scaled(minReplicas=3):
        await run.until(lambda: run.fleet.ready == 3, "three workers")
        run.send(math.ceil(3 * library.rate * 5))
        await run.finish()
        await run.edit(scaleDown={"delay": "2s"})
        run.send(1, 42)  # nothing shrinks for 30 s after an edit, and then it has more than the grace period to go
        await run.until(lambda: run.started == run.sent, "the long job")
        began = len(run.reports)
        await run.finish()
        meanwhile = run.reports[began:-1]
        await run.until(lambda: run.fleet.replicas == 1, "the replicas to come down")

    shrinking = [each.decision for each in meanwhile if each.decision.replicas < each.sample.fleet.replicas]
    assert run.started == run.done == run.sent
    assert shrinking, "the idle workers must go first"
    assert all(decision.busy_pods for decision in shrinking), "it survived only by chance"


@pytest.mark.realtime(seconds=60)
async def test_the_commands_follow_a_late_burst_from_zero_and_back(run, library, tmp_path):
    spec = library.manifest()["spec"] | {"drainTime": "10s", "minReplicas": 0, "maxReplicas": 1, "interval": "1s"}
    user, recording = SimpleNamespace(url=os.environ[URL_VARIABLE]), tmp_path / "samples.jsonl"
    options = {"options": ("--record", recording.name), "scaleDown": {"delay": "2s"}}

    def recorded():
        return [json.loads(line) for line in recording.read_text().split("\n")[:-1]] if recording.exists() else []

    async def command(*arguments):
        program = await asyncio.create_subprocess_exec(sys.executable, "-m", "queuescaler", *arguments, stdout=PIPE)
        output, _ = await program.communicate()
        assert program.returncode == 0
        return json.loads(output.splitlines()[-1] if arguments[0] == "replay" else output)

    run.send(1)
    async with run.workers(1):  # which makes the library's keys
        await run.finish()
    with running(tmp_path, user, *DIES_WITH_US, *library.worker, **spec, **options):
        await run.until(lambda: len(recorded()) > 5, "the first samples")
        run.send(round(24 * library.rate))
        await run.finish()
        await run.until(lambda: recorded()[-1]["replicas"] == 0, "the fleet to sleep")
    manifest, waits = tmp_path / "scaler.yaml", run.waits[1:]
    run.send(3)

    replayed = await command("replay", "-f", manifest, recording)
    played = await command("backtest", "-f", manifest, "--recording", recording, "--startup-time=2s", "--json")
    inspected = await command("inspect", user.url, library.queues[0], "--library", library.name, "--json")

    print(f"RESULT {library.name}: {replayed['late']} counted as late, and {sum(w > 10 for w in waits)} were")
    assert recorded()[0]["replicas"] == 0
    assert (replayed["started"], played["messages"]) == pytest.approx((len(waits),) * 2, abs=2)
    # A wait can be out by a sample and a heartbeat, and by how long the burst took to send.
    surely, perhaps = (sum(wait > 10 + error for wait in waits) for error in (4, -4))
    assert 0 < surely - 2 <= replayed["late"] <= perhaps + 2
    assert inspected["waiting"] == 3


@pytest.mark.realtime(seconds=30)
async def test_a_delayed_job_wakes_a_fleet_from_zero(run, library):
    keys = run.client.dbsize()
    run.send(1, delay=25)
    await run.until(lambda: run.client.dbsize() > keys, "the job to be stored")

    async with run.scaled(library.worker_for_delayed, minReplicas=0, workers={"startupTime": "4s"}):
        await run.finish()

    print(f"RESULT {library.name}: the delayed job waited {run.waits[0]:.1f}s")
    assert any(isinstance(each.sample.queue, Reading) and not each.decision.replicas for each in run.reports)
    assert not any(each.decision.reason is Reason.FALLBACK for each in run.reports)
    assert run.waits[0] < DRAIN_TIME


async def test_each_queue_has_its_share_and_no_argument_is_in_a_reading(run, library):
    def each_queue(reading, field):
        return {share.stream: getattr(share.reading, field) for share in reading.shares if share.reading}

    jobs = dict(zip(library.queues, (3, 5), strict=True))
    async with run.sampled(library.queues):
        for queue, count in jobs.items():
            run.send(count, ARGUMENT, queue=queue)
        await run.until(lambda: run.readings and run.readings[-1].waiting == run.sent, "every job to be seen")
        before = await run.still_reading()
        async with run.workers(1, library.worker_for_two_queues):
            async with run.between_samples:  # a task that Celery is just prefetching is in no key, for a millisecond
                await run.until(lambda: run.done, "the first job")
            await run.finish()
            after = await run.still_reading()

    assert each_queue(before, "waiting") == jobs
    assert all(age > 0 for age in each_queue(before, "oldest_age").values())
    assert (after.waiting, after.in_flight) == (0, 0)
    completed_before = each_queue(before, "completed")
    assert {queue: total - completed_before[queue] for queue, total in each_queue(after, "completed").items()} == jobs
    assert str(ARGUMENT) not in repr(run.readings)


@pytest.mark.realtime(seconds=5)
async def test_a_sample_costs_the_same_with_a_million_jobs_and_its_user_cannot_write(run, library):
    def spent():
        stats = run.client.info("stats")
        return stats["total_commands_processed"], stats["total_net_input_bytes"] + stats["total_net_output_bytes"]

    async def cost_with(count):
        run.client.flushall()
        library.fill(run.client, count)
        async with aclosing(sampler_for(library.spec().redis)) as sampler:
            first, before = spent(), spent()  # the difference is what INFO itself costs
            readings = [await sampler.read() for _ in range(SAMPLES)]
            after = spent()
        assert readings[-1].waiting == count
        return [(end - start - (start - idle)) / SAMPLES for idle, start, end in zip(first, before, after, strict=True)]

    few, many = await cost_with(1000), await cost_with(1_000_000)

    print(f"RESULT {library.name}: commands and bytes for a sample: {few} with 1,000 jobs, {many} with 1 million")
    assert many[0] <= 1.1 * few[0]
    assert many[1] <= 1.1 * few[1]

    (user,) = set(run.client.acl_users()) - {"default"}
    rules = run.client.acl_getuser(user)
    allowed = {rule[1:] for rule in rules["commands"] if rule.startswith("+")}
    unwanted = {*run.client.acl_cat("write"), *run.client.acl_cat("scripting"), "multi", "publish"}
    assert rules["categories"] == ["-@all"]
    assert not allowed & unwanted
