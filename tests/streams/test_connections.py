"""Credentials, TLS and servers that misbehave."""

import asyncio
import re
from pathlib import Path
from urllib.parse import quote

import pytest

from queuescaler.queues import sampler as sampler_module
from queuescaler.queues.redis.connections import Connections
from queuescaler.queues.redis.endpoint import resolve
from queuescaler.resource.spec import Redis
from queuescaler.scaling.sample import Problem, UnmeasurableError
from tests.streams.conftest import program_of
from tests.support.certificates import issue
from tests.support.redis_server import RedisServer
from tests.support.streams import add, create, failure_of, sampling, secret, take, work

PASSWORD = "p@ss/w%41rd?#:"
DOCUMENTED_ACL = re.search(r"ACL SETUSER (.*)", (Path(__file__).parents[2] / "docs/redis.md").read_text())[1]


@pytest.fixture
def locked():
    """Seven messages wait behind a password."""
    with RedisServer() as server:
        create(server.client)
        add(server.client, 7)
        server.client.config_set("requirepass", PASSWORD)
        yield server


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
async def test_a_secret_with_host_port_and_password(locked, ending):
    values = {"host": "127.0.0.1", "port": locked.port, "password": PASSWORD}
    secrets = {key: f"{value}{ending}".encode() for key, value in values.items()}

    async with sampling(secrets=secrets, **{f"{key}From": secret(key) for key in values}) as sampler:
        assert (await sampler.read()).waiting == 7


async def test_a_url_from_a_secret(locked):
    url = f"redis://default:{quote(PASSWORD, safe='')}@127.0.0.1:{locked.port}/0\n"

    async with sampling(secrets={"url": url.encode()}, urlFrom=secret("url")) as sampler:
        assert (await sampler.read()).waiting == 7


@pytest.mark.parametrize("fields", [{}, {"passwordFrom": secret("password")}], ids=["none", "wrong"])
async def test_a_refused_password(locked, fields):
    failure = await failure_of(sampling(locked.url, {"password": b"hunter2"}, **fields))

    assert failure.problem is Problem.AUTH_FAILED


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter2/rest@127.0.0.1:1",
        "redis://:hunter2@127.0.0.1:1?ssl_cert_reqs=none",
        "redis://:hunter2@127.0.0.1:1/zero",
        "unix://:hunter2@/tmp/socket",
        "http://:hunter2@127.0.0.1:1",
        "hunter2",
        "",
    ],
)
async def test_a_url_that_is_not_plain_redis_is_refused_and_not_quoted(url):
    failure = await failure_of(sampling(secrets={"url": url.encode()}, urlFrom=secret("url")))

    assert "The URL must be" in str(failure)
    assert "hunter2" not in str(failure)


async def test_a_rotated_password_is_picked_up(locked, monkeypatch):
    monkeypatch.setattr(sampler_module, "LOOK_UP_WHEN_FAILING", 0)
    secrets = {"password": PASSWORD.encode()}
    async with sampling(locked.url, secrets, passwordFrom=secret("password")) as sampler:
        await sampler.read()
        secrets["password"] = b"new"
        locked.client.config_set("requirepass", "new")
        locked.client.client_kill_filter(_type="normal", skipme=True)
        with pytest.raises(UnmeasurableError):
            await sampler.read()

        assert (await sampler.read()).waiting == 7


async def test_the_documented_acl_is_enough_in_another_database():
    with RedisServer() as server:
        server.client.execute_command("ACL", "SETUSER", *DOCUMENTED_ACL.replace("emails", "jobs").split())
        other = type(server.client).from_url(f"{server.url}/3", protocol=2)
        create(other, start=add(other, 3000)[0])  # so that it takes a scan
        work(other, 1000)
        take(other, 600)  # and a second page of pending entries
        secrets = {"user": b"queuescaler", "password": b"PASSWORD"}
        login = {"usernameFrom": secret("user"), "passwordFrom": secret("password")}

        async with sampling(server.url, secrets, database=3, **login) as sampler:
            assert (await sampler.read_settled()).waiting == 1399
        assert server.client.acl_log() == []
        denied = await failure_of(sampling(f"{server.url}/3", secrets, streams=[{"name": "other"}], **login))
        assert denied.problem is Problem.AUTH_FAILED
        assert "no database" in str(await failure_of(sampling(server.url, database=99)))


