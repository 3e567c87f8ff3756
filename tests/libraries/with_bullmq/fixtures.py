"""Lets a test write keys with the real library, and read them as the operator does."""

import asyncio
import json
import subprocess
import time
from contextlib import ExitStack

import pytest

from tests.libraries.with_bullmq.library import HERE, LIBRARY, prepare
from tests.support.streams import sampling, secret

ADD = "await queue.addBulk(Array({}).fill({{name: 'job', data: {{card: 'SECRET'}}, opts: {}}}));"
FINISH = "await (await take()).moveToCompleted('SECRET', '11111111-uuid:0', false);"

FAIL = "await (await take()).moveToFailed(new Error('SECRET'), '11111111-uuid:0', false);"
FIRST_ACL = "%R~bull:* +get +exists +pttl +hmget +llen +lrange +zcard +zcount +zrange +time +select"  # of release 0.2.0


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


def begun(reading):
    return sum(each.messages for each in reading.begun)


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


@pytest.fixture
async def unlogged(server):
    """It logs in as the user of release 0.2.0's docs, who may not read `events`."""
    server.client.execute_command(f"ACL SETUSER first on >secret {FIRST_ACL}")
    async with sampling_of(server.url.replace("//", "//first:secret@")) as sampler:
        yield sampler
    server.client.acl_deluser("first")


@pytest.fixture(params=["sampler", "unlogged"])
def either(request):
    return request.getfixturevalue(request.param)
