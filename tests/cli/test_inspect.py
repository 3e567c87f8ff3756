import json

import pytest

from tests.support.command import queuescaler
from tests.support.redis_server import free_port
from tests.support.streams import add, create, take, work


def test_one_reading_as_text(server):
    create(server.client)
    add(server.client, 10)
    work(server.client, 3)
    take(server.client, 2)

    rows = [
        line.rsplit(maxsplit=1) for line in queuescaler("inspect", server.url, "jobs", "workers").stdout.splitlines()
    ]

    assert dict(rows) | {"oldest": ""} == {
        "waiting": "5",
        "in flight": "2",
        "oldest": "",
        "arrived": "10",
        "completed": "3",
    }


def test_a_problem_has_exit_status_1_and_does_not_show_the_password():
    result = queuescaler("inspect", f"redis://:hunter2@127.0.0.1:{free_port()}", "jobs", "workers", "--json")

    assert result.exit_code == 1
    assert json.loads(result.stdout) == {
        "problem": "RedisUnreachable",
        "message": "The connection to Redis was refused.",
    }


@pytest.mark.parametrize(
    ("library", "commands"),
    [
        ("bullmq", ["LPUSH shop:mail:wait 1", "SET shop:mail:id 1"]),
        ("celery", ["LPUSH shopmail x"]),
        ("rq", ["LPUSH shop:queue:mail 1", "SADD shop:queues shop:queue:mail"]),
    ],
)
def test_a_librarys_queue_under_a_prefix_of_ones_own(server, monkeypatch, library, commands):
    monkeypatch.setattr("queuescaler.queues.celery.reader.ROUND", 0.01)  # there is no worker to wait for
    for command in commands:
        server.client.execute_command(*command.split())

    result = queuescaler("inspect", server.url, "mail", "--library", library, "--prefix", "shop", "--json")

    assert json.loads(result.stdout)["waiting"] == 1
