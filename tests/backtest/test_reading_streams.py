import re
from pathlib import Path

import pytest
from redis.asyncio import Redis

from queuescaler.backtest.sources.streams import read_streams
from queuescaler.queues.redis.endpoint import parse_url
from queuescaler.queues.streams import history
from queuescaler.queues.streams.entries import LAST_ID, EntryId
from queuescaler.resource.queues import Stream
from tests.support.redis_cluster import cluster, wait_until_formed
from tests.support.redis_server import RedisServer

ACL = re.search("ACL SETUSER .*", (Path(__file__).parents[2] / "docs/redis.md").read_text())[0]
TWO_STREAMS = {"streams": [{"name": "jobs"}, {"name": "more"}]}


def test_the_documented_user_and_a_secret_are_enough(backtest, arrive):
    with RedisServer() as server:
        arrive(range(50), "emails", server.client)
        server.client.execute_command(*ACL.split())
        server.client.execute_command("ACL", "SETUSER", "default", "off")
        secrets = {"usernameFrom": {"name": "redis", "key": "user"}, "passwordFrom": {"name": "redis", "key": "word"}}
        redis = {"url": server.url, "streams": [{"name": "emails"}]} | secrets
        env = {"QUEUESCALER_SECRET_REDIS_USER": "queuescaler", "QUEUESCALER_SECRET_REDIS_WORD": "PASSWORD"}

        result = backtest("--json", redis=redis, env=env)

        assert result.json["messages"] == 50
        assert "private" not in result.output
        assert server.client.acl_log() == []
        assert "set QUEUESCALER_SECRET_REDIS_USER" in backtest(redis=redis).stderr


def test_through_a_sentinel(backtest, arrive, server):
    arrive(range(20))
    with RedisServer(f"sentinel monitor main 127.0.0.1 {server.port} 1", sentinel=True) as sentinel:
        result = backtest("--json", redis={"url": None, "sentinel": {"masterName": "main", "urls": [sentinel.url]}})

    assert result.json["messages"] == 20


def test_on_a_cluster(backtest, arrive):
    with RedisServer("cluster-enabled yes", "cluster-port {spare}", "cluster-announce-ip 127.0.0.1") as node:
        cluster(node, "ADDSLOTSRANGE", 0, 16383)
        wait_until_formed([node])
        arrive(range(20), client=node.client)

        result = backtest("--json", redis=TWO_STREAMS | {"url": node.url, "cluster": True})

    assert result.json["messages"] == 20
    assert "'more' does not exist" in result.stderr


async def test_streams_are_merged_by_time_over_the_span_that_ends_with_the_newest(arrive, server):
    arrive([0, 100, 103, 103], "jobs")
    arrive([99.999, 101.5, 110], "more")
    arrive([5], "old")

    entries = [Stream(name="jobs"), Stream(pattern="mo*"), Stream(name="old")]
    found = await read_streams(parse_url(server.url), entries, 10, lambda share: None)

    assert [time for time, _ in found.messages()] == [0, 1.5, 3, 3, 10]
    assert found.source.shares == {"jobs": 0.6, "more": 0.4, "old": 0}


def test_a_job_library_needs_a_recording(backtest):
    result = backtest(redis={"streams": None, "group": None, "rq": {"queues": [{"name": "default"}]}})

    assert (result.exit_code, "--recording" in result.notes) == (2, True)


def test_the_default_span_is_a_week(backtest, arrive):
    arrive([0, 8 * 86400, 8 * 86400 + 60])

    assert backtest("--json").json["messages"] == 2
    assert backtest("--json", "--last", "30s").json["messages"] == 1


async def test_pages_are_small_where_bodies_are_large_and_a_rest_follows_each(arrive, server, monkeypatch):
    ids, rests = arrive([0] * 100, body="x" * 50_000), []

    async def rest(seconds):
        rests.append(seconds)

    async with Redis.from_url(server.url, protocol=2) as client:
        monkeypatch.setattr(history.asyncio, "sleep", rest)
        pages = [page async for page in history.pages_of_ids(client, "jobs", EntryId(0, 0), LAST_ID)]

    assert [str(each).encode() for page in pages for each in page] == ids
    assert max(map(len, pages[1:])) * 50_000 <= history.PAGE_BYTES
    assert len(rests) == len(pages)


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        ([], "'jobs' does not exist"),
        (["SET jobs 1"], "not a stream"),
        (["XGROUP CREATE jobs workers $ MKSTREAM"], "nothing was ever added"),
        (["XADD jobs * a b", "XTRIM jobs MAXLEN 0"], "deleted or trimmed. Instead, record"),
        (["XADD jobs 7-0 a b"], "are not times (the last is 7-0)"),
        (["XADD jobs 1704067200000000-0 a b"], "are not times"),
    ],
)
def test_a_stream_with_no_history(backtest, server, commands, message):
    for command in commands:
        server.client.execute_command(*command.split())

    result = backtest()

    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_trim_is_warned_of_only_if_it_reaches_the_span(backtest, arrive, server):
    arrive(range(100))
    assert "warning" not in backtest().stderr
    server.client.xtrim("jobs", 30, approximate=False)

    assert re.search("only 30 of the 100 entries.*keep_finished.*--recording", backtest().stderr)
    assert "warning" not in backtest("--last", "20s").stderr


def test_deleted_entries_are_warned_of_even_behind_an_old_one(backtest, arrive, server):
    server.client.xdel("jobs", *arrive(range(100))[1:95])

    assert "only 6 of the 100" in backtest("--last", "20s").stderr
