"""Which name a certificate must carry, where nodes announce their own addresses."""

import pytest

from tests.support.certificates import issue
from tests.support.redis_cluster import three_nodes
from tests.support.redis_server import RedisServer
from tests.support.streams import add, create, failure_of, sampling, secret

NAMES = {"localhost": "DNS:localhost", "address": "IP:127.0.0.1", "private": "DNS:cache.example.com"}
PRIVATE = "cache.example.com"


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pki")
    issue(directory, "ca")
    issue(directory, "other-ca")
    issue(directory, "untrusted", "other-ca", ",".join(NAMES.values()))
    for name, valid_for in NAMES.items():
        issue(directory, name, "ca", valid_for)
    return directory


def serving(pki, name):
    files = {"cert": f"{name}.crt", "key": f"{name}.key", "ca-cert": "ca.crt"}
    return ["tls-auth-clients no", *(f"tls-{kind}-file {pki / file}" for kind, file in files.items())]


def present(server, pki, name):
    server.client.config_set("tls-cert-file", str(pki / f"{name}.crt"), "tls-key-file", str(pki / f"{name}.key"))


async def check(accepted, pki, server_name, **fields):
    tls = {"caFrom": secret("ca"), "serverName": server_name}
    samples = sampling(secrets={"ca": (pki / "ca.crt").read_bytes()}, tls=tls, **fields)
    if accepted:
        async with samples as sampler:
            assert (await sampler.read()).waiting == 7
    else:
        assert "not trusted" in str(await failure_of(samples))


def fill(server, stream="jobs"):
    create(server.client, stream)
    add(server.client, 7, stream)


@pytest.mark.parametrize(
    ("certificate", "server_name", "accepted"),
    [("private", PRIVATE, True), ("private", None, False), ("address", PRIVATE, False), ("untrusted", PRIVATE, False)],
)
async def test_a_private_link(pki, certificate, server_name, accepted):
    with RedisServer("tls-port {tls}", *serving(pki, certificate)) as server:
        fill(server)
        await check(accepted, pki, server_name, url=f"rediss://127.0.0.1:{server.tls_port}")


# The user gives the first node's host. The node with the stream announces its own.
topologies = pytest.mark.parametrize(
    ("given", "first_certificate", "announced", "certificate", "server_name", "accepted"),
    [
        pytest.param("localhost", "localhost", "127.0.0.1", "localhost", None, True, id="the given name"),
        pytest.param("localhost", "localhost", "127.0.0.1", "address", None, True, id="the announced address"),
        pytest.param("127.0.0.1", "address", "localhost", "localhost", None, True, id="the announced name"),
        pytest.param("127.0.0.1", "private", "127.0.0.1", "private", PRIVATE, True, id="serverName"),
        pytest.param("localhost", "localhost", "127.0.0.1", "private", None, False, id="a wrong name"),
        pytest.param("localhost", "private", "127.0.0.1", "localhost", None, False, id="a wrong name at first"),
        pytest.param("localhost", "localhost", "127.0.0.1", "untrusted", None, False, id="a wrong CA"),
        pytest.param("127.0.0.1", "private", "127.0.0.1", "address", PRIVATE, False, id="not serverName"),
    ],
)


@topologies
async def test_sentinel(pki, given, first_certificate, announced, certificate, server_name, accepted):
    with RedisServer("tls-port {tls}", *serving(pki, certificate)) as primary:
        fill(primary)
        config = ["tls-port {tls}", "tls-replication yes", *serving(pki, first_certificate)]
        if announced == "localhost":
            config += ["sentinel resolve-hostnames yes", "sentinel announce-hostnames yes"]
        with RedisServer(*config, f"sentinel monitor main {announced} {primary.tls_port} 1", sentinel=True) as first:
            assert first.client.execute_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main")[0] == announced.encode()
            sentinel = {"masterName": "main", "urls": [f"rediss://{given}:{first.tls_port}"]}
            await check(accepted, pki, server_name, sentinel=sentinel)


@pytest.fixture(scope="module")
def nodes(pki):
    # In capitals, because redis-py puts an address in the place of "localhost".
    config = ["tls-port {tls}", "tls-cluster yes", "cluster-announce-hostname LOCALHOST", *serving(pki, "address")]
    with three_nodes(*config) as nodes:
        fill(nodes[2], "a")
        yield nodes


@pytest.mark.slow
@topologies
async def test_cluster(pki, nodes, given, first_certificate, announced, certificate, server_name, accepted):
    for node in nodes:
        kind = "hostname" if announced == "localhost" else "ip"
        node.client.config_set("cluster-preferred-endpoint-type", kind)
        present(node, pki, first_certificate if node is nodes[0] else certificate)

    url = f"rediss://{given}:{nodes[0].tls_port}"
    await check(accepted, pki, server_name, url=url, cluster=True, streams=[{"name": "a"}])
