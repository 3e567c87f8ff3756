import pytest

from queuescaler.scaling.sample import UnmeasurableError
from tests.support.streams import failure_of, sampling


@pytest.mark.parametrize(
    ("name", "commands", "hint"),
    [
        ("celery", ["LPUSH celery x", "SADD _kombu.binding.celery x"], "looks like a Celery queue: list 'celery'"),
        ("bull:mail:wait", ["LPUSH bull:mail:wait 1", "HSET bull:mail:meta a 1"], "a BullMQ queue: list 'mail'"),
        ("mail", ["HSET bull:mail:meta a 1"], "a BullMQ queue: list 'mail'"),
        ("rq:queue:default", ["LPUSH rq:queue:default x"], "an RQ queue: list 'default'"),
        ("queue:default", ["LPUSH queue:default x"], "a Sidekiq queue, which QueueScaler does not support"),
        ("queues:default", ["LPUSH queues:default x"], "a Laravel queue"),
    ],
)
async def test_a_key_of_another_kind_is_named(server, name, commands, hint):
    for command in commands:
        server.client.execute_command(*command.split())

    assert hint in str(await failure_of(sampling(server.url, streams=[{"name": name}])))


async def test_a_plain_list_is_not_guessed_at(server):
    server.client.lpush("jobs", "x")

    assert str(await failure_of(sampling(server.url))) == "The key 'jobs' is not a stream."


@pytest.mark.parametrize("library", ["bullmq", "celery", "rq"])
async def test_a_sidekiq_queue_under_another_library_is_named(server, library):
    server.client.lpush("queue:mail", "x")

    async with sampling(server.url, streams=None, group=None, **{library: {"queues": [{"name": "mail"}]}}) as sampler:
        try:
            said = " ".join(remark.message for remark in (await sampler.read()).remarks)
        except UnmeasurableError as error:
            said = str(error)

    assert "'mail' looks like a Sidekiq queue" in said
