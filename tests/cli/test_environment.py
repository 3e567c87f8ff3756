"""QUEUESCALER_REDIS_URL together with a manifest's TLS settings."""

from contextlib import aclosing

import pytest

from queuescaler.cli.inputs.environment import URL_VARIABLE, sampler_for
from queuescaler.resource.spec import Redis
from queuescaler.scaling.sample import UnmeasurableError
from tests.support.certificates import issue
from tests.support.redis_server import RedisServer
from tests.support.streams import add, create

FILES = {"caFrom": "ca.crt", "certFrom": "client.crt", "keyFrom": "client.key"}
TLS = {field: {"name": "tls", "key": file} for field, file in FILES.items()} | {"serverName": "redis.example"}


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pki")
    issue(directory, "ca")
    issue(directory, "server", "ca", "DNS:redis.example")
    issue(directory, "client", "ca")
    return directory


@pytest.fixture
def secure(pki, monkeypatch):
    files = {"cert": "server.crt", "key": "server.key", "ca-cert": "ca.crt"}
    with RedisServer("tls-port {tls}", *(f"tls-{kind}-file {pki / name}" for kind, name in files.items())) as server:
        create(server.client)
        add(server.client, 7)
        monkeypatch.setenv(URL_VARIABLE, f"rediss://127.0.0.1:{server.tls_port}")
        yield server


@pytest.fixture
def provide(pki, monkeypatch):
    def provide(*files):
        for file in files:
            monkeypatch.setenv(f"QUEUESCALER_SECRET_TLS_{file.upper().replace('.', '_')}", (pki / file).read_text())

    return provide


async def waiting(**changes):
    secrets = {"urlFrom": {"name": "redis", "key": "url"}, "passwordFrom": {"name": "redis", "key": "password"}}
    redis = Redis.model_validate(secrets | {"streams": [{"name": "jobs"}], "group": "workers", "tls": TLS | changes})
    async with aclosing(sampler_for(redis)) as sampler:
        return (await sampler.read()).waiting


async def test_the_ca_the_client_certificate_and_the_server_name_apply(secure, provide, caplog):
    provide(*FILES.values())

    assert (await waiting(), caplog.messages) == (7, [])
    with pytest.raises(UnmeasurableError, match="not trusted"):
        await waiting(serverName="other.example")


@pytest.mark.parametrize("files", [[], ["client.crt"]], ids=["none", "a certificate with no key"])
async def test_secrets_with_no_variable_are_done_without_and_named(secure, provide, pki, monkeypatch, caplog, files):
    secure.client.config_set("tls-auth-clients", "no")
    monkeypatch.setenv("SSL_CERT_FILE", str(pki / "ca.crt"))  # the system's trust
    provide(*files)

    assert await waiting() == 7
    assert "QUEUESCALER_SECRET_TLS_CA_CRT" in caplog.text
    assert "QUEUESCALER_SECRET_TLS_CLIENT_KEY" in caplog.text


async def test_without_the_ca_the_server_is_still_verified(secure):
    with pytest.raises(UnmeasurableError, match="not trusted"):
        await waiting()


async def test_a_plain_url_stays_plain_and_says_so(secure, monkeypatch, caplog):
    monkeypatch.setenv(URL_VARIABLE, secure.url)

    assert await waiting() == 7
    assert "is not a rediss:// URL" in caplog.text