async def test_connections_are_shared_only_between_equal_credentials(locked):
    locked.client.acl_setuser("other", True, passwords=["+other"], commands=["+@all"], keys=["*"])
    secrets, connections = {"password": PASSWORD.encode(), "other": b"other"}, Connections()

    def logging_in(password, **fields):
        return sampling(locked.url, secrets, connections, passwordFrom=secret(password), **fields)

    def users():
        return sorted(each["user"] for each in locked.client.client_list() if each["cmd"] == "time")

    async with logging_in("password") as first, logging_in("other", usernameFrom=secret("other")) as other:
        async with logging_in("password") as second:
            for sampler in (first, second, other):
                await sampler.read()
            assert users() == ["default", "other"]
        assert (await first.read()).waiting == 7
        assert (await failure_of(logging_in("other"))).problem is Problem.AUTH_FAILED


async def test_tls_with_a_private_ca_and_client_certificates(tmp_path):
    for name, authority in (("ca", None), ("server", "ca"), ("client", "ca")):
        issue(tmp_path, name, authority)
    secrets = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    files = {"cert": "server.crt", "key": "server.key", "ca-cert": "ca.crt"}
    trust, identity = {"caFrom": secret("ca.crt")}, {"certFrom": secret("client.crt"), "keyFrom": secret("client.key")}

    with RedisServer(
        "tls-port {spare}", *(f"tls-{kind}-file {tmp_path / name}" for kind, name in files.items())
    ) as server:
        create(server.client)
        add(server.client, 7)
        url = f"rediss://127.0.0.1:{server.spare_port}"

        async with sampling(url.replace("rediss", "redis"), secrets, tls=trust | identity) as sampler:
            assert (await sampler.read()).waiting == 7
        assert "not trusted" in str(await failure_of(sampling(url, secrets, tls=identity)))
        assert "not trusted" in str(
            await failure_of(sampling(url.replace("127.0.0.1", "localhost"), secrets, tls=trust | identity))
        )
        assert (await failure_of(sampling(url, secrets, tls=trust))).problem is Problem.REDIS_UNREACHABLE
        assert "TLS failed" in str(await failure_of(sampling(url, secrets, tls={"caFrom": secret("ca.key")})))


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (b"", "Redis did not answer in time."),
        (b"HTTP/1.1 400 foreign-text\r\n\r\n", "The server did not answer as Redis"),
        (b"-ERR foreign-text\r\n" * 9, "The server did not answer as Redis"),
        (b"+foreign-text\r\n" * 9, "The server did not answer as Redis"),
    ],
    ids=["silent", "http", "errors", "nonsense"],
)
async def test_a_server_that_is_not_redis_is_not_quoted(monkeypatch, caplog, reply, message):
    async def answer(reader, writer):
        while await reader.read(1024):
            writer.write(reply)
        writer.close()

    monkeypatch.setattr("queuescaler.queues.redis.connections.TIMEOUT", 5 if reply else 0.1)
    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        failure = await failure_of(sampling(f"redis://127.0.0.1:{server.sockets[0].getsockname()[1]}"))

    assert failure.problem is Problem.REDIS_UNREACHABLE
    assert str(failure).startswith(message)
    assert "foreign" not in str(failure) + caplog.text


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("redis://redis:6379", "redis.shop.svc"),
        ("redis://redis.cache", "redis.cache"),
        ("redis://[fd00::1]", "fd00::1"),
    ],
)
async def test_a_bare_host_name_is_a_service_in_the_resources_namespace(url, host):
    redis = Redis.model_validate({"url": url, "streams": [{"name": "jobs"}]})

    assert (await resolve(redis, None, "shop")).host == host


@pytest.mark.slow
async def test_redis_6_is_told_which_version_is_needed():
    with RedisServer(program=program_of("redis-6")) as server:
        create(server.client)
        failure = await failure_of(sampling(server.url))

    assert failure.problem is Problem.UNSUPPORTED_SERVER
    assert "7.0" in str(failure)
