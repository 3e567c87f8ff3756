"""What the command writes connects, by the operator's own code."""

from contextlib import aclosing
from functools import partial

import redis

from queuescaler.queues.readers import reader_for
from queuescaler.queues.redis.connections import Connections
from queuescaler.queues.redis.endpoint import resolve
from queuescaler.queues.sampler import Sampler
from queuescaler.resource.spec import parse_spec
from tests.keda.inputs import authenticated, authentication, convert, deployment, key, scaled_object, trigger
from tests.support.certificates import issue
from tests.support.redis_server import RedisServer
from tests.support.streams import add, create


async def waiting(secrets, *objects):
    spec = parse_spec(convert(*objects)[0]["spec"])

    async def read_secret(source):
        return secrets[source.key].encode()

    locate = partial(resolve, spec.redis, read_secret, "shop")
    async with aclosing(Sampler(Connections(), locate, reader_for(spec.redis))) as sampler:
        return (await sampler.read_settled()).waiting


async def test_an_address_a_user_and_certificates_from_secrets(tmp_path):
    issue(tmp_path, "ca")
    issue(tmp_path, "node", "ca")
    files = {"ca": tmp_path / "ca.crt", "cert": tmp_path / "node.crt", "key": tmp_path / "node.key"}
    tls = f"tls-ca-cert-file {files['ca']}", f"tls-cert-file {files['cert']}", f"tls-key-file {files['key']}"
    with (
        RedisServer("tls-port {tls}", *tls, "requirepass other", "user app on >pw ~* +@all") as server,
        redis.Redis("127.0.0.1", server.port, db=2, password="other") as client,
    ):
        create(client)
        add(client, 7)
        secrets = {"address": f"127.0.0.1:{server.tls_port}", "username": "app", "password": "pw", "tls": "enable"}
        secrets |= {name: path.read_text() for name, path in files.items()}

        assert await waiting(secrets, scaled_object(authenticated(databaseIndex="2")), authentication(*secrets)) == 7


async def test_sentinels_from_the_workers_environment(server):
    create(server.client)
    add(server.client, 3)
    with RedisServer(f"sentinel monitor main 127.0.0.1 {server.port} 1", "requirepass pw", sentinel=True) as sentinel:
        source = trigger(
            "redis-sentinel-streams", addressesFromEnv="A", sentinelMaster="main", sentinelPasswordFromEnv="PW"
        )
        workers = deployment(A=f"127.0.0.1:{sentinel.port}", PW={"secretKeyRef": key("watch")})

        assert await waiting({"watch": "pw"}, scaled_object(source), workers) == 3
