"""Whose fault a failure is: the server's is explained without quoting it, and ours keeps its traceback."""

import itertools
import traceback

import pytest

from queuescaler.queues.streams.entries import EntryId
from queuescaler.queues.streams.waiting import WaitingCounter
from queuescaler.scaling.sample import Problem, UnmeasurableError
from tests.streams.proxy import proxy
from tests.support.redis_server import RedisServer
from tests.support.streams import add, create, failure_of, sampling, secret, take, work


@pytest.mark.parametrize("kind", [KeyError, TypeError, ValueError, OSError, TimeoutError])
@pytest.mark.parametrize("place", [(WaitingCounter, "count"), (EntryId, "parse")], ids=["counting", "parsing"])
async def test_our_own_bug_is_raised_as_it_is(server, monkeypatch, place, kind):
    def bug(*_):
        raise kind("ours")

    create(server.client)
    async with sampling(server.url) as sampler:
        with monkeypatch.context() as patch:
            patch.setattr(*place, bug)
            with pytest.raises(kind, match="ours") as failure:
                await sampler.read()

        assert failure.traceback[-1].name == "bug"
        assert (await sampler.read()).waiting == 0


@pytest.mark.parametrize("command", ["XINFO", "XPENDING", "XRANGE", "XREVRANGE", "TIME", "SELECT", "AUTH"])
async def test_an_unknown_command_is_named(command):
    with RedisServer() as server:
        create(server.client, start=add(server.client, 3000)[0])  # so that it takes a scan
        work(server.client, 1000)
        refusal = f"-ERR unknown command '{command.lower()}', with args beginning with: 'hunter2'\r\n".encode()
        fields = {"SELECT": {"database": 1}, "AUTH": {"passwordFrom": secret("password")}}.get(command, {})
        async with proxy(server, lambda name: name == command and refusal) as url:
            failure = await failure_of(sampling(url, {"password": b"hunter2"}, **fields))

    assert failure.problem is Problem.UNSUPPORTED_SERVER
    assert f"does not know the command {command}" in str(failure)
    assert "7.0" not in str(failure)
    assert "hunter2" not in "".join(traceback.format_exception(failure))


async def test_commands_that_a_real_server_lacks_are_named():
    with RedisServer('rename-command TIME ""', 'rename-command CLUSTER ""') as server:
        create(server.client)
        sentinel = {"masterName": "main", "urls": [server.url]}

        assert "the command TIME." in str(await failure_of(sampling(server.url)))
        assert "the command CLUSTER." in str(await failure_of(sampling(server.url, cluster=True)))
        assert "the command SENTINEL." in str(await failure_of(sampling(sentinel=sentinel)))


NONSENSE = {
    "text": b"+foreign\r\n",
    "error": b"-ERR unknown command 'foreign'\r\n",
    "number": b":-7\r\n",
    "nil": b"$-1\r\n",
    "empty": [],
    "pair": [b"+foreign\r\n", [b":1\r\n"]],
}


@pytest.mark.parametrize("nonsense", NONSENSE.values(), ids=NONSENSE)
@pytest.mark.slow
async def test_nonsense_in_each_part_of_each_reply_is_never_taken_for_our_bug(server, caplog, nonsense):
    create(server.client)
    add(server.client, 3)
    take(server.client, 1)

    def spoil(reply):
        if next(parts) == spoilt:
            return nonsense
        return [spoil(part) for part in reply] if isinstance(reply, list) else reply

    async with proxy(server, after=spoil) as url:
        for spoilt in itertools.count():
            parts, said = itertools.count(), ""
            async with sampling(url) as sampler:
                try:
                    await sampler.read()
                except UnmeasurableError as failure:
                    said = "".join(traceback.format_exception(failure))
            assert "foreign" not in said + caplog.text
            if next(parts) <= spoilt:
                break
    assert spoilt > 100


@pytest.mark.parametrize("nonsense", NONSENSE.values(), ids=NONSENSE)
@pytest.mark.parametrize("topology", ["sentinel", "cluster"])
async def test_nonsense_from_a_sentinel_or_a_seed(server, caplog, topology, nonsense):
    async with proxy(server, after=lambda _: nonsense) as url:
        fields = {"sentinel": {"masterName": "main", "urls": [url]}} if topology == "sentinel" else {"url": url}
        failure = await failure_of(sampling(cluster=topology == "cluster", **fields))

    assert "foreign" not in "".join(traceback.format_exception(failure)) + caplog.text
