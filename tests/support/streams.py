"""Filling and sampling the stream "jobs", whose group is "workers"."""

from contextlib import aclosing
from functools import partial

import pytest

from queuescaler.queues.readers import reader_for
from queuescaler.queues.redis.connections import Connections
from queuescaler.queues.redis.endpoint import resolve
from queuescaler.queues.sampler import Sampler
from queuescaler.resource.spec import Redis
from queuescaler.scaling.sample import UnmeasurableError


def sampling(url=None, secrets=None, connections=None, may_sleep=False, quota=None, matches=None, **fields):
    """A sampler for the `redis` part of a manifest. Every Secret has the keys of `secrets`."""
    redis = Redis.model_validate({"url": url, "streams": [{"name": "jobs"}], "group": "workers"} | fields)

    async def read_secret(source):
        return secrets[source.key]

    return aclosing(
        Sampler(
            connections or Connections(),
            partial(resolve, redis, read_secret, None),
            reader_for(redis, may_sleep=may_sleep, quota=quota, matches=matches),
        )
    )


def secret(key):
    return {"name": "redis", "key": key}


def create(client, stream="jobs", group="workers", start="0"):
    client.xgroup_create(stream, group, start, mkstream=True)


def add(client, count, stream="jobs", body=b"x", **trimming):
    batch = client.pipeline(transaction=False)
    for _ in range(count):
        batch.xadd(stream, {"body": body}, **trimming)
    return batch.execute()


def take(client, count, consumer="worker", stream="jobs", group="workers", **options):
    batches = client.xreadgroup(group, consumer, {stream: ">"}, count=count, **options)
    return [entry_id for entry_id, _ in batches[0][1]] if batches else []


def work(client, count, stream="jobs", group="workers"):
    ids = take(client, count, stream=stream, group=group)
    if ids:
        client.xack(stream, group, *ids)
    return ids


async def failure_of(sampling):
    async with sampling as sampler:
        with pytest.raises(UnmeasurableError) as failure:
            await sampler.read()
    return failure.value
